#include "support/oracle/step.h"

#include <math.h>
#include <stdlib.h>

#include "support/oracle/edits.h"
#include "support/oracle/stages.h"
#include "support/runner.h"

static const lk_param stage_switches[STAGE_COUNT + 1] = {
    LK_TEMPERATURE, LK_TOP_N_SIGMA,    LK_TOP_K,      LK_TOP_P,           LK_MIN_P,
    LK_TYPICAL_P,   LK_EPSILON_CUTOFF, LK_ETA_CUTOFF, LK_XTC_PROBABILITY, LK_MIROSTAT,
};

static void switch_stage(lk_sampler *probe, const model *m, lk_stage stage, bool on)
{
    lk_param param = stage_switches[stage];
    OK(lk_sampler_set(probe, param, on ? m->param[param] : param_specs[param].initial));
    if (stage == LK_STAGE_TEMPERATURE)
        OK(lk_sampler_set(probe, LK_DYNATEMP_RANGE, on ? m->param[LK_DYNATEMP_RANGE] : 0));
}

static run claimed_survivors(const oracle_step *step, lk_sampler *probe)
{
    int32_t best;
    size_t count;
    OK(lk_survivors(probe, &step->row->row, step->ws, &best, NULL, 1, &count));
    run claimed = step->survivors;
    while (claimed.first < step->survivors.end && step->ranks.at[claimed.first].id != best)
        claimed.first++;
    claimed.end = claimed.first + count;
    STEP_EXPECT(step, count > 0 && claimed.end <= step->survivors.end,
                "%zu survivors from token %d are not within the %zu that came in", count, best,
                step->survivors.end - step->survivors.first);
    return claimed;
}

/* A dynamic temperature rests on an entropy, which has a margin. Only the trace shows it. */
static double claimed_temperature(const oracle_step *step, lk_sampler *probe)
{
    const model *m = &step->t->m;
    if (m->param[LK_DYNATEMP_RANGE] == 0)
        return m->param[LK_TEMPERATURE];
    lk_trace trace = {.size = sizeof trace};
    OK(lk_sample_trace(probe, &step->row->row, step->ws, &trace));
    double claimed = trace.phases[trace.phase_count - 1].temperature;
    double least = oracle_temperature(m, &step->ranks, step->survivors, (lean){-1, 0});
    double greatest = oracle_temperature(m, &step->ranks, step->survivors, (lean){1, 0});
    STEP_EXPECT(step, claimed >= least * (1 - 1e-9) && claimed <= greatest * (1 + 1e-9),
                "a dynamic temperature of %.17g is not from %.17g to %.17g", claimed, least,
                greatest);
    return claimed;
}

static stage_result run_temperature(const oracle_step *step, lk_sampler *probe)
{
    stage_result result = {.name = "temperature", .survivors = step->survivors};
    double temperature = claimed_temperature(step, probe);
    result.greedy = temperature == 0;
    if (result.greedy)
        result.survivors.end = result.survivors.first + 1;
    else
        result.survivors.temperature = temperature;
    return result;
}

static stage_result run_cut(const oracle_step *step, lk_sampler *probe, lk_stage stage,
                            tally *count)
{
    const model *m = &step->t->m;
    const char *name = stage == STAGE_MIROSTAT ? "mirostat" : stage_names[stage];
    run in = step->survivors;
    run claimed = claimed_survivors(step, probe);
    bool may_have_lost_toss = stage == LK_STAGE_XTC && m->param[LK_XTC_PROBABILITY] < 1;
    if (may_have_lost_toss && claimed.first == in.first && claimed.end == in.end)
        return (stage_result){.name = name, .survivors = in};

    double mu;
    OK(lk_sampler_get_mu(step->t->sampler, &mu));
    cut_verdict verdict = oracle_judge_cut(m, mu, &step->ranks, in, stage, claimed);
    if (verdict == CUT_WRONG) {
        run exact = oracle_cut(m, mu, &step->ranks, in, stage, (lean){0, 0});
        STEP_EXPECT(step, false, "of places [%zu, %zu), %s kept [%zu, %zu), not [%zu, %zu)",
                    in.first, in.end, name, claimed.first, claimed.end, exact.first, exact.end);
    }
    count->cuts++;
    count->excused_cuts += verdict == CUT_WITHIN_MARGIN;
    return (stage_result){.name = name, .survivors = claimed};
}

static void run_stages(oracle_step *step, tally *count)
{
    const model *m = &step->t->m;
    lk_sampler *probe;
    OK(lk_sampler_clone(step->t->sampler, &probe));
    for (int stage = 0; stage <= STAGE_COUNT; stage++)
        switch_stage(probe, m, (lk_stage)stage, false);
    for (size_t position = 0; position <= STAGE_COUNT; position++) {
        lk_stage stage = position < STAGE_COUNT ? m->order[position] : STAGE_MIROSTAT;
        if (!oracle_stage_is_on(m, stage))
            continue;
        switch_stage(probe, m, stage, true);
        stage_result result = stage == LK_STAGE_TEMPERATURE ? run_temperature(step, probe)
                                                            : run_cut(step, probe, stage, count);
        step->stages[step->stage_count++] = result;
        step->survivors = result.survivors;
    }
    lk_sampler_destroy(probe);
}

static void expect_same_edits(const oracle_step *step)
{
    size_t vocab = step->t->m.vocab;
    float *edited = allocate(vocab, sizeof *edited);
    lk_status status = lk_edited(step->t->sampler, &step->row->row, step->ws, edited);
    STEP_EXPECT(step, status == step->status, "got \"%s\", not \"%s\"", lk_status_string(status),
                lk_status_string(step->status));
    for (size_t id = 0; id < vocab; id++) {
        float want = status == LK_OK ? step->edited[id] : 0;
        STEP_EXPECT(step, edited[id] == want, "token %zu is edited from %.9g to %.9g, not %.9g", id,
                    step->row->values[id], edited[id], want);
    }
    free(edited);
}

oracle_step oracle_step_run(twin *t, const test_row *row, lk_workspace *ws, tally *count)
{
    oracle_step step = {.t = t, .row = row, .ws = ws};
    step.edited = allocate(t->m.vocab, sizeof *step.edited);
    step.status = oracle_edited(&t->m, row, step.edited, &step.lifted);
    expect_same_edits(&step);
    count->steps++;
    count->failed_steps += step.status != LK_OK;
    if (step.status == LK_OK) {
        step.ranks = rank_row(step.edited, t->m.vocab);
        step.survivors = whole_run(&step.ranks, 1);
        run_stages(&step, count);
        step.total = run_total(&step.ranks, step.survivors);
    }
    return step;
}

void oracle_step_free(oracle_step *step)
{
    free(step->edited);
    free(step->ranks.at);
}

void expect_few_excuses(const tally *count, double share)
{
    /* The constants spare short runs, in which a few rounds are a large share. */
    EXPECT((double)count->excused_cuts <= 3 + share * (double)count->cuts,
           "%zu of %zu cuts needed the margin", count->excused_cuts, count->cuts);
    EXPECT(count->failed_steps <= 3 + count->steps / 3, "%zu of %zu steps had no result",
           count->failed_steps, count->steps);
}
