/* A hidden state as a source of logits: screens, tightens and scores on demand, each at most once
 * for a token. */
#include <stdlib.h>

#include "base/sized.h"
#include "base/source.h"
#include "cpu/backend.h"
#include "head/probe.h"
#include "head/threads.h"
#include "head/weights.h"

/* The least work that is worth waking a thread for: some tens of microseconds. */
#define PANEL_GRAIN ((size_t)32)
#define RECORD_GRAIN ((size_t)1024)
#define SCORE_GRAIN ((size_t)64)

#define SCORED_AT_ONCE ((size_t)512)

/* An lk_row has no room for a serial number, so its state is known by the handle that it points to.
 * A prime, so that no period of a caller's leads a stale row back to the handle in use. */
#define HANDLES ((size_t)8191)

struct lk_head_query {
    lk_source source; /* first, as a row points to it */
    const lk_head *head;
    lk_head_query_options options;
    void *memory;

    lk_source **handles;
    size_t next_handle;

    float *state;
    lk_probe_request request;
    lk_probe probe;
    size_t screened_for; /* so many deciding tokens; 0 before the first screen */
    bool bounded;
    lk_head_report report;

    float *sums, *bounds, *logits; /* by token */
    uint32_t *tightened, *scored;  /* bitmaps */
    int32_t *pending;              /* the tokens that the present call has to work on */
};

/* Lists as pending those of the ids that are not yet `done`, and marks them. */
static size_t claim(lk_head_query *q, const int32_t *ids, size_t n, uint32_t *done)
{
    size_t count = 0;
    for (size_t i = 0; i < n; i++) {
        const size_t id = (size_t)ids[i];
        q->pending[count] = ids[i];
        count += !lk_bit(done, id);
        lk_set_bit(done, id);
    }
    return count;
}

static lk_status screen_part(void *job, size_t part, size_t first, size_t end)
{
    (void)part;
    const lk_head_query *q = job;
    const uint8_t *panels = q->head->bytes + q->head->layout.panels;
    lk_active_head()->screen(&q->probe, panels + first * lk_panel_size(&q->probe.shape),
                             end - first, q->sums + first * LK_PANEL, q->bounds + first * LK_PANEL);
    return LK_OK;
}

static bool screen(lk_head_query *q, size_t deciding)
{
    const size_t vocab = q->source.count;
    memset(q->tightened, 0, lk_words(vocab) * sizeof *q->tightened);
    /* Each token has two bounds that could fail. */
    q->request.allowance =
        lk_allowance_for(q->head->header.risk / (2 * (double)deciding), q->probe.shape.coordinates);
    return lk_probe_prepare(q->head, &q->request, &q->probe) &&
           lk_share_out(&q->options.threads, lk_div_up(vocab, LK_PANEL), PANEL_GRAIN, screen_part,
                        q) == LK_OK;
}

/* Bounds serve later steps too, unless one has more deciding tokens and so needs wider margins. */
static const float *bounds_of(lk_source *source, lk_demand demand)
{
    lk_head_query *q = (lk_head_query *)source;
    const size_t deciding =
        demand.deciding && q->head->header.risk > 0 ? demand.deciding : source->count;
    if (deciding > q->screened_for) {
        q->bounded = !q->report.whole_row && screen(q, deciding);
        q->screened_for = deciding;
    }
    return q->bounded && !q->report.breached ? q->bounds : NULL;
}

static lk_status tighten_part(void *job, size_t part, size_t first, size_t end)
{
    (void)part;
    const lk_head_query *q = job;
    lk_active_head()->tighten(&q->probe, q->head->bytes + q->head->layout.records,
                              q->pending + first, end - first, q->sums, q->bounds);
    return LK_OK;
}

static void tighten(lk_source *source, const int32_t *ids, size_t n)
{
    lk_head_query *q = (lk_head_query *)source;
    /* A part that fails leaves looser bounds, which still hold. */
    lk_share_out(&q->options.threads, claim(q, ids, n, q->tightened), RECORD_GRAIN, tighten_part,
                 q);
}

static lk_status score_part(void *job, size_t part, size_t first, size_t end)
{
    (void)part;
    const lk_head_query *q = job;
    for (; first < end; first += SCORED_AT_ONCE) {
        const int32_t *ids = q->pending + first;
        const size_t n = lk_least(end - first, SCORED_AT_ONCE);
        float logits[SCORED_AT_ONCE];
        if (!q->options.score)
            lk_weights_score(&q->head->weights, q->state, ids, n, logits);
        else if (!q->options.score(q->options.context, ids, n, logits))
            return LK_ERR_CALLBACK;
        for (size_t i = 0; i < n; i++)
            q->logits[ids[i]] = logits[i];
    }
    return LK_OK;
}

/* Scores the pending tokens, which are marked already, and holds each to its bound. */
static lk_status score_pending(lk_head_query *q, size_t count)
{
    lk_status status = lk_share_out(&q->options.threads, count, SCORE_GRAIN, score_part, q);
    if (status != LK_OK) {
        for (size_t i = 0; i < count; i++)
            lk_clear_bit(q->scored, (size_t)q->pending[i]);
        return status;
    }
    q->report.scored += count;
    bool breached = false;
    for (size_t i = 0; i < count && q->bounded; i++)
        breached |= !(q->logits[q->pending[i]] <= q->bounds[q->pending[i]]);
    q->report.breaches += breached && !q->report.breached;
    q->report.breached |= breached;
    return LK_OK;
}

static bool score(lk_source *source, const int32_t *ids, size_t n, float *logits)
{
    lk_head_query *q = (lk_head_query *)source;
    if (score_pending(q, claim(q, ids, n, q->scored)) != LK_OK || q->report.breached)
        return false;
    for (size_t i = 0; i < n; i++)
        logits[i] = q->logits[ids[i]];
    return true;
}

static lk_status whole(lk_source *source, const float **logits)
{
    lk_head_query *q = (lk_head_query *)source;
    if (!q->report.whole_row) {
        size_t count = 0;
        for (size_t id = 0; id < source->count; id++) {
            q->pending[count] = (int32_t)id;
            count += !lk_bit(q->scored, id);
        }
        memset(q->scored, 0xff, lk_words(source->count) * sizeof *q->scored);
        lk_status status = score_pending(q, count);
        if (status != LK_OK)
            return status;
        q->report.whole_row = true;
    }
    *logits = q->logits;
    return LK_OK;
}

static void carve_query(lk_head_query *q, lk_arena *arena)
{
    const lk_index_shape *shape = &q->probe.shape;
    const size_t tokens = lk_div_up(q->source.count, LK_PANEL) * LK_PANEL;
    q->request.state = q->state = lk_carve(arena, shape->coordinates, sizeof(float));
    q->request.rest = lk_carve(arena, shape->coordinates + LK_CODE_PADDING, sizeof(double));
    q->request.spare = lk_carve(arena, shape->coordinates, sizeof(double));
    q->request.entries = lk_carve(arena, 32 * shape->lines, sizeof(float));
    q->probe.along = lk_carve(arena, shape->directions, sizeof(float));
    q->probe.tables = lk_carve(arena, 32 * shape->lines, 1);
    q->probe.rounded = lk_carve(arena, shape->coordinates, 1);
    q->handles = lk_carve(arena, HANDLES, sizeof(lk_source *));
    q->sums = lk_carve(arena, tokens, sizeof(float));
    q->bounds = lk_carve(arena, tokens, sizeof(float));
    q->logits = lk_carve(arena, tokens, sizeof(float));
    q->tightened = lk_carve(arena, lk_words(tokens), sizeof(uint32_t));
    q->scored = lk_carve(arena, lk_words(tokens), sizeof(uint32_t));
    q->pending = lk_carve(arena, tokens + 1, sizeof(int32_t));
}

static bool options_valid(const lk_head_query_options *options, const lk_head *head)
{
    return head && (options->score || head->weights.values) && options->score_error >= 0 &&
           options->score_error <= 1 && lk_threads_valid(&options->threads);
}

lk_status lk_head_query_create(const lk_head *head, const lk_head_query_options *options,
                               lk_head_query **out)
{
    static const lk_head_query_options defaults = {.size = sizeof defaults};
    options = options ? options : &defaults;
    lk_status status = LK_SIZED_CHECK(options, out && options_valid(options, head));
    if (status != LK_OK)
        return status;
    lk_head_query *q = malloc(sizeof *q);
    if (!q)
        return LK_ERR_MEMORY;

    const lk_index_header *header = &head->header;
    *q = (lk_head_query){.source = {header->vocab, bounds_of, score, whole, tighten, NULL},
                         .head = head,
                         .options = *options,
                         .probe.shape = header->shape};
    q->request.score_error = !options->score            ? lk_weights_score_error(header->width)
                             : options->score_error > 0 ? options->score_error
                                                        : (double)(header->width + 2) * 0x1p-24;

    lk_arena arena = {0};
    carve_query(q, &arena);
    q->memory = calloc(arena.used + LK_CACHE_LINE - 1, 1);
    if (!q->memory) {
        free(q);
        return LK_ERR_MEMORY;
    }
    arena = (lk_arena){.memory = lk_line_aligned(q->memory)};
    carve_query(q, &arena);
    *out = q;
    return LK_OK;
}

void lk_head_query_destroy(lk_head_query *query)
{
    if (query)
        free(query->memory);
    free(query);
}

lk_status lk_head_row(lk_head_query *query, const float *hidden, lk_row *row)
{
    if (!query || !hidden || !row)
        return LK_ERR_ARGUMENT;
    const size_t vocab = query->source.count;
    memcpy(query->state, hidden, query->head->header.width * sizeof *hidden);
    memset(query->scored, 0, lk_words(vocab) * sizeof *query->scored);
    query->screened_for = 0;
    query->bounded = false;
    query->report = (lk_head_report){.breaches = query->report.breaches};
    *row = lk_source_row(&query->source, &query->handles[query->next_handle]);
    query->next_handle = (query->next_handle + 1) % HANDLES;
    return LK_OK;
}

lk_status lk_head_logits(lk_head_query *query, const float *hidden, float *logits)
{
    lk_row row;
    const float *all = NULL;
    lk_status status = logits ? lk_head_row(query, hidden, &row) : LK_ERR_ARGUMENT;
    if (status == LK_OK)
        status = whole(&query->source, &all);
    if (status == LK_OK)
        memcpy(logits, all, row.count * sizeof *logits);
    return status;
}

lk_status lk_head_query_report(const lk_head_query *query, lk_head_report *report)
{
    lk_status status = LK_SIZED_CHECK(report, query);
    if (status == LK_OK) {
        const size_t size = report->size;
        *report = query->report;
        report->size = size;
    }
    return status;
}
