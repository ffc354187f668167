/* Choosing a survivor by the key. The greatest z / T plus Gumbel noise is the winner of a race in
 * which a token's time is -ln(u) / weight. That form needs a logarithm only for the rare token
 * that may take the lead, and uses the very weights of the ordinary draw. */
#include "base/assert.h"
#include "base/doubles.h"
#include "sampler/sampler.h"
#include "select/sums.h"
#include "watermark/noise.h"

#define RECALLED ((size_t)8192) /* positions that are searched for a repeated context */
#define LEAST_WAIT 0x1p-24      /* -ln(u) is above 1 - u, and so above this */

typedef struct {
    lk_noise noise;
    uint32_t group, bits[LK_NOISE_GROUP]; /* the last that was computed */
    double time;                          /* of the leader */
    int32_t leader;
} race;

/* Among equal times the first to enter wins, which is the lowest id. */
static void enter(race *r, int32_t id, double weight)
{
    const double allowed = r->time * weight;
    if (!(allowed > LEAST_WAIT))
        return;
    if (r->group != (uint32_t)id / LK_NOISE_GROUP) {
        r->group = (uint32_t)id / LK_NOISE_GROUP;
        lk_noise_bits(&r->noise, r->group, r->bits);
    }
    const double u = lk_noise_uniform(r->bits[(uint32_t)id % LK_NOISE_GROUP]);
    if (1 - u >= allowed)
        return;
    const double time = -lk_double_log(u) / weight;
    if (time < r->time) {
        r->time = time;
        r->leader = id;
    }
}

static int32_t winner(const lk_run *run, lk_noise noise, lk_scratch scratch)
{
    race r = {.noise = noise, .group = UINT32_MAX, .time = FLT_MAX, .leader = -1};
    float *e = lk_take_chunk(&scratch, run), *buffer = lk_take_chunk(&scratch, run);
    for (size_t chunk = 0; chunk < lk_run_chunks(run); chunk++) {
        const lk_span span = lk_run_read(run, chunk, lk_run_weightless(run), buffer);
        run->kernels->weigh(span.values, span.n, &run->scale, e);
        for (size_t i = 0; i < span.n; i++)
            enter(&r, lk_span_id(&span, i), (double)(int64_t)lk_weight(e[i]));
    }
    return r.leader;
}

/* Whether the last `width` tokens also occur earlier, at `start` or after it. */
static bool is_repeated(const lk_text *text, size_t start, size_t width)
{
    const int32_t last = lk_token_at(text, text->length - 1);
    const size_t first =
        lk_greatest(start + width, text->length - lk_least(text->length, RECALLED));
    for (size_t end = first; end < text->length; end++)
        if (lk_token_at(text, end - 1) == last &&
            lk_text_matches(text, text->length, text, end, width))
            return true;
    return false;
}

/* Noise that is used twice repeats its choice, which would bias the text and feed its loops. */
static bool is_fresh(const lk_sampler *s)
{
    const lk_watermark_state *marking = &s->state.watermark;
    const lk_history *history = &s->history;
    const size_t output = history->text.length - history->prompt_length;
    if (s->state.draws > 0 || history->full_length < marking->used_until)
        return false;
    /* A short context belongs to the output's start, and not to what forgetting has left. */
    if (output < marking->width)
        return !marking->whole_history &&
               output == history->full_length - history->full_prompt_length;
    return !is_repeated(&history->text, marking->whole_history ? 0 : history->prompt_length,
                        marking->width);
}

/* The key alone would give every stream the same text. So the seed draws after 0, 1, 3, 6, 10...
 * tokens of output: often at first, so that the texts diverge early; without end, in case the text
 * so far left no choice; and ever more seldom, as each such token is lost to the detector. */
static bool is_left_to_the_stream(const lk_sampler *s)
{
    const uint64_t output = lk_output_length(s), gap = (uint64_t)sqrt(2 * (double)output);
    return s->state.watermark.diverges && output == gap * (gap + 1) / 2;
}

static int32_t choose(const lk_sampler *s, const lk_run *run, lk_scratch scratch)
{
    if (run->list.n == 1 || is_left_to_the_stream(s) || !is_fresh(s))
        return -1;
    const lk_watermark_state *marking = &s->state.watermark;
    const size_t length = s->history.text.length;
    const size_t n = lk_least(marking->width, length - s->history.prompt_length);
    int32_t context[LK_MAX_WATERMARK_CONTEXT];
    LK_CANNOT_FAIL(lk_sampler_history(s, length - n, n, context));
    return winner(run, lk_noise_of(marking->key, marking->width, context + n, n), scratch);
}

lk_status lk_sampler_set_watermark(lk_sampler *s, const lk_watermark *watermark)
{
    lk_status status = !s ? LK_ERR_ARGUMENT : watermark ? lk_watermark_check(watermark) : LK_OK;
    if (status != LK_OK)
        return status;
    lk_watermark_state marking = {.used_until = s->state.watermark.used_until,
                                  .diverges = s->state.stream != 0};
    if (watermark) {
        marking.choose = choose;
        marking.key = watermark->key;
        marking.width = lk_context_width(watermark);
        marking.whole_history = watermark->whole_history;
    }
    s->state.watermark = marking;
    return LK_OK;
}
