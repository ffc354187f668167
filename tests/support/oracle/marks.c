#include "support/oracle/marks.h"

#include <logitkit/save.h>
#include <logitkit/watermark.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/oracle/choices.h"
#include "support/oracle/control.h"
#include "support/runner.h"

enum { VOCAB = 9, WIDEST = 6, LONGEST = 200 };

typedef struct {
    rng *r;
    twin *t;
    palette tokens;
    mark_tally *count;
    lk_watermark mark;
    size_t spent; /* a backtrack took back the positions before this */
} player;

static size_t position(const model *m)
{
    return m->forgotten + m->length;
}

/* The table of places where the seed draws, in docs/guides/decoding.md. */
static bool key_draws(const player *p)
{
    const model *m = &p->t->m;
    const size_t width = p->mark.context_width, output = m->length - m->prompt_length;
    if (m->draws > 0 || position(m) < p->spent)
        return false;
    for (size_t after = 0, gap = 1; m->stream != 0 && after <= m->output; after += gap++)
        if (after == m->output)
            return false;
    if (output < width)
        return !p->mark.whole_history && output == m->output;
    for (size_t at = p->mark.whole_history ? 0 : m->prompt_length; at + width < m->length; at++)
        if (memcmp(m->history + at, m->history + m->length - width, width * sizeof(int32_t)) == 0)
            return false;
    return true;
}

static double score_of(const player *p, const int32_t *tokens, size_t n)
{
    lk_watermark_evidence evidence = {.size = sizeof evidence};
    OK(lk_detect_watermark(&p->mark, tokens, n, &evidence));
    return evidence.score;
}

/* The noise is read from the detector, whose last token adds -ln(1 - u). */
static double noise_of(const player *p, int32_t token)
{
    const model *m = &p->t->m;
    const size_t output = m->length - m->prompt_length;
    const size_t n = output < p->mark.context_width ? output : p->mark.context_width;
    int32_t text[WIDEST + 1];
    memcpy(text, m->history + m->length - n, n * sizeof *text);
    text[n] = token;
    return -log(-log(-expm1(score_of(p, text, n) - score_of(p, text, n + 1))));
}

static void take_step(player *p)
{
    test_row row = row_shaped(p->r, SHAPE_FLAT, VOCAB, LK_F32);
    float probs[VOCAB];
    int32_t token, seeded;
    lk_sampler *plain;
    OK(lk_sampler_clone(p->t->sampler, &plain));
    OK(lk_sampler_set_watermark(plain, NULL));
    OK(lk_distribution(plain, &row.row, NULL, probs));
    OK(lk_sample(plain, &row.row, NULL, &seeded));
    OK(lk_sample(p->t->sampler, &row.row, NULL, &token));
    if (key_draws(p)) {
        const double drawn = log((double)probs[token]) + noise_of(p, token);
        for (int32_t id = 0; id < VOCAB; id++)
            EXPECT(log((double)probs[id]) + noise_of(p, id) <= drawn + 1e-5, "%d beats %d", id,
                   token);
        p->count->keyed++;
    } else {
        assert_int_equal(token, seeded);
        p->count->seeded++;
    }
    p->t->m.draws++;
    if (!rng_one_in(p->r, 6))
        twin_accept(p->t, &token, 1);
    lk_sampler_destroy(plain);
    row_free(&row);
}

static void set_mark(player *p)
{
    p->mark.key = rng_u64(p->r);
    p->mark.context_width = rng_between(p->r, 1, WIDEST);
    p->mark.whole_history = rng_one_in(p->r, 3);
    OK(lk_sampler_set_watermark(p->t->sampler, &p->mark));
}

static void set_stages(player *p)
{
    twin_set(p->t, LK_TOP_K, (double)rng_below(p->r, VOCAB));
    twin_set(p->t, LK_TEMPERATURE, (double)rng_below(p->r, 8) / 4);
    twin_set(p->t, LK_PRESENCE_PENALTY, (double)rng_below(p->r, 2));
}

static void reseed(player *p)
{
    twin_seed(p->t, rng_below(p->r, 1000), rng_one_in(p->r, 2) ? 0 : 7);
    p->spent = 0;
}

static void add_text(player *p)
{
    int32_t text[8];
    const size_t n = rng_between(p->r, 1, COUNT(text));
    choose_text(p->r, &p->tokens, &p->t->m, text, n);
    (rng_one_in(p->r, 4) ? twin_prompt : twin_accept)(p->t, text, n);
}

static void take_back(player *p)
{
    const model *m = &p->t->m;
    const size_t n = rng_below(p->r, 1 + (m->length < 4 ? m->length : 4));
    const size_t drawn_until = position(m) + (m->draws > 0);
    if (rng_one_in(p->r, 2)) {
        twin_rewind(p->t, n);
        return;
    }
    p->spent = p->spent > drawn_until ? p->spent : drawn_until;
    twin_backtrack(p->t, n);
}

static void forget(player *p)
{
    const size_t keep = rng_below(p->r, p->t->m.length + 1);
    twin_forget(p->t, keep, rng_below(p->r, p->t->m.length - keep + 1));
}

static void go_on_from_bytes(player *p)
{
    size_t size;
    uint8_t *bytes = saved_bytes(p->t->sampler, &size);
    lk_sampler_destroy(p->t->sampler);
    OK(lk_sampler_create(VOCAB, 99, &p->t->sampler));
    OK(lk_sampler_set_watermark(p->t->sampler, &p->mark));
    OK(lk_sampler_restore(p->t->sampler, bytes, size));
    free(bytes);
}

void play_marks(rng *r, size_t calls, mark_tally *count)
{
    static void (*const moves[])(player *) = {
        take_step, take_step,  take_step, take_step, take_step, take_step,        take_step,
        set_mark,  set_stages, add_text,  take_back, forget,    go_on_from_bytes, reseed,
    };
    player p = {r, .tokens = choose_palette(r, VOCAB, NULL), .count = count};
    p.t = twin_create(VOCAB, rng_u32(r));
    p.mark.size = sizeof p.mark;
    set_mark(&p);
    for (; calls > 0 && p.t->m.length < LONGEST && (!r->bytes || r->bytes_left > 0); calls--)
        RNG_PICK(r, moves)(&p);
    twin_destroy(p.t);
}
