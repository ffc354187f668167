#include "support/oracle/choices.h"

#include <float.h>
#include <math.h>

#include "support/floats.h"
#include "support/runner.h"

palette choose_palette(rng *r, size_t vocab, const test_row *row)
{
    palette p = {.vocab = vocab};
    p.count = rng_between(r, 1, COUNT(p.ids));
    for (size_t i = 0; i < p.count; i++) {
        size_t start = rng_below(r, vocab);
        size_t best = rng_one_in(r, 6) ? vocab - 1 : start;
        size_t searched = row && rng_one_in(r, 2) ? vocab / (i + 1) : 0;
        for (size_t step = 0; step < searched; step++)
            if (row->values[(start + step) % vocab] > row->values[best])
                best = (start + step) % vocab;
        p.ids[i] = (int32_t)best;
    }
    return p;
}

static int32_t choose_placeholder(rng *r, size_t vocab)
{
    const int32_t ids[] = {-1, -1, (int32_t)vocab, INT32_MAX, INT32_MIN};
    return RNG_PICK(r, ids);
}

int32_t choose_token(rng *r, const palette *p)
{
    if (p->wild && rng_one_in(r, 60))
        return rng_one_in(r, 2) ? (int32_t)rng_u32(r) : choose_placeholder(r, p->vocab);
    return rng_one_in(r, 10) ? (int32_t)rng_below(r, p->vocab) : p->ids[rng_below(r, p->count)];
}

void choose_text(rng *r, const palette *p, const model *m, int32_t *tokens, size_t n)
{
    size_t at = 0;
    while (at < n) {
        size_t known = m->length + at;
        size_t copies = known > 0 && rng_one_in(r, 3) ? rng_between(r, 1, 24) : 0;
        size_t from = copies ? rng_below(r, known) : 0;
        if (copies == 0)
            tokens[at++] = choose_token(r, p);
        for (; copies > 0 && at < n; copies--, from++) {
            int32_t token = from < m->length ? m->history[from] : tokens[from - m->length];
            tokens[at++] = model_has_id(m, token) ? token : p->ids[0];
        }
    }
}

static double choose_usual(rng *r, lk_param param, size_t vocab)
{
    static const double nuclei[] = {0.9, 0.95, 0.99, 0.8, 0.5};
    double unit = (double)rng_between(r, 1, 65535) / 65536;
    switch (param) {
    case LK_TEMPERATURE:
        return 0.25 + 2 * unit * unit;
    case LK_TOP_K:
        return (double)rng_between(r, 1, rng_one_in(r, 2) ? 100 : vocab);
    case LK_TOP_P:
    case LK_TYPICAL_P:
        return rng_one_in(r, 2) ? RNG_PICK(r, nuclei) : unit;
    case LK_MIN_P:
    case LK_XTC_THRESHOLD:
    case LK_EPSILON_CUTOFF:
    case LK_ETA_CUTOFF:
        return unit / (double)((size_t)1 << rng_below(r, 19));
    case LK_MIN_KEEP:
        return (double)rng_below(r, rng_one_in(r, 3) ? vocab + 2 : 12);
    case LK_REPETITION_PENALTY:
        return 0.75 + unit;
    case LK_FREQUENCY_PENALTY:
    case LK_PRESENCE_PENALTY:
        return 2 * unit - 0.5;
    case LK_PENALTY_WINDOW:
    case LK_DRY_WINDOW:
    case LK_PROMPT_IGNORE_LENGTH:
    case LK_MIN_TOKENS:
        return (double)rng_below(r, rng_one_in(r, 2) ? 12 : 100);
    case LK_NO_REPEAT_NGRAM_SIZE:
    case LK_SOURCE_NGRAM_SIZE:
    case LK_DRY_ALLOWED_LENGTH:
        return (double)rng_between(r, 1, rng_one_in(r, 4) ? 20 : 4);
    case LK_DRY_BASE:
        return 1 + unit;
    case LK_TOP_N_SIGMA:
        return 7 * unit;
    case LK_XTC_PROBABILITY:
        return rng_one_in(r, 3) ? unit : 1;
    case LK_MIROSTAT:
        return (double)rng_between(r, 1, 2);
    case LK_MIROSTAT_TAU:
        return 10 * unit;
    default:
        return param_specs[param].whole ? (double)rng_below(r, 2) : 2 * unit;
    }
}

static double choose_extreme(rng *r, lk_param param, size_t vocab)
{
    const double wholes[] = {-1, 0, 1, 2, (double)vocab - 1, (double)vocab, INT32_MAX, 0x1p32};
    static const double reals[] = {0, 1e-300, 1e-39, 1e-8,    1e-3,    1 - 1e-3,
                                   1, 50,     1e6,   FLT_MAX, -FLT_MAX};
    const param_spec *spec = &param_specs[param];
    double value = spec->whole ? RNG_PICK(r, wholes) : RNG_PICK(r, reals);
    return value < spec->least || value > spec->greatest ? spec->initial : value;
}

double choose_value(rng *r, lk_param param, size_t vocab)
{
    return rng_one_in(r, 8) ? choose_extreme(r, param, vocab) : choose_usual(r, param, vocab);
}

void choose_param(rng *r, twin *t, lk_param param)
{
    twin_set(t, param, choose_value(r, param, t->m.vocab));
}

void choose_order(rng *r, twin *t)
{
    lk_stage stages[STAGE_COUNT] = {LK_STAGE_TEMPERATURE};
    for (size_t i = 1; i < STAGE_COUNT; i++) {
        size_t other = rng_below(r, i + 1);
        stages[i] = stages[other];
        stages[other] = (lk_stage)i;
    }
    twin_set_order(t, stages, rng_between(r, 0, STAGE_COUNT));
}

static void choose_bias(rng *r, twin *t, const palette *p, const int32_t *ids, size_t n)
{
    static const float extremes[] = {-INFINITY, -INFINITY, -INFINITY, 100,     -100,
                                     0,         FLT_MAX,   -FLT_MAX,  INFINITY};
    float bias[MODEL_LIST];
    size_t odds = rng_one_in(r, 4) ? 4 : 0x10000;
    for (size_t i = 0; i < n; i++) {
        bias[i] = (float)rng_below(r, 256) / 10 - 10;
        if (rng_one_in(r, odds))
            bias[i] = p->wild ? float_from_bits(rng_u32(r)) : RNG_PICK(r, extremes);
        else if (rng_one_in(r, 10))
            bias[i] = -INFINITY;
    }
    twin_set_bias(t, ids, bias, n);
}

static sequence_list choose_sequences(rng *r, const palette *p)
{
    sequence_list list = {.count = rng_below(r, 6)};
    size_t at = 0;
    for (size_t i = 0; i < list.count; i++) {
        list.lengths[i] = p->wild && rng_one_in(r, 40) ? 0 : rng_between(r, 1, 4);
        for (size_t n = 0; n < list.lengths[i]; n++)
            list.tokens[at++] = choose_token(r, p);
    }
    return list;
}

/* A few tokens of the palette, and at times thousands of others. */
static size_t choose_ids(rng *r, const palette *p, int32_t *ids)
{
    size_t few = rng_below(r, 8);
    size_t n = rng_one_in(r, 4) ? few + rng_below(r, MODEL_LIST - 8) % p->vocab : few;
    rng bulk = rng_fork(r);
    for (size_t i = 0; i < n; i++)
        ids[i] = i < few ? choose_token(r, p) : (int32_t)rng_below(&bulk, p->vocab);
    return n;
}

static void add_placeholders(rng *r, size_t vocab, int32_t *tokens, size_t n)
{
    for (size_t left = n > 0 && rng_one_in(r, 3) ? 1 + n / 10 : 0; left > 0; left--) {
        size_t at = rng_below(r, n);
        tokens[at] = choose_placeholder(r, vocab);
    }
}

void choose_list(rng *r, twin *t, const palette *p)
{
    int32_t ids[MODEL_LIST];
    size_t kind = rng_below(r, 11);
    if (kind < 3) {
        choose_bias(r, t, p, ids, choose_ids(r, p, ids));
    } else if (kind < 4) {
        size_t n = choose_ids(r, p, ids);
        twin_set_allowed(t, n ? ids : NULL, n);
    } else if (kind < 5) {
        twin_set_stop_tokens(t, ids, choose_ids(r, p, ids));
    } else if (kind < 7) {
        size_t n = rng_below(r, 100);
        choose_text(r, p, &t->m, ids, n);
        add_placeholders(r, p->vocab, ids, n);
        twin_set_source(t, ids, n);
    } else {
        sequence_list list = choose_sequences(r, p);
        (kind < 9 ? twin_set_banned_sequences : twin_set_dry_breakers)(t, &list);
    }
}

void choose_prompt(rng *r, twin *t, const palette *p, size_t n)
{
    int32_t tokens[MODEL_HISTORY];
    choose_text(r, p, &t->m, tokens, n);
    add_placeholders(r, p->vocab, tokens, n);
    twin_prompt(t, tokens, n);
}

void choose_stages(rng *r, twin *t)
{
    static const struct {
        lk_param param;
        size_t odds;
    } switches[] = {
        {LK_TEMPERATURE, 2},     {LK_TOP_K, 4},
        {LK_TOP_P, 2},           {LK_TOP_P_JOINT, 2},
        {LK_MIN_P, 5},           {LK_MIN_KEEP, 4},
        {LK_TYPICAL_P, 5},       {LK_TOP_N_SIGMA, 6},
        {LK_EPSILON_CUTOFF, 7},  {LK_ETA_CUTOFF, 7},
        {LK_XTC_PROBABILITY, 5}, {LK_XTC_THRESHOLD, 1},
        {LK_DYNATEMP_RANGE, 7},  {LK_DYNATEMP_EXPONENT, 2},
        {LK_MIROSTAT, 10},       {LK_MIROSTAT_TAU, 1},
        {LK_SKIP_NAN, 1},
    };
    for (size_t i = 0; i < COUNT(switches); i++)
        if (rng_one_in(r, switches[i].odds))
            choose_param(r, t, switches[i].param);
    if (rng_one_in(r, 2))
        choose_order(r, t);
}

void choose_edits(rng *r, twin *t, const palette *p)
{
    /* These parameters lie together in the enum. */
    for (int param = LK_REPETITION_PENALTY; param <= LK_DRY_WINDOW; param++)
        if (rng_one_in(r, 3))
            choose_param(r, t, (lk_param)param);
    for (size_t lists = rng_below(r, 6); lists > 0; lists--)
        choose_list(r, t, p);

    int32_t tokens[MODEL_LIST];
    if (rng_one_in(r, 5))
        twin_prompt(t, tokens, choose_ids(r, p, tokens) / 2);
    choose_prompt(r, t, p, rng_below(r, 60));
    size_t n = rng_below(r, 80);
    choose_text(r, p, &t->m, tokens, n);
    twin_accept(t, tokens, n);
}

void avoid_subnormal_edits(twin *t)
{
    static const lk_param edits[] = {LK_REPETITION_PENALTY, LK_FREQUENCY_PENALTY,
                                     LK_PRESENCE_PENALTY, LK_DRY_MULTIPLIER};
    for (size_t i = 0; i < COUNT(edits); i++) {
        double size = fabs(t->m.param[edits[i]]);
        if (size < 1e-20 || size > 1e20)
            twin_set(t, edits[i], param_specs[edits[i]].initial);
    }
}
