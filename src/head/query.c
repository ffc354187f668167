#include "head/query.h"

#include "base/sized.h"
#include "head/threads.h"
#include "head/weights.h"

#include <stdlib.h>

/* To detect a stale row, each hidden state gets the next of so many handles, which its lk_row
 * points to. A prime, so that a caller's own period does not lead back to the handle in use. */
#define HANDLES ((size_t)8191)

/* ---- The lazy row -------------------------------------------------------- */

/* Bounds serve later steps too, unless one has more deciding tokens and so needs wider margins. */
static const float *bounds_of(lk_lazy_row *lazy, size_t deciding)
{
    lk_head_query *q = (lk_head_query *)lazy;
    const double risk = q->head->header.risk;
    deciding = deciding && risk > 0 ? deciding : lazy->count;
    q->asked_for = lk_greatest(q->asked_for, deciding);
    if (q->report.whole_row || q->report.breached || q->report.mismatch)
        return NULL;
    if (deciding > q->screened_for) {
        lk_query_allow(q, risk, deciding);
        lk_query_screen(&q, 1, &q->options.threads);
    }
    return q->bounded && lk_query_trusts_bounds(q) ? q->bounds : NULL;
}

static void tighten(lk_lazy_row *lazy, const int32_t *ids, size_t n)
{
    lk_query_tighten((lk_head_query *)lazy, ids, n);
}

static bool score(lk_lazy_row *lazy, const int32_t *ids, size_t n, float *logits)
{
    lk_head_query *q = (lk_head_query *)lazy;
    if (lk_query_score(q, ids, n) != LK_OK || q->report.breached)
        return false;
    for (size_t i = 0; i < n; i++)
        logits[i] = q->products[ids[i]];
    return lk_transform(&q->options, logits, n);
}

static lk_status whole(lk_lazy_row *lazy, const float **logits)
{
    lk_head_query *q = (lk_head_query *)lazy;
    if (!q->report.whole_row) {
        lk_status status = lk_query_score_all(q);
        if (status != LK_OK)
            return status;
        if (q->report.breached)
            lk_query_explain_breach(q);
        if (q->logits != q->products)
            memcpy(q->logits, q->products, lazy->count * sizeof *q->logits);
        if (!lk_transform(&q->options, q->logits, lazy->count))
            return LK_ERR_CALLBACK;
        q->report.whole_row = true;
    }
    *logits = q->logits;
    return LK_OK;
}

/* ---- A query's life ------------------------------------------------------ */

static void carve_query(lk_head_query *q, lk_arena *arena)
{
    const lk_index_shape *shape = &q->prepared.shape;
    const size_t tokens = lk_div_up(q->lazy.count, LK_PANEL) * LK_PANEL;
    q->request.state = q->state = lk_carve(arena, shape->coordinates, sizeof(float));
    q->request.remainder = lk_carve(arena, shape->coordinates + LK_CODE_PADDING, sizeof(double));
    q->request.spare = lk_carve(arena, shape->coordinates, sizeof(double));
    q->request.entries = lk_carve(arena, 32 * shape->lines, sizeof(float));
    q->prepared.along = lk_carve(arena, shape->directions, sizeof(float));
    q->prepared.tables = lk_carve(arena, 32 * shape->lines, 1);
    q->prepared.rounded = lk_carve(arena, shape->coordinates, 1);
    q->prepared.sums = lk_carve(arena, tokens, sizeof(float));
    q->bounds = q->prepared.bounds = lk_carve(arena, tokens, sizeof(float));
    q->logits = q->products = lk_carve(arena, tokens, sizeof(float));
    q->tightened = lk_carve(arena, lk_words(tokens), sizeof(uint32_t));
    q->scored = lk_carve(arena, lk_words(tokens), sizeof(uint32_t));
    q->pending = lk_carve(arena, tokens + 1, sizeof(int32_t));
    q->handles = lk_carve(arena, HANDLES, sizeof(lk_lazy_row *));
    if (lk_transform_needed(&q->options)) {
        q->bounds = lk_carve(arena, tokens, sizeof(float));
        q->logits = lk_carve(arena, tokens, sizeof(float));
        q->bound_table = lk_carve(arena, LK_BOUND_TABLE_SIZE, sizeof(float));
    }
}

static bool options_valid(const lk_head_query_options *options, const lk_head *head)
{
    return head && (lk_has_engine_scorer(options) || head->weights.values) &&
           !(options->score && options->score_state) && options->score_error >= 0 &&
           options->score_error <= 1 && lk_threads_valid(&options->threads) &&
           lk_transform_valid(options);
}

static double score_error_of(const lk_head_query_options *options, size_t width)
{
    if (!lk_has_engine_scorer(options))
        return lk_weights_score_error(width);
    return options->score_error > 0 ? options->score_error : (double)(width + 2) * 0x1p-24;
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
    *q = (lk_head_query){.lazy = {.count = header->vocab,
                                  .bounds = bounds_of,
                                  .score = score,
                                  .whole = whole,
                                  .tighten = tighten},
                         .head = head,
                         .options = *options,
                         .expected = header->vocab,
                         .next_check = SIZE_MAX,
                         .request.score_error = score_error_of(options, header->width),
                         .prepared.shape = header->shape};
    lk_arena arena = {0};
    carve_query(q, &arena);
    q->memory = calloc(arena.used + LK_CACHE_LINE - 1, 1);
    status = q->memory ? LK_OK : LK_ERR_MEMORY;
    if (status == LK_OK) {
        arena = (lk_arena){.memory = lk_line_aligned(q->memory)};
        carve_query(q, &arena);
        status = q->bound_table ? lk_transform_tabulate(options, q->bound_table) : LK_OK;
    }
    if (status == LK_OK)
        *out = q;
    else
        lk_head_query_destroy(q);
    return status;
}

void lk_head_query_destroy(lk_head_query *query)
{
    if (query)
        free(query->memory);
    free(query);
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

/* ---- States -------------------------------------------------------------- */

static lk_row take_state(lk_head_query *q, const float *hidden)
{
    /* A state that no step used, as after a rejected draft token, is no guide to the next step. */
    if (q->asked_for || q->report.scored)
        q->expected = q->asked_for;
    memcpy(q->state, hidden, q->head->header.width * sizeof *hidden);
    memset(q->scored, 0, lk_words(q->lazy.count) * sizeof *q->scored);
    q->asked_for = q->screened_for = 0;
    q->bounded = q->checked = false;
    q->report = (lk_head_report){.breaches = q->report.breaches, .mismatch = q->report.mismatch};
    q->next_handle = (q->next_handle + 1) % HANDLES;
    return lk_lazy_row_publish(&q->lazy, &q->handles[q->next_handle]);
}

lk_status lk_head_row(lk_head_query *query, const float *hidden, lk_row *row)
{
    if (!query || !hidden || !row)
        return LK_ERR_ARGUMENT;
    *row = take_state(query, hidden);
    return LK_OK;
}

/* Comparing every pair costs little beside the steps of so many states. */
static bool queries_valid(lk_head_query *const *queries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!queries[i] || queries[i]->head != queries[0]->head)
            return false;
        for (size_t before = 0; before < i; before++)
            if (queries[before] == queries[i])
                return false;
    }
    return true;
}

lk_status lk_head_rows(lk_head_query *const *queries, const float *hidden, size_t count,
                       lk_row *rows)
{
    if (count > 0 && (!queries || !hidden || !rows || !queries_valid(queries, count)))
        return LK_ERR_ARGUMENT;
    lk_head_query *pass[LK_STATES_A_PASS];
    size_t n = 0;
    for (size_t i = 0; i < count; i++) {
        lk_head_query *q = queries[i];
        rows[i] = take_state(q, hidden + i * q->head->header.width);
        if (count > 1 && q->expected && !q->report.mismatch) {
            lk_query_allow(q, q->head->header.risk, q->expected);
            pass[n++] = q;
        }
        if (n == LK_STATES_A_PASS || i + 1 == count) {
            lk_query_screen(pass, n, &queries[0]->options.threads);
            n = 0;
        }
    }
    return LK_OK;
}

lk_status lk_head_logits(lk_head_query *query, const float *hidden, float *logits)
{
    lk_row row;
    const float *all = NULL;
    lk_status status = logits ? lk_head_row(query, hidden, &row) : LK_ERR_ARGUMENT;
    if (status == LK_OK)
        status = whole(&query->lazy, &all);
    if (status == LK_OK)
        memcpy(logits, all, row.count * sizeof *logits);
    return status;
}
