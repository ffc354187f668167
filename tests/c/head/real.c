/* Random steps on a real model's LM head and states, against the whole row, at both risks. They
 * come in batches of 1 to 16, through random functions after the product.
 *
 * usage: real FOLDER VOCAB WIDTH STEPS, for a folder from tools/real_heads.py */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "c/head/trials.h"
#include "head/transform.h"

enum {
    NPY_HEADER = 128,
    RISKS = 2,
    STATES_A_TEXT = 48,
    MOST_STATES = 4 * STATES_A_TEXT,
    MOST_ROWS = 16,
    BATCHES_A_QUERY = 6,
    STEPS_A_ROW = 4
};

static const char *folder;
static size_t vocab, width, steps_wanted;

/* The floats of a .npy file, or NULL if there is none. */
static float *load(const char *name, size_t *count)
{
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/%s.npy", folder, name);
    FILE *file = fopen(path, "rb");
    if (!file)
        return NULL;
    EXPECT(fseek(file, 0, SEEK_END) == 0, "cannot seek in %s", path);
    *count = (size_t)(ftell(file) - NPY_HEADER) / sizeof(float);
    float *values = allocate(*count, sizeof *values);
    EXPECT(fseek(file, NPY_HEADER, SEEK_SET) == 0 &&
               fread(values, sizeof *values, *count, file) == *count,
           "cannot read %s", path);
    (void)fclose(file);
    return values;
}

/* The states, with their products. */
static size_t state_count;
static float *states[MOST_STATES], *products[MOST_STATES];

static void add_states(const char *text, lk_head_query *query)
{
    size_t floats = 0;
    float *all = load(text, &floats);
    for (size_t i = 0; all && i < STATES_A_TEXT; i++, state_count++) {
        const float *picked = all + i * (floats / width) / STATES_A_TEXT * width;
        states[state_count] = memcpy(allocate(width, sizeof *all), picked, width * sizeof *all);
        products[state_count] = allocate(vocab, sizeof *all);
        OK(lk_head_logits(query, picked, products[state_count]));
    }
    free(all);
}

/* An engine's scorer that looks the products up. Most queries use it, since computing them anew for
 * each step that needs the whole row would take hours. */
static bool look_up(void *context, const float *hidden, const int32_t *ids, size_t n, float *logits)
{
    (void)context;
    size_t which = 0;
    while (memcmp((const char *)states[which], (const char *)hidden, width * sizeof *hidden) != 0)
        which++;
    for (size_t i = 0; i < n; i++)
        logits[i] = products[which][ids[i]];
    return true;
}

static bool floor_to_eighths(void *context, float *logits, size_t n)
{
    (void)context;
    for (size_t i = 0; i < n; i++)
        logits[i] = fabsf(logits[i]) < 1e6f ? floorf(8 * logits[i]) / 8 : logits[i];
    return true;
}

static lk_head_query_options choose_options(rng *r)
{
    const float scales[] = {0, 0, 0, 0.125f, 0.7f, 2}, caps[] = {0, 0, 0, 15, 30, 200};
    const lk_dtype roundings[] = {LK_F32, LK_F32, LK_F16, LK_BF16};
    lk_head_query_options options = {.score_state = rng_one_in(r, 16) ? NULL : look_up};
    options.scale = RNG_PICK(r, scales);
    options.soft_cap = RNG_PICK(r, caps);
    options.rounding = RNG_PICK(r, roundings);
    options.transform = rng_one_in(r, 8) ? floor_to_eighths : NULL;
    return options;
}

typedef struct {
    lk_head *head;
    lk_head_query *queries[MOST_ROWS];
    lk_row rows[MOST_ROWS];
    size_t steps, screened, breaches;
} run;

typedef struct {
    run runs[RISKS];
    lk_head_query_options options;
    twin *twin;
    lk_workspace *ws;
    float *batch, *logits;
} rig;

static void try_row(rig *g, rng *r, size_t slot, size_t which)
{
    memcpy(g->logits, products[which], vocab * sizeof *g->logits);
    assert_true(lk_transform(&g->options, g->logits, vocab));
    test_row whole = row_from(g->logits, vocab, LK_F32);
    const palette p = choose_palette(r, vocab, &whole);
    for (size_t step = 0; step < STEPS_A_ROW; step++) {
        choose_trial(r, g->twin, &p, &whole);
        const double u = rng_unit(r);
        for (run *each = g->runs; each < g->runs + RISKS; each++) {
            if (report_of(each->queries[slot]).whole_row) /* or this step would use no bounds */
                OK(lk_head_row(each->queries[slot], states[which], &each->rows[slot]));
            expect_same_step(g->twin, each->rows[slot], &whole, g->ws, u);
            each->steps++;
            each->screened += !report_of(each->queries[slot]).whole_row;
        }
    }
    row_free(&whole);
}

static void try_queries(rig *g, rng *r)
{
    g->options = choose_options(r);
    for (run *each = g->runs; each < g->runs + RISKS; each++)
        for (size_t slot = 0; slot < MOST_ROWS; slot++)
            each->queries[slot] = query_with(each->head, g->options);
    for (size_t batch = 0; batch < BATCHES_A_QUERY; batch++) {
        const size_t count = rng_between(r, 1, MOST_ROWS);
        size_t chosen[MOST_ROWS];
        for (size_t slot = 0; slot < count; slot++) {
            chosen[slot] = rng_below(r, state_count);
            memcpy(g->batch + slot * width, states[chosen[slot]], width * sizeof *g->batch);
        }
        for (run *each = g->runs; each < g->runs + RISKS; each++)
            OK(lk_head_rows(each->queries, g->batch, count, each->rows));
        for (size_t slot = 0; slot < count; slot++)
            try_row(g, r, slot, chosen[slot]);
    }
    for (run *each = g->runs; each < g->runs + RISKS; each++)
        for (size_t slot = 0; slot < MOST_ROWS; slot++) {
            each->breaches += report_of(each->queries[slot]).breaches;
            lk_head_query_destroy(each->queries[slot]);
        }
}

TEST(real_steps_give_the_whole_rows_token)
{
    size_t count = 0, tuning_count = 0;
    float *bias = load("bias", &count), *values = load("weights", &count);
    float *tuning = load("tuning", &tuning_count);
    EXPECT(values && tuning && count == vocab * width, "%s has no such head", folder);
    const lk_head_weights weights = {
        .size = sizeof weights, .vocab = vocab, .width = width, .values = values, .bias = bias};
    rig g = {.twin = twin_create(vocab, 1),
             .batch = allocate(MOST_ROWS * width, sizeof(float)),
             .logits = allocate(vocab, sizeof(float))};
    OK(lk_workspace_create(vocab, &g.ws));
    for (size_t i = 0; i < RISKS; i++)
        OK(lk_head_build(&weights, tuning, tuning_count / width, i ? 0 : LK_HEAD_RISK, NULL,
                         &g.runs[i].head));
    lk_head_query *plain = query_of(g.runs->head);
    const char *const texts[] = {"prose", "code", "languages", "chat"}; /* only some can chat */
    for (size_t text = 0; text < COUNT(texts); text++)
        add_states(texts[text], plain);
    EXPECT(state_count >= 3 * STATES_A_TEXT, "%s lacks some states", folder);

    for (size_t round = 0; g.runs->steps < steps_wanted; round++) {
        rng r = seeded_round(round);
        try_queries(&g, &r);
    }
    for (run *each = g.runs; each < g.runs + RISKS; each++) {
        print_message("risk %g: %zu steps, %zu of them without the whole row, %zu breaches\n",
                      info_of(each->head).risk, each->steps, each->screened, each->breaches);
        assert_true(each->screened > each->steps / 3 && each->breaches == 0);
    }
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    folder = argv[1];
    vocab = strtoul(argv[2], NULL, 10);
    width = strtoul(argv[3], NULL, 10);
    steps_wanted = strtoul(argv[4], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(real_steps_give_the_whole_rows_token)};
    return run_once("real head", tests, COUNT(tests));
}
