/* Detects weights or a scorer that do not match the index. A logit above its bound is noticed only
 * if the token is scored, so a mismatch could hide in the other tokens for ever.
 *
 * Weights that we can read are compared with checksums. An engine's scorer can only be compared
 * with the bounds: all of them for a query's first hidden state, and then a few for each. */
#include "head/query.h"

#include "base/hash.h"
#include "head/weights.h"

/* Every token is checked once in so many hidden states, which costs under 2% of their time. */
#define STATES_A_ROUND ((size_t)2048)

/* The chance that an audit blames a scorer for what was bad luck. */
#define AUDIT_RISK 1e-12

static void note_mismatch(lk_head_query *q)
{
    lk_query_note_breach(q);
    q->report.mismatch = true;
}

static size_t groups_of(const lk_head_query *q)
{
    return lk_div_up(q->lazy.count, LK_CHECKED_ROWS);
}

static void check_weights(lk_head_query *q, size_t first, size_t end)
{
    for (size_t group = first; group < end && !q->report.mismatch; group++)
        if (lk_weights_checksum(&q->head->weights, group) != q->head->checksums[group])
            note_mismatch(q);
}

/* Compares every token, already scored, with a bound so wide that only a wrong scorer exceeds
 * it. */
static void audit_scorer(lk_head_query *q)
{
    const size_t vocab = q->lazy.count;
    lk_query_allow(q, q->head->header.risk > 0 ? AUDIT_RISK : 0, vocab);
    lk_query_screen(&q, 1, &q->options.threads);
    if (!q->bounded)
        return;
    lk_query_tighten(q, lk_query_list(q, 0, vocab), vocab);
    for (size_t id = 0; id < vocab; id++)
        if (!(q->products[id] <= q->prepared.bounds[id]))
            note_mismatch(q);
    q->scorer_proven = true;
}

static bool check_scorer(lk_head_query *q, size_t first_group, size_t end_group)
{
    const size_t first = first_group * LK_CHECKED_ROWS;
    const size_t n = lk_least(end_group * LK_CHECKED_ROWS, q->lazy.count) - first;
    lk_query_tighten(q, lk_query_list(q, first, n), n);
    return lk_query_score(q, lk_query_list(q, first, n), n) == LK_OK;
}

static bool check_in_turn(lk_head_query *q)
{
    const size_t groups = groups_of(q);
    if (q->next_check == SIZE_MAX) { /* or short-lived queries would all check the same tokens */
        uint64_t start = 0;
        for (size_t j = 0; j < q->head->header.width; j++)
            start = lk_mix(start + lk_bits(q->state[j]));
        q->next_check = (size_t)(start % groups);
    }
    const size_t first = q->next_check;
    const size_t end = lk_least(first + lk_div_up(groups, STATES_A_ROUND - 1), groups);
    if (!lk_has_engine_scorer(&q->options))
        check_weights(q, first, end);
    else if (!check_scorer(q, first, end))
        return false;
    q->next_check = end % groups;
    return true;
}

bool lk_query_trusts_bounds(lk_head_query *q)
{
    if (memcmp(q->head->bytes, q->head->seal, sizeof q->head->seal) != 0) {
        note_mismatch(q); /* another index was written over a mapped one */
        return false;
    }
    if (lk_has_engine_scorer(&q->options) && !q->scorer_proven) {
        if (lk_query_score_all(q) == LK_OK)
            audit_scorer(q);
        return false; /* every logit is now computed, or the step will report why not */
    }
    q->checked = q->checked || check_in_turn(q);
    return q->checked && !q->report.breached;
}

void lk_query_explain_breach(lk_head_query *q)
{
    lk_index_header header;
    if (q->report.mismatch)
        return;
    if (lk_has_engine_scorer(&q->options))
        audit_scorer(q);
    else if (lk_index_unseal(q->head->bytes, q->head->header.layout.end, &header) != LK_OK)
        note_mismatch(q);
    else
        check_weights(q, 0, groups_of(q));
}
