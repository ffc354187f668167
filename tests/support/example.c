#include "support/example.h"

#include <math.h>
#include <stdlib.h>

#include "support/rows.h"
#include "support/runner.h"

enum { LONGEST_LIST = 32 };

/* How the tokens around the example are kept out of its way. */
typedef enum { FILL_BANNED, FILL_UNLIKELY, FILL_MASKED_BEST, FILL_MASKED_NAN, FILL_COUNT } filler;

/* The example's token i becomes token offset + i * stride. */
typedef struct {
    const example *e;
    size_t size; /* of the example */
    size_t vocab, offset, stride;
    filler fill;
    lk_dtype dtype;
} placement;

#define EXPECT_AT(p, condition, format, ...)                                           \
    EXPECT(condition, format " (V = %zu, offset %zu, stride %zu, filler %d, type %d)", \
           __VA_ARGS__, (p)->vocab, (p)->offset, (p)->stride, (int)(p)->fill, (int)(p)->dtype)

static int32_t place(const placement *p, int32_t token)
{
    if (token < 0)
        return token;
    size_t id = (size_t)token;
    return (int32_t)(id < p->size ? p->offset + id * p->stride : p->vocab + id - p->size);
}

static const int32_t *place_all(const placement *p, token_list tokens, int32_t *out)
{
    assert_in_range(tokens.count, 0, LONGEST_LIST);
    for (size_t i = 0; i < tokens.count; i++)
        out[i] = place(p, tokens.at[i]);
    return out;
}

static float logit_of(const example *e, size_t token)
{
    return e->shares.count ? logf(e->shares.at[token]) : e->logits.at[token];
}

static bool type_is_exact(const placement *p)
{
    bool exact = true;
    for (size_t token = 0; token < p->size; token++) {
        float logit = logit_of(p->e, token);
        test_row rounded = row_from(&logit, 1, p->dtype);
        exact &= rounded.values[0] == logit || isnan(logit);
        row_free(&rounded);
    }
    return exact;
}

static test_row make_row(const placement *p)
{
    static const float fillers[FILL_COUNT] = {-INFINITY, -30000, 30000, NAN};
    float *logits = allocate(p->vocab, sizeof *logits);
    for (size_t id = 0; id < p->vocab; id++)
        logits[id] = fillers[p->fill];
    for (size_t token = 0; token < p->size; token++)
        logits[place(p, (int32_t)token)] = logit_of(p->e, token);
    test_row t = row_from(logits, p->vocab, p->dtype);
    free(logits);

    token_list mask = p->e->mask;
    if (mask.count == 0 && p->fill < FILL_MASKED_BEST)
        return t;
    row_mask_fill(&t, (p->vocab + 31) / 32, 0);
    for (size_t i = 0; i < (mask.count ? mask.count : p->size); i++) {
        int32_t id = place(p, mask.count ? mask.at[i] : (int32_t)i);
        t.mask[id / 32] |= 1U << id % 32;
    }
    return t;
}

static lk_sampler *make_sampler(const placement *p)
{
    const example *e = p->e;
    lk_sampler *s;
    int32_t ids[LONGEST_LIST];
    OK(lk_sampler_create(p->vocab, 1, &s));
    if (e->preset)
        OK(lk_sampler_preset(s, e->preset));
    for (size_t i = 0; i < COUNT(e->set) && e->set[i].name; i++) {
        lk_param param;
        OK(lk_param_find(e->set[i].name, &param));
        OK(lk_sampler_set(s, param, e->set[i].value));
    }
    OK(lk_sampler_set_bias(s, place_all(p, e->biased, ids), e->bias.at, e->bias.count));
    if (e->allowed.count)
        OK(lk_sampler_set_allowed(s, place_all(p, e->allowed, ids), e->allowed.count));
    OK(lk_sampler_set_stop_tokens(s, place_all(p, e->stops, ids), e->stops.count));
    OK(lk_sampler_set_source(s, place_all(p, e->source, ids), e->source.count));
    OK(lk_sampler_set_banned_sequences(s, place_all(p, e->banned, ids), &e->banned.count,
                                       e->banned.count > 0));
    OK(lk_sampler_set_dry_breakers(s, place_all(p, e->breaker, ids), &e->breaker.count,
                                   e->breaker.count > 0));
    OK(lk_sampler_prompt(s, place_all(p, e->prompt, ids), e->prompt.count));
    OK(lk_sampler_accept_n(s, place_all(p, e->output, ids), e->output.count));
    OK(lk_sampler_rewind(s, e->rewind));
    return s;
}

static void expect_values(const placement *p, const char *what, const float *got, float_list want)
{
    for (size_t token = 0; token < want.count; token++) {
        float value = got[place(p, (int32_t)token)];
        EXPECT_AT(p, value == want.at[token] || fabsf(value - want.at[token]) <= 0.00051F,
                  "token %zu has %s %g, not %g", token, what, value, want.at[token]);
    }
}

static void expect_kept(const placement *p, const float *probs)
{
    size_t count = 0;
    for (size_t id = 0; id < p->vocab; id++)
        count += probs[id] != 0;
    EXPECT_AT(p, count == p->e->kept.count, "%zu are kept, not %zu", count, p->e->kept.count);
    for (size_t i = 0; i < count; i++)
        EXPECT_AT(p, probs[place(p, p->e->kept.at[i])] > 0, "token %d is dropped",
                  p->e->kept.at[i]);
}

static void expect_here(const placement *p)
{
    const example *e = p->e;
    test_row t = make_row(p);
    lk_sampler *s = make_sampler(p);
    float *out = allocate(p->vocab, sizeof *out);
    int32_t token = -1;

    lk_status status = lk_sample_at(s, &t.row, NULL, e->u, &token);
    EXPECT_AT(p, status == e->status, "got \"%s\"", lk_status_string(status));
    if (e->drawn.count)
        EXPECT_AT(p, token == place(p, e->drawn.at[0]), "drew id %d", token);
    EXPECT_STATUS(lk_edited(s, &t.row, NULL, out), e->status);
    expect_values(p, "logit", out, e->edited);
    EXPECT_STATUS(lk_distribution(s, &t.row, NULL, out), e->status);
    expect_values(p, "probability", out, e->probs);
    if (e->kept.count)
        expect_kept(p, out);
    size_t count = 0;
    EXPECT_STATUS(lk_survivors(s, &t.row, NULL, NULL, NULL, 0, &count), e->status);
    EXPECT_AT(p, !e->survivors || count == e->survivors, "%zu survive", count);
    EXPECT_STATUS(lk_sample(s, &t.row, NULL, &token), e->status);
    EXPECT_AT(p, status == LK_OK ? out[token] > 0 : token == -1, "lk_sample gave id %d", token);

    free(out);
    lk_sampler_destroy(s);
    row_free(&t);
}

/* Unlikely tokens have no weight, but they are survivors: they count for these. */
static bool counts_survivors(const example *e)
{
    bool counts = e->status == LK_ERR_EMPTY;
    for (size_t i = 0; i < COUNT(e->set) && e->set[i].name; i++) {
        lk_param param;
        OK(lk_param_find(e->set[i].name, &param));
        counts |= param == LK_TOP_N_SIGMA || param == LK_DYNATEMP_RANGE || param == LK_MIN_KEEP ||
                  param == LK_BANS_YIELD;
    }
    return counts;
}

/* Each call takes the next filler and type, so that all pairs come up. */
static void expect_placed(const example *e, size_t turn, placement p)
{
    p.e = e;
    p.fill = (filler)(turn % FILL_COUNT);
    if (p.fill == FILL_UNLIKELY && counts_survivors(e))
        p.fill = FILL_BANNED;
    p.dtype = (lk_dtype)(turn % 3);
    if (!type_is_exact(&p))
        p.dtype = LK_F32;
    expect_here(&p);
}

void expect_everywhere(const example *e)
{
    size_t size = e->logits.count + e->shares.count;
    size_t turn = 0;
    for (size_t offset = 0; offset <= 64; offset++) {
        expect_placed(e, turn++, (placement){NULL, size, offset + size, offset, 1, 0, 0});
        expect_placed(e, turn++, (placement){NULL, size, 160, offset, 1, 0, 0});
        turn += offset % 5;
    }
    /* Past 2,048 tokens the library works on the row in place, a chunk at a time. */
    for (size_t round = 0; round < scaled(36); round++) {
        rng r = seeded_round(round);
        size_t vocab = round == 13 ? 50257 : rng_between(&r, 2049, 4200);
        size_t stride = rng_one_in(&r, 2) ? 1 : rng_between(&r, 1, vocab / size);
        size_t last_offset = vocab - 1 - (size - 1) * stride;
        const size_t offsets[] = {last_offset, 0, 1023, 2047, rng_u32(&r)};
        size_t offset = offsets[round % COUNT(offsets)] % (last_offset + 1);
        expect_placed(e, round, (placement){NULL, size, vocab, offset, stride, 0, 0});
    }
}
