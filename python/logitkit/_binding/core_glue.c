/* Calls that the Python package needs beside the library's own. declare.py includes this file in
 * the module `_core`. */
#include <logitkit/logitkit.h>
#include <logitkit/score.h>

#include "base/floats.h"
#include "base/scores.h"
#include "sampler/sampler.h"

/* The sampler itself notes that the system chose its seed, so that copies and saved bytes do. */
static lk_status reseed(lk_sampler *s, uint64_t seed, uint32_t stream, bool is_random)
{
    lk_status status = lk_sampler_seed(s, seed, stream);
    s->state.seed_is_random = is_random;
    return status;
}

static bool seed_is_random(const lk_sampler *s)
{
    return s->state.seed_is_random;
}

static lk_status score_row(lk_sampler *s, const lk_row *row, lk_workspace *ws, lk_scores *all,
                           size_t i)
{
    const lk_scores one = lk_scores_of_row(all, i);
    return lk_score(s, row, ws, &one);
}

/* A draw and its accept are one call: that is quicker, and Ctrl-C cannot come between them.
 * It returns the token, or minus the status. */
static int32_t sample(lk_sampler *s, const lk_row *row, lk_workspace *ws, bool accept)
{
    int32_t token;
    lk_status status = lk_sample(s, row, ws, &token);
    if (status == LK_OK && accept)
        status = lk_sampler_accept(s, token);
    return status == LK_OK ? token : -(int32_t)status;
}

static lk_status sample_logprobs(lk_sampler *s, const lk_row *row, lk_workspace *ws, int32_t *token,
                                 lk_logprobs *logprobs, bool accept)
{
    lk_status status = lk_sample_logprobs(s, row, ws, token, logprobs);
    return status == LK_OK && accept ? lk_sampler_accept(s, *token) : status;
}

/* A Head's weights in a form that the library does not read: float64, transposed or byte-swapped,
 * for instance. They are read as an engine's own would be, so that they need no copy. */
typedef struct {
    const char *start;
    const float *bias;               /* or NULL */
    ptrdiff_t row_step, column_step; /* in bytes */
    size_t width;
    size_t item_size;
    lk_dtype dtype; /* unless the size is a double's */
    bool swapped;
    void *transform; /* on_transform's context */
} strided_weights;

static float unusual_item(const strided_weights *w, const char *at)
{
    union {
        char bytes[sizeof(double)];
        double f64;
        float f32;
        uint16_t half;
    } item = {{0}};
    for (size_t i = 0; i < w->item_size; i++)
        item.bytes[i] = at[w->swapped ? w->item_size - 1 - i : i];
    return w->item_size == sizeof item.f64 ? (float)item.f64 : lk_logit_at(&item, w->dtype, 0);
}

static bool read_strided(void *context, size_t token, float *row)
{
    const strided_weights w = *(const strided_weights *)context;
    const char *at = w.start + (ptrdiff_t)token * w.row_step;
    for (size_t j = 0; j < w.width; j++, at += w.column_step) {
        double wide;
        if (w.swapped || w.item_size < sizeof(float))
            row[j] = unusual_item(context, at);
        else if (w.item_size == sizeof(float))
            memcpy(&row[j], at, sizeof(float));
        else
            row[j] = (float)*(double *)memcpy(&wide, at, sizeof wide);
    }
    return true;
}

/* By strips of columns, so that neighbouring tokens of a transposed matrix share cache lines. */
static bool score_strided(void *context, const float *hidden, const int32_t *ids, size_t n,
                          float *logits)
{
    enum { STRIP = 64 };
    const strided_weights *w = context;
    memset(logits, 0, n * sizeof *logits);
    for (size_t first = 0; first < w->width; first += STRIP) {
        strided_weights strip = *w;
        strip.start += (ptrdiff_t)first * w->column_step;
        strip.width = w->width - first < STRIP ? w->width - first : STRIP;
        for (size_t i = 0; i < n; i++) {
            float row[STRIP], sum = 0;
            read_strided(&strip, (size_t)ids[i], row);
            for (size_t j = 0; j < strip.width; j++)
                sum += row[j] * hidden[first + j];
            logits[i] += sum;
        }
    }
    for (size_t i = 0; w->bias && i < n; i++)
        logits[i] += w->bias[ids[i]];
    return true;
}

static bool on_transform(void *context, float *logits, size_t n); /* cffi defines it */

static bool transform_strided(void *context, float *logits, size_t n)
{
    return on_transform(((const strided_weights *)context)->transform, logits, n);
}
