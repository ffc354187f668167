#include "shortlist.h"

#include <math.h>
#include <stdlib.h>

/* Each round asks for more tokens, in case edits have lowered the best ones. Penalties lower few of
 * them. A grammar may drop nearly all, and then the whole row is quicker than further rounds. */
static const struct {
    size_t spare_tokens; /* beyond a top-k */
    double spare_depth;  /* below min-p's cut */
} rounds[] = {{12, 0.5}, {64, 2}, {256, 4}};

#define ROUNDS (sizeof rounds / sizeof *rounds)
#define MIN_P_ROUNDING 0x1p-8 /* more than logitkit's and llama.cpp's cuts can differ by */

bool lkp_scratch_open(lkp_scratch *scratch, size_t vocab)
{
    *scratch = (lkp_scratch){.vocab = vocab,
                             .candidates = malloc(vocab * sizeof(llama_candidate)),
                             .in_place = malloc(vocab * sizeof(llama_candidate)),
                             .ids = malloc(vocab * sizeof(int32_t)),
                             .logits = malloc(vocab * sizeof(float)),
                             .row = malloc(vocab * sizeof(float)),
                             .allowed = malloc((vocab / 32 + 1) * sizeof(uint32_t))};
    for (size_t i = 0; scratch->in_place && i < vocab; i++)
        scratch->in_place[i] = (llama_candidate){(int32_t)i, 0, 0};
    return scratch->candidates && scratch->in_place && scratch->ids && scratch->logits &&
           scratch->row && scratch->allowed &&
           lk_sampler_create(vocab, 0, &scratch->selector) == LK_OK &&
           lk_workspace_create(vocab, &scratch->workspace) == LK_OK;
}

void lkp_scratch_close(lkp_scratch *scratch)
{
    lk_sampler_destroy(scratch->selector);
    lk_workspace_destroy(scratch->workspace);
    free(scratch->candidates);
    free(scratch->in_place);
    free(scratch->ids);
    free(scratch->logits);
    free(scratch->row);
    free(scratch->allowed);
}

/* ---- Asking logitkit for the best tokens --------------------------------- */

static bool ask_for(lkp_scratch *scratch, double top_k, double top_p, double min_p)
{
    return lk_sampler_set(scratch->selector, LK_TOP_K, top_k) == LK_OK &&
           lk_sampler_set(scratch->selector, LK_TOP_P, top_p) == LK_OK &&
           lk_sampler_set(scratch->selector, LK_MIN_P, min_p) == LK_OK;
}

static size_t count_of(const lkp_chain *chain, size_t round)
{
    const lkp_link *cut = &chain->links[chain->cut];
    return (cut->role == LKP_TOP_K ? (size_t)cut->value : 1) +
           (chain->has_edits ? rounds[round].spare_tokens : 1);
}

/* How far below the best logit the list must reach, before any temperature. */
static double depth_of(const lkp_chain *chain, size_t round)
{
    double depth = -chain->links[chain->cut].value;
    for (size_t i = 0; i < chain->cut; i++)
        depth *= chain->links[i].role == LKP_TEMPERATURE ? chain->links[i].value : 1;
    return depth + (chain->has_edits ? rounds[round].spare_depth : 2 * MIN_P_ROUNDING);
}

static bool ask_for_round(lkp_scratch *scratch, const lkp_chain *chain, size_t round)
{
    if (chain->links[chain->cut].role == LKP_MIN_P)
        return ask_for(scratch, 0, 1, exp(-depth_of(chain, round)));
    return ask_for(scratch, (double)count_of(chain, round), 1, 0);
}

bool lkp_shortlist_prepare(lkp_scratch *scratch, lkp_chain *chain)
{
    const lkp_role cut = chain->cut < chain->length ? chain->links[chain->cut].role : LKP_UNKNOWN;
    return (cut == LKP_TOP_K || cut == LKP_MIN_P || cut == LKP_GREEDY) &&
           lkp_chain_only_lowers(chain, scratch->candidates) && ask_for_round(scratch, chain, 0) &&
           lk_sampler_set_bias(scratch->selector, chain->bias_ids, chain->biases,
                               chain->bias_count) == LK_OK;
}

static int compare_ids(const void *a, const void *b)
{
    return ((const llama_candidate *)a)->id - ((const llama_candidate *)b)->id;
}

/* Lists what was asked for, best first, with biased logits. */
static bool list_best(lkp_scratch *scratch, const lkp_chain *chain, const lkp_logits *logits,
                      llama_candidates *list)
{
    const size_t most = scratch->vocab / 4;
    size_t n = 0;
    if (lk_survivors(scratch->selector, &logits->row, scratch->workspace, scratch->ids, NULL, most,
                     &n) != LK_OK ||
        n > most)
        return false;
    if (logits->output)
        lkp_output_logits(logits->output, scratch->ids, n, scratch->logits);

    /* llama.cpp's logit bias must get each candidate at the index of its id. In a shorter list it
     * would search for each id, and apply only the first of a token's biases. */
    for (size_t i = 0; i < n; i++)
        scratch->in_place[scratch->ids[i]].logit =
            logits->output ? scratch->logits[i]
                           : ((const float *)logits->row.logits)[scratch->ids[i]];
    if (chain->bias)
        lkp_link_apply(chain->bias,
                       &(llama_candidates){scratch->in_place, scratch->vocab, -1, false});
    for (size_t i = 0; i < n; i++) {
        scratch->candidates[i] = scratch->in_place[scratch->ids[i]];
        if (!(fabsf(scratch->candidates[i].logit) < LKP_GREATEST_LOGIT))
            return false;
    }
    *list = (llama_candidates){scratch->candidates, n, -1, true};
    return true;
}

/* llama.cpp's sort leaves equal logits in an order that depends on the whole row. Two biases of
 * one token may also round so as to swap neighbours. */
static bool has_tie(const llama_candidate *sorted, size_t n)
{
    for (size_t i = 1; i < n; i++)
        if (sorted[i].logit >= sorted[i - 1].logit)
            return true;
    return false;
}

/* ---- Top-k, then top-p or min-p ------------------------------------------ */

/* Top-p and min-p seldom keep more than a few of the top k. If logitkit runs them too, it need not
 * score the others: their bounds show that they cannot matter. Returns the links done, or 0. */
static size_t ask_for_survivors(lkp_scratch *scratch, const lkp_chain *chain)
{
    if (chain->has_edits || chain->links[chain->cut].role != LKP_TOP_K)
        return 0;
    double top_p = 1, min_p = 0;
    size_t done = 0;
    for (size_t i = chain->cut + 1; i < chain->length && min_p == 0; i++) {
        const lkp_link *link = &chain->links[i];
        if (link->role == LKP_TOP_P && done == 0)
            top_p = link->value;
        else if (link->role == LKP_MIN_P)
            min_p = exp(link->value);
        else if (link->role != LKP_OFF)
            break;
        done = link->role == LKP_OFF ? done : i + 1;
    }
    return done && ask_for(scratch, chain->links[chain->cut].value, top_p, min_p) ? done : 0;
}

/* ---- Any edits, then any cut --------------------------------------------- */

/* Runs llama.cpp's own edits and cut on the list. No token outside it has a logit above `ceiling`,
 * and as the edits only lower, none can rise. So if the cut ends above the ceiling, it has kept
 * what it would have kept of the whole row. Returns whether that is so. */
static bool run_through_cut(const lkp_chain *chain, float ceiling, llama_candidates *list)
{
    qsort(list->data, list->size, sizeof *list->data, compare_ids); /* as in the whole row */
    list->sorted = false;
    llama_candidate unlisted = {0, ceiling, 0};
    for (const lkp_link *link = chain->links; link < chain->links + chain->cut; link++) {
        if (link->role == LKP_TEMPERATURE)
            lkp_link_apply(link, &(llama_candidates){&unlisted, 1, -1, false});
        if (link->role != LKP_BIAS)
            lkp_link_apply(link, list);
    }
    const lkp_link *cut = &chain->links[chain->cut];
    const double needed = cut->role == LKP_TOP_K ? cut->value : 1;
    const float margin = cut->role == LKP_MIN_P ? (float)-cut->value : 0;
    size_t clear = 0; /* tokens that put the cut above the ceiling */
    for (size_t i = 0; i < list->size; i++) {
        if (!(list->data[i].logit < LKP_GREATEST_LOGIT))
            return false;
        clear += list->data[i].logit - margin > unlisted.logit;
    }
    if ((double)clear < needed)
        return false;
    const size_t before = list->size;
    lkp_link_apply(cut, list);
    if (cut->role != LKP_TOP_K)
        return true;
    /* The dropped candidates are still in the array, and one may tie with the last that is kept. */
    for (size_t i = list->size; i < before; i++)
        if (list->data[i].logit == list->data[list->size - 1].logit)
            return false;
    return !has_tie(list->data, list->size);
}

static float ceiling_of(const lkp_chain *chain, size_t round, const llama_candidates *list)
{
    if (chain->links[chain->cut].role == LKP_MIN_P)
        return nextafterf((float)(list->data[0].logit - depth_of(chain, round) + MIN_P_ROUNDING),
                          INFINITY);
    return list->size < count_of(chain, round) ? -INFINITY : list->data[list->size - 1].logit;
}

size_t lkp_shortlist(lkp_scratch *scratch, const lkp_chain *chain, const lkp_logits *logits,
                     llama_candidates *list)
{
    const size_t done = logits->output ? ask_for_survivors(scratch, chain) : 0;
    if (done)
        return list_best(scratch, chain, logits, list) && !has_tie(list->data, list->size) ? done
                                                                                           : 0;
    for (size_t round = 0; round < (chain->has_edits ? ROUNDS : 1); round++) {
        if (!ask_for_round(scratch, chain, round) ||
            (logits->output && !lk_head_pays(scratch->selector, 1)) ||
            !list_best(scratch, chain, logits, list))
            break;
        if (run_through_cut(chain, ceiling_of(chain, round, list), list))
            return chain->cut + 1;
    }
    return 0;
}
