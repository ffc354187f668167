#include "support/oracle/calls.h"

#include <logitkit/save.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/oracle/choices.h"
#include "support/oracle/compare.h"
#include "support/oracle/control.h"
#include "support/oracle/kinds.h"
#include "support/runner.h"

enum { LONGEST_TEXT = 48 };

typedef struct {
    rng *r;
    twin *t;
    twin *spare; /* an earlier state, whose memory lk_sampler_copy reuses */
    lk_workspace *ws;
    palette tokens;
    tally *count;
    size_t keep; /* of the last forget */
} player;

static void set_param(player *p)
{
    lk_param param = (lk_param)rng_below(p->r, PARAM_COUNT);
    double value = choose_value(p->r, param, p->t->m.vocab);
    if (p->tokens.wild && rng_one_in(p->r, 4)) {
        uint64_t bits = rng_u64(p->r);
        memcpy(&value, &bits, sizeof value);
    } else if (rng_one_in(p->r, 4)) {
        value = param_specs[param].initial;
    }
    twin_set(p->t, param, value);
}

static void set_preset(player *p)
{
    const char *name = lk_preset_name(rng_below(p->r, 11));
    twin_preset(p->t, name ? name : "no such preset");
}

static void set_order(player *p)
{
    choose_order(p->r, p->t);
}

static void set_list(player *p)
{
    choose_list(p->r, p->t, &p->tokens);
}

static void set_mu(player *p)
{
    OK(lk_sampler_set_mu(p->t->sampler, (double)rng_below(p->r, 256) / 8 - 4));
}

static void prompt(player *p)
{
    choose_prompt(p->r, p->t, &p->tokens, rng_below(p->r, LONGEST_TEXT));
}

static void accept_text(player *p)
{
    int32_t tokens[LONGEST_TEXT];
    size_t n = rng_one_in(p->r, 2) ? 1 : rng_below(p->r, LONGEST_TEXT);
    choose_text(p->r, &p->tokens, &p->t->m, tokens, n);
    twin_accept(p->t, tokens, n);
}

static void rewind_some(player *p)
{
    twin_rewind(p->t, rng_below(p->r, rng_one_in(p->r, 4) ? p->t->m.length + 2 : 6));
}

static void backtrack_some(player *p)
{
    twin_backtrack(p->t, rng_below(p->r, 4));
}

/* Mostly a few tokens at one place, as a context shift does, so that the gap stays open. */
static void forget_some(player *p)
{
    if (rng_one_in(p->r, 4))
        p->keep = rng_below(p->r, p->t->m.length / 2 + 2);
    twin_forget(p->t, p->keep, rng_below(p->r, rng_one_in(p->r, 8) ? p->t->m.length + 2 : 8));
}

static void swap_with_spare(player *p)
{
    twin *spare = p->spare;
    p->spare = p->t;
    p->t = spare;
}

static void go_on_with_a_clone(player *p)
{
    lk_sampler_destroy(p->spare->sampler);
    OK(lk_sampler_clone(p->t->sampler, &p->spare->sampler));
    p->spare->m = p->t->m;
    swap_with_spare(p);
}

static void go_on_with_a_copy(player *p)
{
    OK(lk_sampler_copy(p->spare->sampler, p->t->sampler));
    p->spare->m = p->t->m;
    swap_with_spare(p);
}

static void go_on_from_bytes(player *p)
{
    size_t size;
    uint8_t *bytes = saved_bytes(p->t->sampler, &size);
    OK(lk_sampler_restore(p->spare->sampler, bytes, size));
    free(bytes);
    p->spare->m = p->t->m;
    swap_with_spare(p);
}

static void start_again(player *p)
{
    if (rng_one_in(p->r, 2)) {
        twin_reset(p->t);
    } else {
        uint64_t seed = rng_u64(p->r);
        twin_seed(p->t, seed, rng_u32(p->r));
    }
}

static void reserve(player *p)
{
    OK(lk_sampler_reserve(p->t->sampler, rng_below(p->r, 1000)));
}

static test_row choose_row(player *p)
{
    test_row row = row_random(p->r, p->t->m.vocab);
    for (size_t left = p->tokens.wild ? rng_below(p->r, 6) : 0; left > 0; left--) {
        size_t id = rng_below(p->r, row.row.count);
        row_set_bits(&row, id, rng_u32(p->r));
    }
    return row;
}

static void expect_rebuilt_agrees(const player *p, const test_row *row, int32_t drawn)
{
    const model *m = &p->t->m;
    lk_sampler *rebuilt = twin_rebuild(p->t);
    float *probs = allocate(2 * m->vocab, sizeof *probs);
    OK(lk_distribution(p->t->sampler, &row->row, p->ws, probs));
    OK(lk_distribution(rebuilt, &row->row, NULL, probs + m->vocab));
    EXPECT(memcmp(probs, probs + m->vocab, m->vocab * sizeof *probs) == 0,
           "a rebuilt sampler has another distribution");
    int32_t token = -1;
    for (size_t draw = 0; draw < m->draws; draw++)
        OK(lk_sample(rebuilt, &row->row, NULL, &token));
    EXPECT(token == drawn, "a rebuilt sampler draws %d, not %d", token, drawn);
    free(probs);
    lk_sampler_destroy(rebuilt);
}

static void take_step(player *p)
{
    twin_expect_same_settings(p->t);
    test_row row = choose_row(p);
    oracle_step step = oracle_step_run(p->t, &row, rng_one_in(p->r, 4) ? NULL : p->ws, p->count);
    if (step.status == LK_OK && rng_one_in(p->r, 4))
        compare_trace(&step, p->r);
    int32_t token = compare_results(&step, p->r);
    if (token >= 0) {
        expect_rebuilt_agrees(p, &row, token);
        if (!rng_one_in(p->r, 3))
            twin_accept(p->t, &token, 1);
    }
    oracle_step_free(&step);
    row_free(&row);
}

static void try_other_kinds(player *p)
{
    test_row row = choose_row(p);
    compare_kinds(p->r, p->t->sampler, &row, p->tokens.wild, &(kind_tally){0});
    row_free(&row);
}

static void meet_a_dead_end(player *p)
{
    static void (*const moves[])(player *) = {take_step, try_other_kinds, go_on_with_a_copy,
                                              go_on_from_bytes};
    twin_set_allowed(p->t, &(int32_t){0}, 0);
    RNG_PICK(p->r, moves)(p);
    take_step(p);
    twin_set_allowed(p->t, NULL, 0);
    twin_set_allowed(p->spare, NULL, 0);
}

void play_calls(rng *r, size_t vocab, size_t calls, bool wild, tally *count)
{
    static void (*const moves[])(player *) = {
        take_step,         take_step,          take_step,
        take_step,         take_step,          set_param,
        set_param,         set_param,          set_param,
        set_param,         set_param,          set_list,
        set_list,          accept_text,        accept_text,
        accept_text,       accept_text,        rewind_some,
        rewind_some,       rewind_some,        prompt,
        set_preset,        set_order,          set_mu,
        swap_with_spare,   start_again,        reserve,
        go_on_with_a_copy, go_on_with_a_clone, backtrack_some,
        try_other_kinds,   go_on_from_bytes,   forget_some,
        forget_some,       forget_some,        meet_a_dead_end,
    };
    player p = {.r = r, .count = count, .tokens = choose_palette(r, vocab, NULL)};
    p.t = twin_create(vocab, rng_u32(r));
    p.spare = twin_create(vocab, 0);
    OK(lk_workspace_create(vocab, &p.ws));
    if (rng_one_in(r, 2))
        choose_edits(r, p.t, &p.tokens);
    p.tokens.wild = wild;
    for (; calls > 0 && (!r->bytes || r->bytes_left > 0); calls--)
        if (p.t->m.length + LONGEST_TEXT < MODEL_HISTORY)
            RNG_PICK(r, moves)(&p);
    take_step(&p);
    lk_workspace_destroy(p.ws);
    twin_destroy(p.spare);
    twin_destroy(p.t);
}
