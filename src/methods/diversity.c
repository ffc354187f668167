/* The penalty on tokens that resemble recent output: as a sampler's stage, through the same hook as
 * a caller's own, and as a kernel. */
#include "base/assert.h"
#include "base/sized.h"
#include "kernels/open.h"
#include "methods/cosines.h"
#include "select/ranking.h"

#define AT_ONCE ((size_t)512) /* tokens, on the stack */

static bool diversity_valid(const lk_diversity *diversity, size_t vocab)
{
    return lk_vectors_valid(&diversity->embeddings) && diversity->embeddings.count >= vocab &&
           diversity->strength >= 0 && diversity->strength <= 1e6 && diversity->candidates > 0 &&
           diversity->window > 0;
}

/* The window's tokens, each once. */
typedef struct {
    int32_t *ids;
    size_t n;
    uint32_t *seen; /* a bitmap */
} recent;

/* `memory` has 8 bytes for each token of the vocabulary. */
static recent none_recent(void *memory, size_t vocab)
{
    recent r = {.ids = memory, .seen = (uint32_t *)memory + vocab};
    memset(r.seen, 0, lk_words(vocab) * sizeof *r.seen);
    return r;
}

static void add_recent(recent *r, const int32_t *tokens, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        if (!lk_bit(r->seen, (size_t)tokens[i]))
            r->ids[r->n++] = tokens[i];
        lk_set_bit(r->seen, (size_t)tokens[i]);
    }
}

static lk_status penalize(const lk_diversity *diversity, const recent *r, const int32_t *ids,
                          float *logits, size_t n)
{
    const lk_subset those = {&diversity->embeddings, r->ids, r->n};
    lk_status status = LK_OK;
    if (r->n == 0 || diversity->strength == 0)
        return status;
    for (size_t start = 0; start < n && status == LK_OK; start += AT_ONCE) {
        const lk_subset these = {&diversity->embeddings, ids + start, lk_least(AT_ONCE, n - start)};
        float measures[AT_ONCE], cosines[AT_ONCE];
        memset(cosines, 0, these.n * sizeof *cosines);
        status = lk_measure(&these, measures);
        if (status == LK_OK)
            status = lk_raise_cosines(&these, measures, &those, cosines);
        for (size_t i = 0; i < these.n; i++)
            logits[start + i] =
                lk_saturate(logits[start + i] - (float)diversity->strength * cosines[i]);
    }
    return status;
}

static lk_status diversify_survivors(void *context, lk_survivor_list *survivors)
{
    const lk_diversity *diversity = context;
    const lk_sampler *s = survivors->sampler;
    if (survivors->forced)
        return LK_OK;
    const size_t end = lk_sampler_length(s), output = end - lk_sampler_prompt_length(s);
    recent r = none_recent(survivors->scratch, lk_sampler_vocab(s));
    for (size_t start = end - lk_least(output, diversity->window); start < end; start += AT_ONCE) {
        int32_t tokens[AT_ONCE];
        size_t n = lk_least(AT_ONCE, end - start);
        LK_CANNOT_FAIL(lk_sampler_history(s, start, n, tokens));
        add_recent(&r, tokens, n);
    }
    return penalize(diversity, &r, survivors->ids, survivors->logits, survivors->n);
}

lk_status lk_sampler_set_diversity(lk_sampler *s, const lk_diversity *diversity)
{
    lk_custom_stage stage = {.size = sizeof stage, .name = "diversity"};
    if (diversity) {
        lk_status status =
            LK_SIZED_CHECK(diversity, diversity_valid(diversity, lk_sampler_vocab(s)));
        if (status != LK_OK)
            return status;
        stage.run = diversify_survivors;
        stage.context = (void *)diversity; /* only copied */
        stage.context_size = sizeof *diversity;
        stage.top_k = diversity->candidates;
    }
    return lk_sampler_set_stage(s, &stage);
}

lk_status lk_diversify(const lk_row *row, lk_workspace *ws, const lk_diversity *diversity,
                       const int32_t *output, size_t n, float *out)
{
    lk_view view;
    lk_run run;
    lk_status status = LK_SIZED_CHECK(
        diversity, row && (out || row->count == 0) && diversity_valid(diversity, row->count) &&
                       n <= LK_MAX_HISTORY && lk_ids_valid(output, n, row->count));
    if (status == LK_OK)
        status = lk_open_run(&run, &view, row, ws, true);
    if (status != LK_OK)
        return status;
    lk_scratch scratch = ws->scratch;
    lk_list list = lk_run_top(&run, diversity->candidates, &scratch);
    if (run.forced) {
        run.kernels->fill(INFINITY, list.n, list.logits);
    } else {
        recent r = none_recent(lk_take(&scratch, 2 * row->count), row->count);
        size_t window = lk_least(n, diversity->window);
        add_recent(&r, window ? output + n - window : NULL, window);
        status = penalize(diversity, &r, list.ids, list.logits, list.n);
    }
    if (status == LK_OK)
        lk_list_write(run.kernels, &list, row->count, -INFINITY, out);
    return status;
}
