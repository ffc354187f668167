/* Beam search's bookkeeping: the live beams, the finished hypotheses and when to stop. */
#include "base/assert.h"
#include "base/doubles.h"
#include "base/sized.h"
#include "base/sizes.h"
#include "methods/beam_step.h"
#include "sampler/sampler.h"

#include <stdlib.h>

typedef struct {
    int32_t *tokens; /* room for max_tokens, which moves with the hypothesis */
    size_t length;
    double logprob, score;
    bool stopped;
} hypothesis;

struct lk_beams {
    lk_beam_settings settings;
    size_t start;  /* the length of the history that the search began from */
    size_t length; /* tokens added since, to every live beam */
    size_t live, finished;

    /* `width` of each. Samplers past the live ones are spare. */
    lk_sampler **samplers, **next_samplers;
    double *logprobs;
    hypothesis *hypotheses; /* from the best */

    lk_continuations offered;
};

static bool settings_valid(const lk_sampler *s, const lk_beam_settings *settings)
{
    return s && settings->width >= 1 && settings->width <= LK_MAX_BEAMS &&
           settings->max_tokens >= 1 &&
           settings->max_tokens <= LK_MAX_HISTORY - s->history.text.length &&
           fabs(settings->length_penalty) <= 16 &&
           (unsigned)settings->early_stopping <= LK_STOP_CERTAIN;
}

static lk_status populate(lk_beams *b, const lk_sampler *s)
{
    /* Enough that `width` go on even if every beam's best tokens are all its stops. */
    size_t each = 1 + s->lists[LK_LIST_STOP_TOKENS].n;
    b->offered.items = calloc(each, b->settings.width * sizeof *b->offered.items);
    b->offered.capacity = each * b->settings.width;
    lk_status status = b->offered.items ? LK_OK : LK_ERR_MEMORY;
    for (size_t i = 0; i < b->settings.width && status == LK_OK; i++) {
        b->hypotheses[i].tokens = malloc(b->settings.max_tokens * sizeof(int32_t));
        status = b->hypotheses[i].tokens ? lk_sampler_clone(s, &b->samplers[i]) : LK_ERR_MEMORY;
        if (status == LK_OK)
            status = lk_sampler_reserve(b->samplers[i], b->start + b->settings.max_tokens);
    }
    return status;
}

lk_status lk_beams_create(const lk_sampler *s, const lk_beam_settings *settings, lk_beams **out)
{
    lk_status status = LK_SIZED_CHECK(settings, out && settings_valid(s, settings));
    if (status != LK_OK)
        return status;
    lk_beams fresh = {.settings = *settings, .start = s->history.text.length, .live = 1};
    lk_arena arena = {0};
    lk_beams *b = NULL;
    while (lk_arena_next_pass(&arena)) {
        b = lk_carve(&arena, 1, sizeof *b);
        fresh.samplers = lk_carve(&arena, settings->width, sizeof(lk_sampler *));
        fresh.next_samplers = lk_carve(&arena, settings->width, sizeof(lk_sampler *));
        fresh.logprobs = lk_carve(&arena, settings->width, sizeof *fresh.logprobs);
        fresh.hypotheses = lk_carve(&arena, settings->width, sizeof *fresh.hypotheses);
    }
    if (!b)
        return LK_ERR_MEMORY;
    *b = fresh;
    status = populate(b, s);
    if (status == LK_OK)
        *out = b;
    else
        lk_beams_destroy(b);
    return status;
}

void lk_beams_destroy(lk_beams *beams)
{
    if (!beams)
        return;
    for (size_t i = 0; i < beams->settings.width; i++) {
        lk_sampler_destroy(beams->samplers[i]);
        free(beams->hypotheses[i].tokens);
    }
    free(beams->offered.items);
    free(beams);
}

static double score_at(const lk_beams *b, double logprob, size_t length)
{
    if (length == 0)
        return 0;
    return logprob * lk_double_exp(-b->settings.length_penalty * lk_double_log((double)length));
}

static const int32_t *tokens_of(const lk_beams *b, size_t beam)
{
    return b->samplers[beam]->history.text.slots + b->start; /* a clone has no gap */
}

/* A hypothesis that is good enough takes the memory of the worst. */
static void finish(lk_beams *b, const lk_continuation *last, bool stopped)
{
    hypothesis h = {.length = b->length + 1, .logprob = last->score, .stopped = stopped};
    h.score = score_at(b, h.logprob, h.length);
    if (b->finished < b->settings.width)
        b->finished++;
    else if (h.score <= b->hypotheses[b->finished - 1].score)
        return;
    size_t place = b->finished - 1;
    h.tokens = b->hypotheses[place].tokens;
    memcpy(h.tokens, tokens_of(b, (size_t)last->beam), b->length * sizeof *h.tokens);
    h.tokens[b->length] = last->token;
    for (; place > 0 && b->hypotheses[place - 1].score < h.score; place--)
        b->hypotheses[place] = b->hypotheses[place - 1];
    b->hypotheses[place] = h;
}

/* Only the best `width` continuations may finish. Moves those that go on to the front. */
static size_t sort_out(lk_beams *b)
{
    const size_t width = b->settings.width;
    lk_continuation *items = b->offered.items;
    size_t going = 0;
    for (size_t i = 0; i < b->offered.n && going < width; i++) {
        bool stopped = lk_set_has(&b->samplers[0]->lists[LK_LIST_STOP_TOKENS], items[i].token);
        if (!stopped && b->length + 1 < b->settings.max_tokens)
            items[going++] = items[i];
        else if (i < width)
            finish(b, &items[i], stopped);
    }
    return going;
}

static bool worth_going_on(const lk_beams *b, double best_logprob)
{
    const lk_beam_settings *settings = &b->settings;
    if (b->finished < settings->width)
        return true;
    if (settings->early_stopping == LK_STOP_AT_ONCE)
        return false;
    bool longest = settings->early_stopping == LK_STOP_CERTAIN && settings->length_penalty > 0;
    return score_at(b, best_logprob, longest ? settings->max_tokens : b->length) >
           b->hypotheses[b->finished - 1].score;
}

/* A beam's first child inherits its sampler. The others copy it into those that are left over,
 * which have the room already and re-index only where the two histories differ. */
static void hand_down(lk_beams *b, const lk_continuation *children, size_t n)
{
    lk_sampler **old = b->samplers, **next_samplers = b->next_samplers;
    for (size_t i = 0; i < b->settings.width; i++) {
        next_samplers[i] = i < n ? old[children[i].beam] : NULL;
        if (i < n)
            old[children[i].beam] = NULL;
    }
    for (size_t i = 0, spare = 0; i < b->settings.width; i++) {
        if (next_samplers[i])
            continue;
        while (!old[spare])
            spare++;
        next_samplers[i] = old[spare++];
        if (i >= n)
            continue;
        size_t eldest = 0;
        while (children[eldest].beam != children[i].beam)
            eldest++;
        LK_CANNOT_FAIL(lk_sampler_copy(next_samplers[i], next_samplers[eldest]));
    }
    b->samplers = next_samplers;
    b->next_samplers = old;
}

lk_status lk_beams_advance(lk_beams *beams, const lk_row *rows, size_t n, lk_workspace *ws,
                           int32_t *parents, int32_t *tokens)
{
    if (!beams || n != beams->live || n == 0 || !parents || !tokens)
        return LK_ERR_ARGUMENT;
    lk_status status =
        lk_continue_beams(beams->samplers, rows, beams->logprobs, n, ws, &beams->offered);
    if (status != LK_OK && (status != LK_ERR_EMPTY || beams->finished == 0))
        return status;

    const lk_continuation *children = beams->offered.items;
    size_t going = sort_out(beams);
    beams->length++;
    beams->live = going && worth_going_on(beams, children[0].score) ? going : 0;
    hand_down(beams, children, beams->live);
    for (size_t i = 0; i < beams->live; i++) {
        LK_CANNOT_FAIL(lk_sampler_accept(beams->samplers[i], children[i].token));
        beams->logprobs[i] = children[i].score;
        parents[i] = children[i].beam;
        tokens[i] = children[i].token;
    }
    return LK_OK;
}

size_t lk_beams_live(const lk_beams *beams)
{
    return beams ? beams->live : 0;
}

size_t lk_beams_finished(const lk_beams *beams)
{
    return beams ? beams->finished : 0;
}

lk_status lk_beams_get_finished(const lk_beams *beams, size_t index, lk_hypothesis *out)
{
    lk_status status = LK_SIZED_CHECK(out, index < lk_beams_finished(beams));
    if (status != LK_OK)
        return status;
    const hypothesis *h = &beams->hypotheses[index];
    *out = (lk_hypothesis){out->size, h->tokens, h->length, h->logprob, h->score, h->stopped};
    return LK_OK;
}

lk_status lk_beams_get_live(const lk_beams *beams, size_t index, lk_hypothesis *out)
{
    lk_status status = LK_SIZED_CHECK(out, index < lk_beams_live(beams));
    if (status != LK_OK)
        return status;
    *out = (lk_hypothesis){.size = out->size,
                           .tokens = tokens_of(beams, index),
                           .length = beams->length,
                           .logprob = beams->logprobs[index],
                           .score = score_at(beams, beams->logprobs[index], beams->length)};
    return LK_OK;
}
