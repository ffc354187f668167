/* Replays the oracle's step phase by phase beside the library's trace. */
#include "support/oracle/compare.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/oracle/edits.h"
#include "support/oracle/stages.h"
#include "support/runner.h"

/* The oracle's row after one phase. */
typedef struct {
    const char *name;
    const float *logits;
    const ranking *ranks;
    run survivors;
    double temperature;
    double kept;
    bool changed; /* a phase that changed nothing need not be in the trace */
} snapshot;

typedef struct {
    const oracle_step *step;
    lk_trace trace;
    size_t next_phase;
    const char **dropped_by; /* for each token that the trace follows */
    bool *banned;
} replay;

static void expect_cell(const replay *p, const snapshot *now, double total, size_t index)
{
    const lk_trace_token *token = &p->trace.tokens[index];
    lk_trace_cell want = {-INFINITY, 0, 0};
    double tolerance = 0;
    for (size_t place = now->survivors.first; place < now->survivors.end; place++) {
        if (now->ranks->at[place].id != token->id)
            continue;
        double exponent = run_exponent(now->ranks, now->survivors, place);
        want = (lk_trace_cell){now->logits[token->id], (float)(exp(exponent) / total),
                               (uint32_t)(place - now->survivors.first + 1)};
        tolerance = want.prob * softmax_tolerance(exponent) + 0x1p-40;
    }
    /* A token's own ban counts for more than the +inf that had displaced it. */
    bool banned = now->logits[token->id] == -INFINITY;
    if (want.rank > 0)
        p->dropped_by[index] = NULL;
    else if (!p->dropped_by[index] || (banned && !p->banned[index]))
        p->dropped_by[index] = now->name;
    p->banned[index] = banned;
    lk_trace_cell got = token->after[p->next_phase];
    STEP_EXPECT(p->step,
                got.logit == want.logit && got.rank == want.rank &&
                    fabsf(got.prob - want.prob) <= tolerance,
                "after %s, token %d has logit %.9g, probability %.9g and rank %u, not %.9g, %.9g "
                "and %u",
                now->name, token->id, got.logit, got.prob, got.rank, want.logit, want.prob,
                want.rank);
}

static void expect_phase(replay *p, const snapshot *now)
{
    const lk_trace_phase *got = &p->trace.phases[p->next_phase];
    if (p->next_phase == p->trace.phase_count || strcmp(got->name, now->name) != 0) {
        STEP_EXPECT(p->step, !now->changed, "the trace lacks %s", now->name);
        return;
    }
    size_t survivors = now->survivors.end - now->survivors.first;
    double entropy = run_entropy(now->ranks, now->survivors);
    STEP_EXPECT(p->step,
                got->survivors == survivors && got->temperature == now->temperature &&
                    fabs(got->kept - now->kept) <= MARGIN &&
                    fabs(got->entropy - entropy) <= MOMENT_MARGIN(entropy),
                "%s leaves %zu at T = %g, keeps %.9g and has entropy %.9g, not %zu, %g, %.9g and "
                "%.9g",
                now->name, got->survivors, got->temperature, got->kept, got->entropy, survivors,
                now->temperature, now->kept, entropy);
    double total = run_total(now->ranks, now->survivors);
    for (size_t i = 0; i < p->trace.token_count; i++)
        expect_cell(p, now, total, i);
    p->next_phase++;
}

static double share_kept(const ranking *before, const ranking *after, size_t vocab)
{
    bool *survives = allocate(vocab, sizeof *survives);
    for (size_t place = 0; place < after->count; place++)
        survives[after->at[place].id] = true;
    run all = whole_run(before, 1);
    double kept = 0;
    for (size_t place = 0; place < before->count; place++)
        if (survives[before->at[place].id])
            kept += exp(run_exponent(before, all, place));
    free(survives);
    return kept / run_total(before, all);
}

static void replay_edits(replay *p, ranking ranks)
{
    const oracle_step *step = p->step;
    size_t vocab = step->t->m.vocab;
    float *logits = allocate(vocab, sizeof *logits);
    float *before = allocate(vocab, sizeof *before);
    for (size_t id = 0; id < vocab; id++)
        logits[id] = isnan(step->row->values[id]) ? -INFINITY : step->row->values[id];
    expect_phase(p, &(snapshot){"raw", logits, &ranks, whole_run(&ranks, 1), 1, 1, true});
    for (int kind = 0; kind < EDIT_COUNT; kind++) {
        memcpy(before, logits, vocab * sizeof *logits);
        oracle_edit(&step->t->m, &step->row->row, (edit_kind)kind, step->lifted, logits);
        snapshot now = {edit_names[kind], logits, &ranks, .temperature = 1, .kept = 1};
        for (size_t id = 0; id < vocab; id++)
            now.changed |= logits[id] != before[id];
        if (now.changed) {
            ranking edited = rank_row(logits, vocab);
            now.kept = share_kept(&ranks, &edited, vocab);
            free(ranks.at);
            ranks = edited;
        }
        now.survivors = whole_run(&ranks, 1);
        expect_phase(p, &now);
    }
    free(ranks.at);
    free(before);
    free(logits);
}

static void replay_stages(replay *p)
{
    const oracle_step *step = p->step;
    run in = whole_run(&step->ranks, 1);
    bool greedy = false;
    for (size_t i = 0; i < step->stage_count; i++) {
        run out = step->stages[i].survivors;
        greedy |= step->stages[i].greedy;
        snapshot now = {step->stages[i].name, step->edited, &step->ranks, out,
                        .temperature = greedy ? 0 : out.temperature};
        for (size_t place = out.first; place < out.end; place++)
            now.kept += exp(run_exponent(&step->ranks, in, place));
        now.kept /= run_total(&step->ranks, in);
        now.changed =
            out.first != in.first || out.end != in.end || strcmp(now.name, "temperature") == 0;
        expect_phase(p, &now);
        in = out;
    }
}

/* The tokens on both sides of the last cut, and any others. */
static void choose_ids(const oracle_step *step, rng *r, int32_t *ids, size_t n)
{
    const size_t edges[] = {step->survivors.end - 1, step->survivors.end, 0};
    for (size_t i = 0; i < n; i++)
        ids[i] = i < COUNT(edges) && edges[i] < step->ranks.count
                     ? step->ranks.at[edges[i]].id
                     : (int32_t)rng_below(r, step->t->m.vocab);
}

static void expect_followed_tokens(const replay *p, const ranking *raw)
{
    const lk_trace *trace = &p->trace;
    size_t count = trace->ids || trace->n < raw->count ? trace->n : raw->count;
    STEP_EXPECT(p->step, trace->token_count == count, "the trace follows %zu tokens, not %zu",
                trace->token_count, count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(trace->tokens[i].id, trace->ids ? trace->ids[i] : raw->at[i].id);
}

void compare_trace(const oracle_step *step, rng *r)
{
    enum { MOST = 8 };
    int32_t ids[MOST];
    const char *dropped_by[MOST] = {NULL};
    bool banned[MOST] = {false};
    replay p = {
        .step = step, .trace.size = sizeof(lk_trace), .dropped_by = dropped_by, .banned = banned};
    p.trace.n = rng_below(r, MOST + 1);
    p.trace.tokens = allocate(p.trace.n, sizeof(lk_trace_token));
    choose_ids(step, r, ids, p.trace.n);
    p.trace.ids = rng_one_in(r, 2) ? ids : NULL;
    OK(lk_sample_trace(step->t->sampler, &step->row->row, step->ws, &p.trace));
    assert_int_equal(p.trace.bans_yielded, step->lifted);

    ranking raw = rank_row(step->row->values, step->t->m.vocab);
    expect_followed_tokens(&p, &raw);
    replay_edits(&p, raw);
    replay_stages(&p);
    STEP_EXPECT(step, p.next_phase == p.trace.phase_count, "the trace has %s out of place",
                p.trace.phases[p.next_phase].name);
    for (size_t i = 0; i < p.trace.token_count; i++) {
        const char *got = p.trace.tokens[i].dropped_by;
        assert_string_equal(got ? got : "none", dropped_by[i] ? dropped_by[i] : "none");
    }
    free(p.trace.tokens);
}
