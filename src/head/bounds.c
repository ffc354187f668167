/* Upper bounds on the logits, from the index: the screen of all tokens, and the tightening of
 * some. */
#include "head/query.h"

#include "cpu/backend.h"
#include "head/threads.h"

/* The least work that is worth waking a thread for: some tens of microseconds. */
#define PANEL_GRAIN ((size_t)32)
#define RECORD_GRAIN ((size_t)512)

#define PANELS_AT_ONCE ((size_t)16) /* whose bounds are still cached when they are transformed */

typedef struct {
    lk_head_query *queries[LK_STATES_A_PASS];
    const lk_prepared_state *prepared[LK_STATES_A_PASS];
    size_t count;
} screening;

void lk_query_allow(lk_head_query *q, double risk, size_t deciding)
{
    /* Each token has two bounds that could fail: the screen's, and the tightened one. */
    q->request.allowance =
        lk_allowance_for(risk / (2 * (double)deciding), q->prepared.shape.coordinates);
    q->screened_for = deciding;
}

static lk_status prepare_part(void *job, size_t part, size_t first, size_t end)
{
    (void)part;
    for (size_t i = first; i < end; i++) {
        lk_head_query *q = ((lk_head_query *const *)job)[i];
        memset(q->tightened, 0, lk_words(q->lazy.count) * sizeof *q->tightened);
        q->bounded = lk_prepare_state(q->head, &q->request, &q->prepared);
    }
    return LK_OK;
}

static lk_status screen_part(void *job, size_t part, size_t first, size_t end)
{
    (void)part;
    const screening *s = job;
    const lk_head *head = s->queries[0]->head;
    for (; first < end; first += PANELS_AT_ONCE) {
        const size_t stop = lk_least(first + PANELS_AT_ONCE, end);
        lk_active_head()->screen(s->prepared, s->count, head->bytes + head->header.layout.panels,
                                 first, stop);
        for (size_t i = 0; i < s->count; i++) {
            const lk_head_query *q = s->queries[i];
            for (size_t id = first * LK_PANEL; q->bound_table && id < stop * LK_PANEL; id++)
                q->bounds[id] = lk_transform_bound(q->bound_table, q->prepared.bounds[id]);
        }
    }
    return LK_OK;
}

void lk_query_screen(lk_head_query *const *queries, size_t count, const lk_head_threads *threads)
{
    screening s = {.count = 0};
    for (size_t i = 0; i < count; i++) {
        s.queries[i] = queries[i];
        queries[i]->bounded = false;
    }
    /* A part that fails leaves its states with no bounds. */
    (void)lk_parallel_for(threads, count, 1, prepare_part, s.queries);
    for (size_t i = 0; i < count; i++)
        if (queries[i]->bounded) {
            s.queries[s.count] = queries[i];
            s.prepared[s.count++] = &queries[i]->prepared;
        }
    const size_t panels = s.count ? lk_div_up(queries[0]->lazy.count, LK_PANEL) : 0;
    if (lk_parallel_for(threads, panels, PANEL_GRAIN, screen_part, &s) != LK_OK)
        for (size_t i = 0; i < count; i++)
            queries[i]->bounded = false;
}

static lk_status tighten_part(void *job, size_t part, size_t first, size_t end)
{
    (void)part;
    const lk_head_query *q = job;
    const int32_t *ids = q->pending;
    lk_active_head()->tighten(&q->prepared, q->head->bytes + q->head->header.layout.records,
                              ids + first, end - first);
    for (size_t i = first; q->bound_table && i < end; i++)
        q->bounds[ids[i]] = lk_transform_bound(q->bound_table, q->prepared.bounds[ids[i]]);
    return LK_OK;
}

void lk_query_tighten(lk_head_query *q, const int32_t *ids, size_t n)
{
    /* A part that fails leaves looser bounds, which still hold. */
    (void)lk_parallel_for(&q->options.threads, lk_query_claim(q, ids, n, q->tightened),
                          RECORD_GRAIN, tighten_part, q);
}
