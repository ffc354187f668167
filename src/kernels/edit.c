/* The public kernels that ban and penalise. */
#include "kernels/open.h"

lk_status lk_apply_bitmask(const lk_row *row, float *out)
{
    lk_view view;
    lk_status status = lk_open_map(&view, row, out, true);
    if (status == LK_OK)
        lk_view_write(&view, NULL, NULL, -INFINITY, out);
    return status;
}

static bool penalties_valid(const lk_penalties *penalties)
{
    return penalties && penalties->repetition >= FLT_MIN && isfinite(penalties->repetition) &&
           isfinite(penalties->frequency) && isfinite(penalties->presence);
}

typedef struct {
    const lk_kernels *kernels;
    const uint32_t *counts;
    const lk_penalties *penalties;
} penalty_job;

static void map_penalties(const void *context, const float *logits, size_t start, size_t n,
                          float *out)
{
    const penalty_job *job = context;
    const uint32_t *counts = job->counts + start;
    size_t whole = n - n % LK_SLACK;
    job->kernels->penalize(logits, counts, counts, whole, job->penalties, out);
    if (whole < n) {
        /* The caller's counts have no slack. */
        uint32_t tail[LK_SLACK] = {0};
        memcpy(tail, counts + whole, (n - whole) * sizeof *tail);
        job->kernels->penalize(logits + whole, tail, tail, n - whole, job->penalties, out + whole);
    }
}

lk_status lk_penalize_dense(const lk_row *row, const uint32_t *counts,
                            const lk_penalties *penalties, float *out)
{
    lk_view view;
    lk_status status = lk_open_map(
        &view, row, out, penalties_valid(penalties) && row && (counts || row->count == 0));
    if (status == LK_OK)
        lk_view_write(&view, map_penalties, &(penalty_job){view.kernels, counts, penalties},
                      -INFINITY, out);
    return status;
}

/* A batch is gathered, penalised in vectors and scattered. A logit that has changed since it was
 * gathered belongs to an id listed twice, and is penalised again on its own. */
static void penalize_listed(const penalty_job *job, const int32_t *ids, size_t n, float *logits)
{
    enum { BATCH = 256 };
    float before[BATCH], after[BATCH];
    for (size_t start = 0; start < n; start += BATCH) {
        size_t some = lk_least(BATCH, n - start);
        for (size_t i = 0; i < some; i++)
            before[i] = logits[ids[start + i]];
        map_penalties(job, before, start, some, after);
        for (size_t i = 0; i < some; i++) {
            float *logit = &logits[ids[start + i]];
            if (lk_bits(*logit) != lk_bits(before[i])) {
                float again[LK_SLACK] = {*logit};
                map_penalties(job, again, start + i, 1, again);
                after[i] = again[0];
            }
            *logit = after[i];
        }
    }
}

lk_status lk_penalize(const lk_row *row, const int32_t *ids, const uint32_t *counts, size_t n,
                      const lk_penalties *penalties, float *out)
{
    lk_view view;
    bool valid = penalties_valid(penalties) && row && (counts || n == 0) && n <= LK_MAX_HISTORY &&
                 lk_ids_valid(ids, n, row->count);
    lk_status status = lk_open_map(&view, row, out, valid);
    if (status != LK_OK)
        return status;
    if (out != row->logits || row->dtype != LK_F32 || row->allowed)
        lk_view_write(&view, NULL, NULL, -INFINITY, out);
    penalize_listed(&(penalty_job){view.kernels, counts, penalties}, ids, n, out);
    return LK_OK;
}
