/* Exact logits, from our scorer or the engine's. Each is checked against its upper bound. */
#include "head/query.h"

#include "head/threads.h"
#include "head/weights.h"

#define SCORE_GRAIN ((size_t)64) /* the least work that is worth waking a thread for */
#define SCORED_AT_ONCE ((size_t)512)

static bool call_scorer(const lk_head_query *q, const int32_t *ids, size_t n, float *products)
{
    const lk_head_query_options *options = &q->options;
    if (options->score_state)
        return options->score_state(options->context, q->state, ids, n, products);
    if (options->score)
        return options->score(options->context, ids, n, products);
    lk_weights_score(&q->head->weights, q->state, ids, n, products);
    return true;
}

static lk_status score_part(void *job, size_t part, size_t first, size_t end)
{
    (void)part;
    const lk_head_query *q = job;
    for (; first < end; first += SCORED_AT_ONCE) {
        const int32_t *ids = q->pending + first;
        const size_t n = lk_least(end - first, SCORED_AT_ONCE);
        float products[SCORED_AT_ONCE];
        if (!call_scorer(q, ids, n, products))
            return LK_ERR_CALLBACK;
        for (size_t i = 0; i < n; i++)
            q->products[ids[i]] = products[i];
    }
    return LK_OK;
}

/* Scores the pending tokens, which are marked already, and checks each against its bound. */
static lk_status score_pending(lk_head_query *q, size_t count)
{
    lk_status status = lk_parallel_for(&q->options.threads, count, SCORE_GRAIN, score_part, q);
    if (status != LK_OK) {
        for (size_t i = 0; i < count; i++)
            lk_clear_bit(q->scored, (size_t)q->pending[i]);
        return status;
    }
    q->report.scored += count;
    bool breached = false;
    for (size_t i = 0; i < count && q->bounded; i++)
        breached |= !(q->products[q->pending[i]] <= q->prepared.bounds[q->pending[i]]);
    if (breached)
        lk_query_note_breach(q);
    return LK_OK;
}

lk_status lk_query_score(lk_head_query *q, const int32_t *ids, size_t n)
{
    return score_pending(q, lk_query_claim(q, ids, n, q->scored));
}

/* Scores straight into place. A list of V ids and a copy would cost memory bandwidth, which is what
 * limits this loop. */
static lk_status score_range(void *job, size_t part, size_t first, size_t end)
{
    (void)part;
    const lk_head_query *q = job;
    for (; first < end; first += SCORED_AT_ONCE) {
        int32_t ids[SCORED_AT_ONCE];
        for (size_t i = 0; i < SCORED_AT_ONCE; i++)
            ids[i] = (int32_t)(first + i);
        if (!call_scorer(q, ids, lk_least(end - first, SCORED_AT_ONCE), q->products + first))
            return LK_ERR_CALLBACK;
    }
    return LK_OK;
}

lk_status lk_query_score_all(lk_head_query *q)
{
    const size_t vocab = q->lazy.count;
    const size_t bitmap_size = lk_words(vocab) * sizeof *q->scored;
    if (q->report.scored == 0 && !q->bounded) {
        lk_status status = lk_parallel_for(&q->options.threads, vocab, SCORE_GRAIN, score_range, q);
        if (status == LK_OK) {
            memset(q->scored, 0xff, bitmap_size);
            q->report.scored = vocab;
        }
        return status;
    }
    size_t count = 0;
    for (size_t id = 0; id < vocab; id++) {
        q->pending[count] = (int32_t)id;
        count += !lk_bit(q->scored, id);
    }
    memset(q->scored, 0xff, bitmap_size);
    return score_pending(q, count);
}
