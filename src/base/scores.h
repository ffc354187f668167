/* A request for scores, as the core and the batch library both read it. */
#ifndef LK_BASE_SCORES_H
#define LK_BASE_SCORES_H

#include "base/sized.h"

#include <logitkit/score.h>

static inline bool lk_top_request_valid(lk_logprobs_mode mode, size_t top_n, const int32_t *ids,
                                        const float *logprobs)
{
    return (unsigned)mode <= LK_LOGPROBS_PROCESSED && (top_n == 0 || (ids && logprobs));
}

/* All but the ids themselves, which need a vocabulary. */
static inline lk_status lk_scores_check(const lk_scores *scores)
{
    return LK_SIZED_CHECK(scores, scores->n <= LK_MAX_VOCAB && scores->top_n <= LK_MAX_VOCAB &&
                                      (scores->n == 0 || (scores->ids && scores->logprobs)) &&
                                      lk_top_request_valid(scores->mode, scores->top_n,
                                                           scores->top_ids, scores->top_logprobs));
}

/* One row's part of a request whose arrays hold those of several rows, end to end. */
static inline lk_scores lk_scores_of_row(const lk_scores *all, size_t row)
{
    lk_scores one = *all;
    one.size = sizeof one;
    if (one.n) {
        one.ids += row * one.n;
        one.logprobs += row * one.n;
        one.ranks = one.ranks ? one.ranks + row * one.n : NULL;
    }
    if (one.top_n) {
        one.top_ids += row * one.top_n;
        one.top_logprobs += row * one.top_n;
    }
    return one;
}

#endif
