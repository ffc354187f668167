/* The trace: an observer that measures the step's own state after each phase. */
#include "sampler/step.h"

#include "base/sized.h"

typedef struct {
    lk_observer observer; /* first, so that the step's pointer to it is one to the tracer */
    lk_trace *trace;

    /* The phase before, which `kept` is a share of. */
    lk_scale scale;
    uint64_t total;
    bool forced;
} tracer;

static void choose_tokens(lk_trace *trace, lk_run *raw)
{
    lk_list best = {0};
    if (!trace->ids) {
        lk_run_list_if_short(raw);
        best = lk_run_ranked(raw, trace->n);
    }
    trace->token_count = trace->ids ? trace->n : best.n;
    for (size_t i = 0; i < trace->token_count; i++)
        trace->tokens[i] = (lk_trace_token){.id = trace->ids ? trace->ids[i] : best.ids[i]};
    trace->phase_count = 0;
}

/* Weighs the present survivors with the logits and the scale of the phase before. */
static double kept_share(const tracer *t, const lk_run *run, const lk_view *before)
{
    lk_run in_row = *run;
    in_row.list.n = 0;
    lk_workspace *ws = run->ws;
    uint64_t kept = 0;
    for (size_t chunk = 0; chunk < lk_run_chunks(&in_row); chunk++) {
        lk_span now = lk_run_read(&in_row, chunk, -FLT_MAX);
        const float *logits = lk_view_read(before, chunk * LK_CHUNK, now.n, ws->chunk.keys);
        run->kernels->weigh(logits, now.n, &t->scale, ws->chunk.e);
        kept += run->kernels->mass(now.values, ws->chunk.e, now.n, -FLT_MAX);
    }
    return (double)kept / (double)t->total;
}

static void follow_tokens(lk_trace *trace, const lk_run *run, const char *name)
{
    const float per_weight = (float)(LK_WEIGHT_ONE / (double)run->total);
    for (size_t i = 0; i < trace->token_count; i++) {
        lk_trace_token *token = &trace->tokens[i];
        lk_trace_cell *cell = &token->after[trace->phase_count];
        lk_rank place = {lk_run_at(run, token->id), token->id};
        if (place.logit == -INFINITY) {
            *cell = (lk_trace_cell){.logit = -INFINITY};
            token->dropped_by = token->dropped_by ? token->dropped_by : name;
            continue;
        }
        cell->logit = run->view->forced ? INFINITY : place.logit;
        cell->prob =
            (float)((double)lk_weight_of(&run->scale, place.logit) / LK_WEIGHT_ONE) * per_weight;
        cell->rank = (uint32_t)lk_run_rank_of(run, place);
        token->dropped_by = NULL; /* banning every +inf brings the other tokens back */
    }
}

static void record(lk_observer *observer, const lk_step *step, lk_phase_kind kind, const char *name)
{
    tracer *t = (tracer *)observer;
    lk_view view = kind == LK_PHASE_START ? lk_view_raw(&step->view) : step->view;
    lk_view before = view;
    lk_run run;
    if (kind == LK_PHASE_STAGE) {
        run = step->run;
    } else {
        float best;
        /* If nothing is left the bans are about to yield, and the trace to start again. */
        if (lk_view_scan(&view, true, step->ws->maxima, &best) != LK_OK)
            return;
        run = lk_run_whole(&view, step->ws, best);
        before = lk_view_raw(&view);
        before.forced = t->forced;
    }
    if (kind == LK_PHASE_START) {
        choose_tokens(t->trace, &run);
        t->trace->bans_yielded = step->yielded;
    }
    if (kind == LK_PHASE_SEQUEL)
        t->trace->phase_count--;

    lk_trace_phase *phase = &t->trace->phases[t->trace->phase_count];
    phase->name = name;
    phase->survivors = lk_run_count(&run);
    if (kind == LK_PHASE_BAN || kind == LK_PHASE_STAGE)
        phase->kept = kept_share(t, &run, &before);
    else if (kind != LK_PHASE_SEQUEL)
        phase->kept = 1;
    phase->entropy = lk_run_entropy(&run);
    phase->temperature = step->greedy ? 0 : run.temperature;
    follow_tokens(t->trace, &run, name);
    t->trace->phase_count++;
    t->scale = run.scale;
    t->total = run.total;
    t->forced = view.forced;
}

static bool trace_valid(const lk_sampler *s, const lk_trace *trace)
{
    return s && (trace->tokens || trace->n == 0) &&
           (!trace->ids || lk_ids_valid(trace->ids, trace->n, s->vocab));
}

lk_status lk_sample_trace(lk_sampler *s, const lk_row *row, lk_workspace *ws, lk_trace *trace)
{
    /* A first opening finds any error before the trace is written to. */
    lk_step step;
    lk_status status = LK_SIZED_CHECK(trace, trace_valid(s, trace));
    if (status == LK_OK)
        status = lk_step_open(&step, s, row, ws, NULL);
    if (status != LK_OK)
        return status;
    tracer t = {.observer = {record}, .trace = trace};
    status = lk_step_open(&step, s, row, ws, &t.observer);
    if (status == LK_OK)
        lk_step_run_stages(&step);
    return status;
}
