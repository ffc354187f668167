/* Random steps on a real model's head and states, against the whole row, at both risks.
 *
 * usage: real FOLDER VOCAB WIDTH STEPS_FOR_EACH_STATE, for a folder from tools/real_heads.py */
#include <stdio.h>
#include <stdlib.h>

#include "head/trials.h"

enum { NPY_HEADER = 128, RISKS = 2, STEPS_A_ROW = 24 };

static const char *folder;
static size_t vocab, width, steps_a_state;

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

/* Stands before a head's source, and answers for the whole row from logits that were computed once
 * for the state. Computing them for each step that needs them would take hours. */
typedef struct {
    lk_source source;
    lk_source *inner, *handle;
    lk_head *head;
    lk_head_query *query;
    const float *logits;
    bool asked_for_all;
    size_t steps, screened;
} run;

static const float *bounds_of(lk_source *source, size_t deciding)
{
    lk_source *inner = ((run *)source)->inner;
    return inner->bounds(inner, deciding);
}

static bool score(lk_source *source, const int32_t *ids, size_t n, float *logits)
{
    lk_source *inner = ((run *)source)->inner;
    return inner->score(inner, ids, n, logits);
}

static void tighten(lk_source *source, const int32_t *ids, size_t n)
{
    lk_source *inner = ((run *)source)->inner;
    inner->tighten(inner, ids, n);
}

static lk_status whole_row(lk_source *source, const float **logits)
{
    ((run *)source)->asked_for_all = true;
    *logits = ((run *)source)->logits;
    return LK_OK;
}

static void try_state(run runs[RISKS], const float *state, rng *r, twin *t, lk_workspace *ws)
{
    test_row whole = row_from(runs->logits, vocab, LK_F32);
    palette p;
    for (size_t step = 0; step < steps_a_state; step++) {
        if (step % STEPS_A_ROW == 0)
            p = choose_palette(r, vocab, &whole);
        choose_trial(r, t, &p, &whole);
        const double u = rng_unit(r);
        for (run *each = runs; each < runs + RISKS; each++) {
            if (step % STEPS_A_ROW == 0)
                each->inner = source_of(each->query, state);
            each->asked_for_all = false;
            const lk_row row = lk_source_row(&each->source, &each->handle);
            expect_same_step(t, row, &whole, ws, u);
            each->steps++;
            each->screened += !each->asked_for_all;
        }
    }
    row_free(&whole);
}

TEST(real_steps_give_the_whole_rows_token)
{
    size_t count = 0, tuning_count = 0;
    float *bias = load("bias", &count), *values = load("weights", &count);
    float *tuning = load("tuning", &tuning_count);
    EXPECT(values && tuning && count == vocab * width, "%s has no such head", folder);
    const lk_head_weights weights = {
        .size = sizeof weights, .vocab = vocab, .width = width, .values = values, .bias = bias};
    float *logits = allocate(vocab, sizeof *logits);
    run runs[RISKS] = {0};
    for (size_t i = 0; i < RISKS; i++) {
        OK(lk_head_build(&weights, tuning, tuning_count / width, i ? 0 : LK_HEAD_RISK, NULL,
                         &runs[i].head));
        runs[i].source = (lk_source){vocab, bounds_of, score, whole_row, tighten, NULL};
        runs[i].query = query_of(runs[i].head);
        runs[i].logits = logits;
    }
    twin *t = twin_create(vocab, 1);
    lk_workspace *ws = NULL;
    OK(lk_workspace_create(vocab, &ws));

    const char *const texts[] = {"prose", "code", "languages"};
    for (size_t text = 0, round = 0; text < COUNT(texts); text++) {
        float *states = load(texts[text], &count);
        EXPECT(states, "%s has no %s", folder, texts[text]);
        for (size_t at = 0; at < count; at += 4 * width, round++) {
            rng r = seeded_round(round);
            OK(lk_head_logits(runs->query, states + at, logits));
            try_state(runs, states + at, &r, t, ws);
        }
        free(states);
    }
    for (run *each = runs; each < runs + RISKS; each++) {
        print_message("risk %g: %zu steps, %zu of them without the whole row, %zu breaches\n",
                      info_of(each->head).risk, each->steps, each->screened,
                      report_of(each->query).breaches);
        assert_true(each->screened > each->steps / 2 && report_of(each->query).breaches == 0);
    }
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    folder = argv[1];
    vocab = strtoul(argv[2], NULL, 10);
    width = strtoul(argv[3], NULL, 10);
    steps_a_state = strtoul(argv[4], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(real_steps_give_the_whole_rows_token)};
    return run_once("real head", tests, COUNT(tests));
}
