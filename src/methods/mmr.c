/* Maximal marginal relevance, and contrastive search, which is its first pick. */
#include "methods/cosines.h"
#include "select/workspace.h"

/* The arrays are by place among the candidates that were not left out. */
typedef struct {
    lk_subset candidates;
    float *relevance; /* -inf once picked */
    float *measures;
    float *cosines; /* -inf while nothing is chosen */
    double alpha;
} selection;

static lk_status list_relevant(selection *s, const float *relevance, int32_t *ids)
{
    for (size_t i = 0; i < s->candidates.vectors->count; i++) {
        if (isnan(relevance[i]) || relevance[i] == INFINITY)
            return isnan(relevance[i]) ? LK_ERR_NAN : LK_ERR_ARGUMENT;
        if (relevance[i] == -INFINITY)
            continue;
        ids[s->candidates.n] = (int32_t)i;
        s->relevance[s->candidates.n] = relevance[i];
        s->cosines[s->candidates.n++] = -INFINITY;
    }
    return s->candidates.n ? LK_OK : LK_ERR_EMPTY;
}

/* Nothing later can fail. */
static lk_status open_selection(selection *s, const lk_vectors *candidates, const float *relevance,
                                const lk_vectors *chosen, lk_workspace *ws, double alpha)
{
    if (!lk_vectors_valid(candidates) || (!relevance && candidates->count) || !ws ||
        ws->vocab < candidates->count || !(alpha >= 0 && alpha <= 1) ||
        (chosen && (!lk_vectors_valid(chosen) || chosen->dimension != candidates->dimension)))
        return LK_ERR_ARGUMENT;
    lk_scratch scratch = ws->scratch;
    lk_list relevant = lk_take_list(&scratch, candidates->count);
    *s = (selection){
        .candidates = {candidates, relevant.ids, 0}, .relevance = relevant.logits, .alpha = alpha};
    s->measures = lk_take(&scratch, candidates->count);
    s->cosines = lk_take(&scratch, candidates->count);
    lk_status status = list_relevant(s, relevance, relevant.ids);
    if (status == LK_OK)
        status = lk_measure(&s->candidates, s->measures);
    if (status == LK_OK && chosen)
        status = lk_raise_cosines(&s->candidates, s->measures,
                                  &(lk_subset){chosen, NULL, chosen->count}, s->cosines);
    return status;
}

static float score_of(const selection *s, size_t place)
{
    if (s->relevance[place] == -INFINITY)
        return -INFINITY;
    double cosine = s->cosines[place] == -INFINITY ? 0 : s->cosines[place];
    return lk_to_float((1 - s->alpha) * s->relevance[place] - s->alpha * cosine);
}

static size_t best_place(const selection *s)
{
    size_t best = 0;
    float highest = -INFINITY;
    for (size_t place = 0; place < s->candidates.n; place++) {
        float score = score_of(s, place);
        if (score > highest) {
            highest = score;
            best = place;
        }
    }
    return best;
}

lk_status lk_mmr(const lk_vectors *candidates, const float *relevance, const lk_vectors *chosen,
                 lk_workspace *ws, double alpha, size_t k, int32_t *picks, float *scores,
                 size_t *count)
{
    selection s;
    lk_status status = count && (picks || k == 0)
                           ? open_selection(&s, candidates, relevance, chosen, ws, alpha)
                           : LK_ERR_ARGUMENT;
    if (status != LK_OK)
        return status;
    *count = k = lk_least(k, s.candidates.n);
    for (size_t i = 0; i < k; i++) {
        if (i > 0)
            lk_raise_cosines(&s.candidates, s.measures, &(lk_subset){candidates, picks + i - 1, 1},
                             s.cosines);
        size_t place = best_place(&s);
        picks[i] = s.candidates.ids[place];
        if (scores)
            scores[i] = score_of(&s, place);
        s.relevance[place] = -INFINITY;
    }
    return LK_OK;
}

lk_status lk_contrastive_search(const lk_vectors *candidates, const float *relevance,
                                const lk_vectors *context, lk_workspace *ws, double alpha,
                                int32_t *pick, float *scores)
{
    selection s;
    lk_status status =
        pick ? open_selection(&s, candidates, relevance, context, ws, alpha) : LK_ERR_ARGUMENT;
    if (status != LK_OK)
        return status;
    *pick = s.candidates.ids[best_place(&s)];
    for (size_t i = 0, place = 0; scores && i < candidates->count; i++) {
        bool listed = place < s.candidates.n && (size_t)s.candidates.ids[place] == i;
        scores[i] = listed ? score_of(&s, place++) : -INFINITY;
    }
    return LK_OK;
}
