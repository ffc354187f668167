#include "support/oracle/control.h"

#include <logitkit/methods.h>
#include <logitkit/save.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/oracle/choices.h"
#include "support/oracle/edits.h"
#include "support/oracle/kinds.h"
#include "support/oracle/thoughts.h"
#include "support/runner.h"

enum {
    VOCAB = 5,
    LONGEST = 300,
    LISTS = LK_LIST_UTF8_FRAGMENTS + 1,
    PARAMS = LK_REASONING_SOFT_BIAS + 1
};
enum { FREE = -1, BY_LIMIT, BY_QUEUE, BY_BUDGET, BY_LOOP };

typedef struct {
    double mean; /* NaN while it follows the target */
    thought thinking;
} learnt;

typedef struct {
    rng *r;
    twin *t;
    palette tokens;
    control_tally *count;
    double param[PARAMS];
    short_list lists[LISTS];
    const char *pieces[VOCAB];
    reasoning rules;
    long queue_start;
    learnt now, before[MODEL_HISTORY];
} player;

uint8_t *saved_bytes(const lk_sampler *s, size_t *size)
{
    OK(lk_sampler_save(s, NULL, 0, size));
    uint8_t *bytes = allocate(*size, 1);
    OK(lk_sampler_save(s, bytes, *size, size));
    return bytes;
}

/* ---- The model ---- */

static bool has(const short_list *list, size_t token)
{
    for (size_t i = 0; i < list->n; i++)
        if ((size_t)list->tokens[i] == token)
            return true;
    return false;
}

static void follow_reasoning(player *p, size_t from)
{
    for (size_t at = from; at < p->t->m.length; at++) {
        p->before[at].thinking = p->now.thinking;
        p->now.thinking = thought_after(&p->rules, p->now.thinking, at);
    }
}

static void reread(player *p)
{
    p->now.thinking = (thought){-1, 0};
    follow_reasoning(p, 0);
}

static size_t loop_at(const player *p, size_t end)
{
    const model *m = &p->t->m;
    const size_t copies = (size_t)p->param[LK_LOOP_COUNT];
    for (size_t period = (size_t)p->param[LK_LOOP_MIN_PERIOD];
         copies > 1 && (double)period <= p->param[LK_LOOP_MAX_PERIOD] &&
         m->prompt_length + copies * period <= end;
         period++)
        if (history_has_before(m, end - period, m->history + end - (copies - 1) * period,
                               (copies - 1) * period))
            return period;
    return 0;
}

static int forcing(const player *p, int32_t *token)
{
    const model *m = &p->t->m;
    const short_list *last = &p->lists[LK_LIST_LAST_TOKENS],
                     *queue = &p->lists[LK_LIST_FORCED_TOKENS];
    const short_list *end = &p->lists[LK_LIST_REASONING_END];
    for (size_t i = 0; i < last->n; i++)
        if (*token = last->tokens[i],
            (double)(m->output + last->n - i) == p->param[LK_LENGTH_LIMIT])
            return BY_LIMIT;
    for (size_t i = 0; i < queue->n; i++)
        if (*token = queue->tokens[i], (long)m->output == p->queue_start + (long)i)
            return BY_QUEUE;
    const thought t = p->now.thinking;
    if (t.length < 0)
        return FREE;
    if ((*token = budget_forces(&p->rules, t)) >= 0)
        return BY_BUDGET;
    const double budget = p->param[LK_REASONING_BUDGET];
    const size_t done = marker_begun(&p->rules, t);
    if ((budget >= 0 && (double)t.length >= budget) ||
        (done == 0 && character_is_open(&p->rules))) {
        p->count->waits++;
        return FREE;
    }
    *token = end->tokens[done];
    for (size_t back = 0; back <= done && p->param[LK_LOOP_ENDS_REASONING] != 0; back++) {
        size_t span = loop_at(p, m->length - back) * (size_t)p->param[LK_LOOP_COUNT];
        if (span && (long)(span + back) <= t.length)
            return BY_LOOP;
    }
    return FREE;
}

static void edit(const player *p, const test_row *row, float *logits)
{
    const model *m = &p->t->m;
    memcpy(logits, row->values, VOCAB * sizeof *logits);
    for (int kind = 0; kind <= EDIT_BIAS; kind++)
        oracle_edit(m, &row->row, (edit_kind)kind, false, logits);
    const short_list *biased = &p->lists[LK_LIST_SEQUENCE_BIAS];
    const int32_t *sequence = biased->tokens;
    for (size_t i = 0; i < biased->n; sequence += biased->lengths[i++])
        if (history_has_before(m, m->length, sequence, biased->lengths[i] - 1))
            logits[sequence[biased->lengths[i] - 1]] += biased->values[i];

    float spared[VOCAB];
    for (size_t id = 0; id < VOCAB; id++) {
        bool in_source = false;
        for (size_t i = 0; i < m->source.count; i++)
            in_source |= (size_t)m->source.ids[i] == id;
        if (in_source)
            logits[id] =
                oracle_repetition(logits[id], (float)(1 / p->param[LK_SOURCE_REPETITION_PENALTY]));
        if (m->output == 0 && has(&p->lists[LK_LIST_BEGIN_SUPPRESS_TOKENS], id))
            logits[id] = -INFINITY;
        spared[id] = logits[id];
    }
    for (int kind = EDIT_REPETITION; kind < EDIT_COUNT; kind++)
        oracle_edit(m, &row->row, (edit_kind)kind, false, logits);
    const double past = fmax(0, (double)m->output - p->param[LK_STOP_DECAY_START]);
    for (size_t id = 0; id < VOCAB; id++) {
        bool stops = false;
        for (size_t i = 0; i < m->stops.count; i++)
            stops |= (size_t)m->stops.ids[i] == id;
        logits[id] = has(&p->lists[LK_LIST_EXEMPT_TOKENS], id) ? spared[id] : logits[id];
        if (stops && isfinite(logits[id]))
            logits[id] +=
                fabsf(logits[id]) * (float)(pow(p->param[LK_STOP_DECAY_FACTOR], past) - 1);
    }
    p->count->nudges += add_soft_bias(&p->rules, p->now.thinking, logits) > 0;
}

static void normalise(double *probs)
{
    double total = 0;
    for (size_t id = 0; id < VOCAB; id++)
        total += probs[id];
    for (size_t id = 0; id < VOCAB; id++)
        probs[id] /= total;
}

/* The probabilities after top-h. False if a token is too near its cut to say. */
static bool top_h(const player *p, const float *logits, double *probs)
{
    double best = -INFINITY, entropy = 0, terms[VOCAB];
    for (size_t id = 0; id < VOCAB; id++)
        best = logits[id] > best ? logits[id] : best; /* fmax here crashes gcc 12 for Arm */
    for (size_t id = 0; id < VOCAB; id++)
        probs[id] = logits[id] == -INFINITY ? 0 : fmax(exp(logits[id] - best), 1e-300);
    normalise(probs);
    for (size_t id = 0; id < VOCAB; id++)
        entropy += terms[id] = probs[id] > 0 ? -probs[id] * log(probs[id]) : 0;
    bool clear = true;
    for (size_t id = 0; id < VOCAB && p->param[LK_TOP_H] > 0; id++) {
        double through = terms[id];
        bool first = true;
        for (size_t other = 0; other < VOCAB; other++) {
            bool ahead = logits[other] > logits[id] || (logits[other] == logits[id] && other < id);
            through += ahead ? terms[other] : 0;
            first &= !ahead;
        }
        clear &= first || fabs(through - p->param[LK_TOP_H] * entropy) > 1e-5;
        probs[id] = first || through <= p->param[LK_TOP_H] * entropy ? probs[id] : 0;
    }
    normalise(probs);
    return clear;
}

static double mean_of(const player *p)
{
    return isnan(p->now.mean) ? p->param[LK_ADAPTIVE_TARGET] : p->now.mean;
}

static void adapt(const player *p, const double *before, double *probs)
{
    double target = fmin(fmax(2 * p->param[LK_ADAPTIVE_TARGET] - mean_of(p), 0), 1);
    for (size_t id = 0; id < VOCAB; id++) {
        double distance = fabs(before[id] - target) / 0.3;
        probs[id] = p->param[LK_ADAPTIVE_TARGET] < 0 ? before[id]
                    : before[id] > 0 ? exp(-10 * distance * distance / (1 + distance))
                                     : 0;
    }
    normalise(probs);
}

/* ---- The calls ---- */

static void appended(player *p, size_t from)
{
    for (size_t at = from; at < p->t->m.length; at++)
        p->before[at].mean = INFINITY; /* it changed nothing */
    follow_reasoning(p, from);
}

static void accept_text(player *p)
{
    int32_t text[12];
    const size_t from = p->t->m.length, n = rng_between(p->r, 1, COUNT(text));
    choose_text(p->r, &p->tokens, &p->t->m, text, n);
    if (rng_one_in(p->r, 6)) {
        p->queue_start -= (long)p->t->m.output;
        twin_prompt(p->t, text, n);
    } else {
        twin_accept(p->t, text, n);
    }
    appended(p, from);
}

static void take_back(player *p)
{
    size_t n = rng_below(p->r, 1 + (p->t->m.length < 8 ? p->t->m.length : 8));
    for (size_t at = p->t->m.length; at-- > p->t->m.length - n;) {
        p->now.thinking = p->before[at].thinking;
        p->now.mean = isinf(p->before[at].mean) ? p->now.mean : p->before[at].mean;
    }
    (rng_one_in(p->r, 2) ? twin_rewind : twin_backtrack)(p->t, n);
}

static void forget(player *p)
{
    const size_t length = p->t->m.length, keep = length < 3 ? 0 : 3;
    const size_t n = rng_below(p->r, (length - keep) / 4 + 1);
    memmove(p->before + keep, p->before + keep + n, (length - keep - n) * sizeof *p->before);
    twin_forget(p->t, keep, n);
}

static void set_param(player *p)
{
    static const double values[PARAMS][4] = {
        [LK_TOP_H] = {0, 0, 0.4, 0.8},
        [LK_ADAPTIVE_TARGET] = {-1, 0, 0.3, 0.6},
        [LK_ADAPTIVE_DECAY] = {0, 0.5, 0.9, 0.99},
        [LK_SOURCE_REPETITION_PENALTY] = {1, 1, 0.7, 1.5},
        [LK_STOP_DECAY_START] = {0, 3, 10, 40},
        [LK_STOP_DECAY_FACTOR] = {1, 0.9, 1.001, 1.02},
        [LK_LENGTH_LIMIT] = {0, 2, 9, 20},
        [LK_REASONING_BUDGET] = {-1, -1, 0, 7},
        [LK_LOOP_COUNT] = {0, 2, 2, 3},
        [LK_LOOP_MIN_PERIOD] = {1, 1, 2, 4},
        [LK_LOOP_MAX_PERIOD] = {1, 3, 8, 64},
        [LK_LOOP_ENDS_REASONING] = {0, 1, 1, 1},
        [LK_REASONING_SOFT_BUDGET] = {-1, 0, 1, 3},
        [LK_REASONING_SOFT_BIAS] = {0, 0.5, 3, 20},
    };
    const size_t param = rng_between(p->r, PARAM_COUNT, PARAMS - 1);
    p->param[param] = RNG_PICK(p->r, values[param]);
    OK(lk_sampler_set(p->t->sampler, (lk_param)param, p->param[param]));
}

static void replace_list(player *p, lk_list_name name, size_t n)
{
    const bool biased = name == LK_LIST_SEQUENCE_BIAS;
    const bool several = biased || name == LK_LIST_REASONING_OTHER_ENDS;
    short_list *list = &p->lists[name];
    list->n = n;
    for (size_t i = 0; i < COUNT(list->tokens); i++) {
        list->tokens[i] = choose_token(p->r, &p->tokens);
        list->lengths[i / 3] = rng_between(p->r, 1, 3);
        list->values[i / 3] = (float)rng_below(p->r, 9) - 4;
    }
    const lk_token_list given = {list->tokens, list->n, several ? list->lengths : NULL,
                                 biased ? list->values : NULL};
    OK(lk_sampler_set_list(p->t->sampler, name, &given));
    if (name == LK_LIST_FORCED_TOKENS)
        p->queue_start = (long)p->t->m.output;
    if (name >= LK_LIST_REASONING_START && name <= LK_LIST_REASONING_OTHER_ENDS)
        reread(p);
}

static void set_list(player *p)
{
    const size_t name = rng_between(p->r, LK_LIST_SEQUENCE_BIAS, LK_LIST_REASONING_MESSAGE);
    replace_list(p, (lk_list_name)name, rng_below(p->r, 8) % 3);
}

static void set_pieces(player *p)
{
    static const char *const pieces[] = {"a",        "\xc3\xa9", "\xc3",        "\xe8",     "\xf0",
                                         "\xe8\xaa", "\x9e",     "\xaa\x9e",    "\x9e\xe8", "\x9ex",
                                         "\xf0\x9f", "\x80",     "\x9f\x98\x80"};
    int32_t ids[VOCAB];
    float values[VOCAB];
    for (int32_t id = 0; id < VOCAB; id++) {
        p->pieces[id] = RNG_PICK(p->r, pieces);
        ids[id] = id;
        values[id] = (float)lk_utf8_fragment(p->pieces[id], strlen(p->pieces[id]));
    }
    p->rules.pieces = rng_one_in(p->r, 3) ? NULL : p->pieces;
    OK(lk_sampler_set_list(p->t->sampler, LK_LIST_UTF8_FRAGMENTS,
                           &(lk_token_list){ids, p->rules.pieces ? VOCAB : 0, .values = values}));
}

/* Both markers and a budget at once, which chance would seldom bring together. */
static void set_reasoning(player *p)
{
    for (int name = LK_LIST_REASONING_START; name <= LK_LIST_REASONING_MESSAGE; name++)
        replace_list(p, (lk_list_name)name,
                     rng_between(p->r, name <= LK_LIST_REASONING_END,
                                 name == LK_LIST_REASONING_START ? 1 : 3));
    p->param[LK_REASONING_BUDGET] = (double)rng_below(p->r, 6) - 1;
    OK(lk_sampler_set(p->t->sampler, LK_REASONING_BUDGET, p->param[LK_REASONING_BUDGET]));
    set_pieces(p);
}

/* Goes on with a clone, or with a sampler restored from bytes. Either must save the same bytes. */
static void move_house(player *p)
{
    size_t size, size_again;
    lk_sampler *moved;
    uint8_t *bytes = saved_bytes(p->t->sampler, &size);
    if (rng_one_in(p->r, 3)) {
        OK(lk_sampler_clone(p->t->sampler, &moved));
    } else {
        OK(lk_sampler_create(VOCAB, 99, &moved));
        OK(lk_sampler_accept(moved, 1));
        OK(lk_sampler_restore(moved, bytes, size));
    }
    uint8_t *again = saved_bytes(moved, &size_again);
    EXPECT(size == size_again && memcmp(bytes, again, size) == 0, "it saves other bytes");
    lk_sampler_destroy(p->t->sampler);
    p->t->sampler = moved;
    free(bytes);
    free(again);
}

/* At times by verifying an empty draft, which must learn the same. */
static int32_t draw_and_accept(player *p, const lk_row *row)
{
    int32_t token;
    if (rng_one_in(p->r, 4)) {
        OK(lk_verify_draft(p->t->sampler, row, NULL, &(lk_draft){.size = sizeof(lk_draft)},
                           &(size_t){0}, &token));
    } else {
        OK(lk_sample(p->t->sampler, row, NULL, &token));
        if (rng_one_in(p->r, 8))
            move_house(p);
        OK(lk_sampler_accept(p->t->sampler, token));
    }
    model_accept(&p->t->m, &token, 1);
    appended(p, p->t->m.length - 1);
    return token;
}

static void expect_step(player *p, const test_row *row, const float *want)
{
    float got[VOCAB];
    double before[VOCAB], probs[VOCAB];
    if (!top_h(p, want, before))
        return;
    adapt(p, before, probs);
    OK(lk_distribution(p->t->sampler, &row->row, NULL, got));
    for (size_t id = 0; id < VOCAB; id++)
        EXPECT_NEAR(got[id], probs[id], 2e-4);
    int32_t token = draw_and_accept(p, &row->row);
    EXPECT(probs[token] > 0, "token %d is no survivor", token);
    if (p->param[LK_ADAPTIVE_TARGET] >= 0) {
        p->before[p->t->m.length - 1].mean = p->now.mean;
        p->now.mean = p->param[LK_ADAPTIVE_DECAY] * mean_of(p) +
                      (1 - p->param[LK_ADAPTIVE_DECAY]) * before[token];
    }
}

static void take_step(player *p)
{
    static const char *const causes[] = {"length_limit", "forced_tokens", "reasoning_budget",
                                         "loop"};
    test_row row = row_shaped(p->r, SHAPE_FLAT, VOCAB, LK_F32);
    float want[VOCAB], got[VOCAB];
    int32_t token = 0;
    const int cause = forcing(p, &token);
    edit(p, &row, want);
    for (size_t id = 0; cause != FREE && id < VOCAB; id++)
        want[id] = id == (size_t)token ? 0 : -INFINITY;
    assert_int_equal(lk_sampler_loop(p->t->sampler), loop_at(p, p->t->m.length));
    assert_int_equal(lk_sampler_in_reasoning(p->t->sampler), p->now.thinking.length >= 0);
    p->count->messages += cause == BY_BUDGET && p->now.thinking.said > 0;
    p->count->steps++;
    p->count->loops += loop_at(p, p->t->m.length) > 0;
    if (rng_one_in(p->r, 8))
        compare_kinds(p->r, p->t->sampler, &row, false, &(kind_tally){0});

    const lk_status status = oracle_judge(want, VOCAB);
    EXPECT_STATUS(lk_edited(p->t->sampler, &row.row, NULL, got), status);
    if (cause != FREE) {
        lk_trace trace = {.size = sizeof trace};
        OK(lk_sample_trace(p->t->sampler, &row.row, NULL, &trace));
        assert_string_equal(trace.phases[1].name, causes[cause]);
        p->count->forced[cause]++;
        got[token] = got[token] == INFINITY ? 0 : NAN;
    }
    for (size_t id = 0; status == LK_OK && id < VOCAB; id++)
        EXPECT_NEAR(got[id], want[id], isfinite(want[id]) ? 1e-5 * (fabsf(want[id]) + 10) : 0);
    if (status == LK_OK)
        expect_step(p, &row, got);
    row_free(&row);
}

static void set_older_settings(player *p)
{
    const int32_t two[] = {choose_token(p->r, &p->tokens), 1};
    twin_set(p->t, LK_REPETITION_PENALTY, 1 + (double)rng_below(p->r, 2) / 4);
    twin_set(p->t, LK_PRESENCE_PENALTY, (double)rng_below(p->r, 2));
    twin_set(p->t, LK_DRY_MULTIPLIER, (double)rng_below(p->r, 2) / 4);
    twin_set(p->t, LK_DRY_BASE, 1.05);
    twin_set_stop_tokens(p->t, two, rng_below(p->r, 3));
    if (p->t->m.forgotten == 0 && p->t->m.length == p->t->m.prompt_length)
        reread(p);
    twin_set_source(p->t, two, rng_below(p->r, 3));
    twin_set_bias(p->t, two, (float[]){1, -2}, rng_below(p->r, 3));
}

void play_control(rng *r, size_t calls, control_tally *count)
{
    static void (*const moves[])(player *) = {
        take_step, take_step, take_step,  take_step,          take_step,     take_step, take_step,
        take_step, set_param, set_param,  set_param,          set_list,      set_list,  accept_text,
        take_back, forget,    move_house, set_older_settings, set_reasoning,
    };
    player *p = allocate(1, sizeof *p);
    *p = (player){r, .tokens = choose_palette(r, VOCAB, NULL), .count = count,
                  .now = {NAN, {-1, 0}}};
    p->t = twin_create(VOCAB, rng_u32(r));
    p->rules = (reasoning){&p->t->m, p->param, p->lists, NULL};
    for (int param = PARAM_COUNT; param < PARAMS; param++)
        p->param[param] = lk_param_describe((lk_param)param)->initial;
    for (; calls > 0 && p->t->m.length < LONGEST && (!r->bytes || r->bytes_left > 0); calls--)
        RNG_PICK(r, moves)(p);
    twin_destroy(p->t);
    free(p);
}
