/* The trace: an observer that measures the step's own state after each phase. */
#include "step/step.h"

#include "base/sized.h"

typedef struct {
    lk_observer observer; /* first, so that the step's pointer to it is one to the tracer */
    lk_trace *trace;      /* NULL during the first run, which only looks for errors */

    /* The phase before, whose weights `kept` is a share of. */
    lk_run before;
    uint64_t announced; /* the weight there of the tokens that a caller's stage keeps */
} tracer;

static void choose_tokens(lk_trace *trace, lk_run *raw, lk_scratch scratch)
{
    lk_list best = trace->ids ? (lk_list){0} : lk_run_ranked(raw, trace->n, &scratch);
    trace->token_count = trace->ids ? trace->n : best.n;
    for (size_t i = 0; i < trace->token_count; i++)
        trace->tokens[i] = (lk_trace_token){.id = trace->ids ? trace->ids[i] : best.ids[i]};
    trace->phase_count = 0;
}

/* Each of these weighs the present survivors as the phase before did. */

static uint64_t kept_of_sparse(const tracer *t, const lk_run *run, const lk_sparse *sparse)
{
    uint64_t kept = 0;
    for (size_t i = 0; i < sparse->n; i++) {
        float raw = lk_logit_at(sparse->logits, sparse->dtype, i);
        if (lk_run_at(run, sparse->ids[i]) > -INFINITY)
            kept += lk_weight_of(&t->before.scale, t->before.forced ? lk_as_forced(raw) : raw);
    }
    return kept;
}

static uint64_t kept_of_row(const tracer *t, const lk_run *run, const lk_view *row,
                            lk_scratch scratch)
{
    lk_view raw = lk_view_raw(row);
    raw.forced = t->before.forced;
    float *buffer = lk_take_chunk(&scratch, run), *e = lk_take_chunk(&scratch, run);
    uint64_t kept = 0;
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        lk_span now = lk_run_read(run, chunk, -FLT_MAX, buffer);
        const float *logits = lk_view_read(&raw, chunk * LK_CHUNK, now.n, e);
        run->kernels->weigh(logits, now.n, &t->before.scale, e);
        kept += run->kernels->mass(now.values, e, now.n, -FLT_MAX);
    }
    return kept;
}

static uint64_t kept_of_survivors(const tracer *t, const lk_run *run, lk_scratch scratch)
{
    lk_run rescaled = lk_run_to_measure(run, &scratch);
    lk_run_rescale(&rescaled, t->before.best, t->before.temperature);
    return lk_run_total(&rescaled, scratch);
}

static void announce(lk_observer *observer, const lk_step *step, const lk_list *kept)
{
    tracer *t = (tracer *)observer;
    t->announced = 0;
    for (size_t i = 0; t->trace && i < kept->n; i++)
        t->announced += lk_weight_of(&t->before.scale, lk_run_at(&step->run, kept->ids[i]));
}

static lk_trace_cell cell_of(const lk_run *run, int32_t id, lk_scratch scratch)
{
    lk_rank place = {lk_run_at(run, id), id};
    if (place.logit == -INFINITY)
        return (lk_trace_cell){.logit = -INFINITY};
    float weight = (float)((double)lk_weight_of(&run->scale, place.logit) / LK_WEIGHT_ONE);
    return (lk_trace_cell){.logit = run->forced ? INFINITY : place.logit,
                           .prob = weight * (float)(LK_WEIGHT_ONE / (double)run->total),
                           .rank = (uint32_t)lk_run_rank_of(run, place, scratch)};
}

static void add_phase(tracer *t, const lk_step *step, lk_run *run, const char *name, double kept,
                      lk_scratch scratch)
{
    lk_trace *trace = t->trace;
    if (trace->phase_count == LK_TRACE_PHASES) /* only if the row has changed */
        return;
    lk_trace_phase *phase = &trace->phases[trace->phase_count];
    *phase = (lk_trace_phase){name, lk_run_count(run, scratch), kept,
                              .temperature = step->greedy ? 0 : run->temperature};
    phase->entropy = lk_run_entropy(run, scratch);
    for (size_t i = 0; i < trace->token_count; i++)
        trace->tokens[i].after[trace->phase_count] = cell_of(run, trace->tokens[i].id, scratch);
    trace->phase_count++;
    t->before = *run;
}

/* Names the first ban that hit each token. A token that only lost to a +inf logit is not blamed on
 * anything yet, as it comes back if a later ban hits that one. */
static void blame_bans(lk_trace *trace, lk_view view, const char *name)
{
    view.forced = false;
    for (size_t i = 0; i < trace->token_count; i++) {
        lk_trace_token *token = &trace->tokens[i];
        if (!token->dropped_by && lk_view_at(&view, (size_t)token->id) == -INFINITY)
            token->dropped_by = name;
    }
}

/* Any other token that is out at the end was dropped by the phase since which it has been out. */
static void blame_other_drops(lk_trace *trace)
{
    for (size_t i = 0; i < trace->token_count; i++) {
        lk_trace_token *token = &trace->tokens[i];
        size_t phase = trace->phase_count;
        while (phase > 0 && token->after[phase - 1].rank == 0)
            phase--;
        if (phase == trace->phase_count) /* a forced token may have been banned in the row */
            token->dropped_by = NULL;
        else if (!token->dropped_by)
            token->dropped_by = trace->phases[phase].name;
    }
}

static void after(lk_observer *observer, const lk_step *step, lk_phase_kind kind, const char *name,
                  lk_scratch scratch)
{
    tracer *t = (tracer *)observer;
    lk_view view = step->view;
    const bool is_edit = kind == LK_PHASE_BAN || kind == LK_PHASE_PENALTY;
    if (!t->trace || (is_edit && lk_view_scan(&view, true, step->ws->view.maxima) != LK_OK))
        return;
    lk_run run = is_edit ? lk_run_of_view(&view, (lk_run_room){0}) : step->run;
    run = lk_run_to_measure(&run, &scratch);
    uint64_t kept = kind == LK_PHASE_PENALTY  ? t->before.total
                    : kind == LK_PHASE_STAGE  ? kept_of_survivors(t, &run, scratch)
                    : kind == LK_PHASE_CUSTOM ? t->announced
                    : step->sparse            ? kept_of_sparse(t, &run, step->sparse)
                                              : kept_of_row(t, &run, &step->row, scratch);
    add_phase(t, step, &run, name, (double)kept / (double)t->before.total, scratch);
    if (kind == LK_PHASE_BAN)
        blame_bans(t->trace, view, name);
}

/* The watermark shows as a last stage, which keeps the token that the key picks. */
static void show_watermark(lk_step *step)
{
    const int32_t token = lk_step_marked(step);
    if (token >= 0) {
        const lk_rank place = {lk_run_at(&step->run, token), token};
        lk_run_narrow(&step->run, place, place, NULL, step->ws->scratch);
    }
    lk_step_report(step, LK_PHASE_STAGE, "watermark", step->ws->scratch);
}

static bool trace_valid(const lk_sampler *s, const lk_trace *trace)
{
    return s && (trace->tokens || trace->n == 0) &&
           (!trace->ids || lk_ids_valid(trace->ids, trace->n, s->vocab));
}

lk_status lk_sample_trace(lk_sampler *s, const lk_row *row, lk_workspace *ws, lk_trace *trace)
{
    lk_step step;
    tracer t = {.observer = {after, announce}};
    lk_status status = LK_SIZED_CHECK(trace, trace_valid(s, trace));
    /* A first run finds any error before the trace is written to, and whether the bans yield. */
    if (status == LK_OK)
        status = lk_step_run(&step, s, row, ws,
                             (lk_step_options){.as_row = true, .observer = &t.observer});
    if (status == LK_OK)
        status = lk_step_switch_to_raw(&step);
    if (status != LK_OK)
        return status;

    t.trace = trace;
    trace->bans_yielded = step.yielded;
    step.greedy = false;
    choose_tokens(trace, &step.run, step.ws->scratch);
    add_phase(&t, &step, &step.run, "raw", 1, step.ws->scratch);
    blame_bans(trace, step.view, "raw");
    status = lk_step_settle(&step);
    if (status == LK_OK && s->state.watermark.choose)
        show_watermark(&step);
    blame_other_drops(trace);
    return status;
}
