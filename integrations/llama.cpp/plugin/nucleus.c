#include "nucleus.h"

#include <math.h>

enum { BLOCK = 256 };

/* llama.cpp orders equal logits in its own way, so a tie is left to it. But a wide nucleus nearly
 * always has some among its least likely tokens, and those go in order of id. */
#define LIGHTEST_TIE 1e-4F

/* The sum that llama.cpp divides by, bit for bit: in float32, and in the row's order. It can be off
 * by more than the weight of a token at the nucleus's edge, so an exact sum would give other text.
 * A term below 2^-25 of the sum so far leaves that as it is, and so needs no exp. */
static float total_as_in_llama(const float *logits, size_t n, float best)
{
    const float ln_negligible = -17.5F;
    float total = 0, gaps[BLOCK] = {0};
    for (size_t start = 0; start < n; start += BLOCK) {
        /* Which terms count cannot be predicted, so they are gathered without a branch. */
        const float least = total > 0 ? logf(total) + ln_negligible : -INFINITY;
        size_t count = 0;
        for (size_t i = start; i < n && i < start + BLOCK; i++) {
            gaps[count] = logits[i] - best;
            count += gaps[count] >= least;
        }
        for (size_t i = 0; i < count; i++)
            total += expf(gaps[i]);
    }
    return total;
}

bool lkp_nucleus(lkp_scratch *scratch, float p, llama_candidates *list)
{
    if (list->sorted || list->size != scratch->vocab)
        return false;
    for (size_t i = 0; i < list->size; i++)
        scratch->row[i] = list->data[i].logit;

    /* Our own nucleus for a slightly greater p is enough, but for rounding that the end shows. */
    const lk_row row = {.logits = scratch->row, .count = list->size};
    size_t n = 0;
    if (lk_top_p(&row, scratch->workspace, p + 0x1p-12, 1, scratch->ids, 0, &n) != LK_OK ||
        lk_top_k(&row, scratch->workspace, n, true, scratch->ids, scratch->logits, &n) != LK_OK ||
        !(fabsf(scratch->logits[0]) < LKP_GREATEST_LOGIT))
        return false;

    const float best = scratch->logits[0],
                total = total_as_in_llama(scratch->row, list->size, best);
    float *probabilities = scratch->row, sum = 0;
    size_t kept = 0;
    for (; kept < n && sum < p; kept++)
        sum += probabilities[kept] = expf(scratch->logits[kept] - best) / total;
    if (sum < p)
        return false;
    for (size_t i = 0; i < kept && i + 1 < n && probabilities[i] > LIGHTEST_TIE; i++)
        if (scratch->logits[i] == scratch->logits[i + 1])
            return false;
    for (size_t i = 0; i < kept; i++) /* first, as a sampler of the program's may have reordered */
        scratch->ids[i] = list->data[scratch->ids[i]].id;
    for (size_t i = 0; i < kept; i++)
        list->data[i] = (llama_candidate){scratch->ids[i], scratch->logits[i], probabilities[i]};
    list->size = kept;
    list->sorted = true;
    return true;
}
