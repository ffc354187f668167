/* Each stated limit works, and one more is refused before any allocation. The address space is
 * capped, and an array past a limit is one that faults when it is read. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <logitkit/batch.h>
#include <logitkit/methods.h>

#include "support/heap.h"
#include "support/loaded.h"
#include "support/runner.h"

#define CAP ((rlim_t)1 << 30)

enum { VOCAB = 8 };

static void *unreadable;
static const float logits[VOCAB] = {0};
static const lk_row short_row = {.logits = logits, .count = VOCAB};

#define REFUSED_AT_ONCE(call)                      \
    do {                                           \
        size_t requests = heap.requests;           \
        REFUSED(call);                             \
        assert_int_equal(heap.requests, requests); \
    } while (0)

TEST(the_vocabulary)
{
    const int32_t last = LK_MAX_VOCAB - 1;
    float *values = allocate(LK_MAX_VOCAB, sizeof *values);
    float *out = allocate(LK_MAX_VOCAB, sizeof *out);
    int32_t *ids = allocate(LK_MAX_VOCAB, sizeof *ids), token;
    size_t count;
    values[last] = 100;
    lk_row row = {.logits = values, .count = LK_MAX_VOCAB};
    lk_sampler *s = indexed_sampler(LK_MAX_VOCAB);
    lk_workspace *ws;
    lk_pool *pool;
    OK(lk_workspace_create(LK_MAX_VOCAB, &ws));
    OK(lk_pool_create(LK_MAX_VOCAB, 1, &pool));
    OK(lk_sampler_accept(s, last));
    OK(lk_sample(s, &row, ws, &token));
    OK(lk_top_k(&row, ws, LK_MAX_VOCAB, true, ids, NULL, &count));
    assert_true(token == last && count == LK_MAX_VOCAB && ids[0] == last && ids[last] == last - 1);
    OK(lk_softmax(&row, 1, out));
    assert_true(out[last] == 1);
    OK(lk_guidance(&row, &row, ws, 1, out));
    assert_true(out[last] == 0 && out[0] == -100);

    row = (lk_row){.logits = unreadable, .count = LK_MAX_VOCAB + 1};
    REFUSED_AT_ONCE(lk_sampler_create(row.count, 0, &s));
    REFUSED_AT_ONCE(lk_workspace_create(row.count, &ws));
    REFUSED_AT_ONCE(lk_pool_create(row.count, 1, &pool));
    REFUSED_AT_ONCE(lk_argmax(&row, &token));
    REFUSED_AT_ONCE(lk_softmax(&row, 1, out));
    REFUSED_AT_ONCE(lk_apply_bitmask(&row, out));
    REFUSED_AT_ONCE(lk_top_k(&row, ws, 1, true, ids, NULL, &count));
    REFUSED_AT_ONCE(lk_guidance(&row, &row, ws, 1, out));
    lk_pool_destroy(pool);
    lk_workspace_destroy(ws);
    lk_sampler_destroy(s);
    free(ids);
    free(out);
    free(values);
}

TEST(the_history_with_every_index)
{
    int32_t *ids = counting_ids(LK_MAX_HISTORY, VOCAB), token;
    lk_sampler *s = indexed_sampler(VOCAB), *clone = NULL;
    size_t accepted;
    REFUSED_AT_ONCE(lk_sampler_reserve(s, LK_MAX_HISTORY + 1));
    REFUSED_AT_ONCE(lk_sampler_prompt(s, unreadable, LK_MAX_HISTORY + 1));
    REFUSED_AT_ONCE(lk_sampler_accept_n(s, unreadable, LK_MAX_HISTORY + 1));

    OK(lk_sampler_prompt(s, ids, LK_MAX_HISTORY - 1));
    lk_beams *beams;
    lk_beam_settings search = {sizeof search, .width = 1, .max_tokens = 2};
    lk_draft draft = {sizeof draft, unreadable, .n = 1};
    REFUSED_AT_ONCE(lk_beams_create(s, &search, &beams));
    REFUSED_AT_ONCE(lk_verify_draft(s, unreadable, NULL, &draft, &accepted, &token));
    draft.n = 0;
    OK(lk_verify_draft(s, &short_row, NULL, &draft, &accepted, &token));
    assert_int_not_equal(token, ids[LK_MAX_HISTORY - 1]); /* which would repeat an n-gram */
    assert_int_equal(lk_sampler_length(s), LK_MAX_HISTORY);
    REFUSED_AT_ONCE(lk_sampler_accept(s, 0));
    REFUSED_AT_ONCE(lk_sampler_prompt(s, unreadable, 1));

    /* The cap has no room for two of these. */
    EXPECT_STATUS(lk_sampler_clone(s, &clone), LK_ERR_MEMORY);
    OK(lk_sample(s, &short_row, NULL, &token));
    lk_sampler_destroy(s);
    free(ids);
}

TEST(the_lists)
{
    const size_t past = LK_MAX_HISTORY + 1;
    lk_sampler *s = indexed_sampler(VOCAB);
    REFUSED_AT_ONCE(lk_sampler_set_bias(s, unreadable, unreadable, past));
    REFUSED_AT_ONCE(lk_sampler_set_allowed(s, unreadable, past));
    REFUSED_AT_ONCE(lk_sampler_set_stop_tokens(s, unreadable, past));
    REFUSED_AT_ONCE(lk_sampler_set_source(s, unreadable, past));
    REFUSED_AT_ONCE(lk_sampler_set_banned_sequences(s, unreadable, unreadable, past));
    REFUSED_AT_ONCE(lk_sampler_set_banned_sequences(s, unreadable, &past, 1));
    REFUSED_AT_ONCE(lk_sampler_set_dry_breakers(s, unreadable, unreadable, past));
    REFUSED_AT_ONCE(lk_sampler_set_dry_breakers(s, unreadable, &past, 1));

    int32_t *ids = counting_ids(LK_MAX_HISTORY, 1);
    float edited[VOCAB];
    set_every_plain_list(s, ids, LK_MAX_HISTORY);
    OK(lk_edited(s, &short_row, NULL, edited));
    assert_true(edited[0] == 0.5F * LK_MAX_HISTORY && edited[1] < 0);
    OK(lk_sampler_set(s, LK_SOURCE_NGRAM_SIZE, 1));
    EXPECT_STATUS(lk_edited(s, &short_row, NULL, edited), LK_ERR_EMPTY);
    lk_sampler_destroy(s);
    free(ids);
}

/* Their tries leave room for only one at a time. */
TEST(the_lists_of_sequences)
{
    const size_t length = LK_MAX_HISTORY;
    int32_t *ids = counting_ids(length, 1), token;
    for (int breakers = 0; breakers < 2; breakers++) {
        lk_sampler *s = indexed_sampler(VOCAB);
        OK(breakers ? lk_sampler_set_dry_breakers(s, ids, &length, 1)
                    : lk_sampler_set_banned_sequences(s, ids, &length, 1));
        OK(lk_sampler_accept(s, 0));
        OK(lk_sample(s, &short_row, NULL, &token));
        lk_sampler_destroy(s);
    }
    free(ids);
}

TEST(the_vectors)
{
    float *ones = allocate(LK_MAX_HISTORY, sizeof *ones), score;
    for (size_t i = 0; i < LK_MAX_HISTORY; i++)
        ones[i] = 1;
    lk_workspace *ws;
    int32_t pick;
    OK(lk_workspace_create(VOCAB, &ws));
    lk_vectors one = {ones, .count = 1, .dimension = LK_MAX_DIMENSION};
    OK(lk_contrastive_search(&one, ones, &one, ws, 1, &pick, &score));
    EXPECT_NEAR(score, -1, 1e-6);
    one = (lk_vectors){unreadable, .count = 1, .dimension = LK_MAX_DIMENSION + 1};
    REFUSED_AT_ONCE(lk_contrastive_search(&one, ones, &one, ws, 1, &pick, &score));

    one = (lk_vectors){ones, .count = 1, .dimension = 1};
    lk_vectors context = {ones, .count = LK_MAX_HISTORY, .dimension = 1};
    OK(lk_contrastive_search(&one, ones, &context, ws, 1, &pick, &score));
    EXPECT_NEAR(score, -1, 1e-6);
    context = (lk_vectors){unreadable, .count = LK_MAX_HISTORY + 1, .dimension = 1};
    REFUSED_AT_ONCE(lk_contrastive_search(&one, ones, &context, ws, 1, &pick, &score));
    lk_workspace_destroy(ws);
    free(ones);
}

TEST(the_beams)
{
    static lk_row rows[LK_MAX_BEAMS];
    static int32_t parents[LK_MAX_BEAMS], tokens[LK_MAX_BEAMS];
    for (size_t i = 0; i < LK_MAX_BEAMS; i++)
        rows[i] = short_row;
    lk_sampler *s;
    lk_workspace *ws;
    lk_beams *beams;
    size_t count;
    OK(lk_sampler_create(VOCAB, 0, &s));
    OK(lk_workspace_create(VOCAB, &ws));
    lk_beam_settings search = {sizeof search, .width = LK_MAX_BEAMS, .max_tokens = 6};
    OK(lk_beams_create(s, &search, &beams));
    while (lk_beams_live(beams))
        OK(lk_beams_advance(beams, rows, lk_beams_live(beams), ws, parents, tokens));
    assert_int_equal(lk_beams_finished(beams), LK_MAX_BEAMS);
    lk_beams_destroy(beams);

    search.width++;
    REFUSED_AT_ONCE(lk_beams_create(s, &search, &beams));
    REFUSED_AT_ONCE(
        lk_beam_step(unreadable, unreadable, unreadable, search.width, ws, 0, NULL, &count));
    REFUSED_AT_ONCE(
        lk_beam_step(&s, unreadable, &(double){0}, 1, ws, LK_MAX_VOCAB + 1, unreadable, &count));

    /* Within both limits, but not within the cap. */
    search = (lk_beam_settings){sizeof search, .width = LK_MAX_BEAMS, .max_tokens = LK_MAX_HISTORY};
    size_t held = heap.bytes;
    EXPECT_STATUS(lk_beams_create(s, &search, &beams), LK_ERR_MEMORY);
    assert_int_equal(heap.bytes, held);
    lk_workspace_destroy(ws);
    lk_sampler_destroy(s);
}

TEST(the_batch)
{
    static lk_sampler *samplers[LK_MAX_BATCH];
    static lk_row rows[LK_MAX_BATCH];
    static int32_t tokens[LK_MAX_BATCH];
    static lk_status statuses[LK_MAX_BATCH];
    lk_pool *pool;
    REFUSED_AT_ONCE(lk_pool_create(VOCAB, LK_MAX_THREADS + 1, &pool));
    OK(lk_pool_create(VOCAB, LK_MAX_THREADS, &pool));
    assert_int_equal(lk_pool_threads(pool), LK_MAX_THREADS);
    lk_pool_destroy(pool);

    OK(lk_pool_create(VOCAB, 1, &pool));
    for (size_t i = 0; i < LK_MAX_BATCH; i++) {
        OK(lk_sampler_create(VOCAB, i, &samplers[i]));
        rows[i] = (lk_row){logits, .count = VOCAB};
    }
    lk_batch batch = {sizeof batch, LK_MAX_BATCH,     samplers,
                      .each = rows, .tokens = tokens, .statuses = statuses};
    OK(lk_sample_batch(pool, &batch));
    for (size_t i = 0; i < LK_MAX_BATCH; i++) {
        OK(statuses[i]);
        lk_sampler_destroy(samplers[i]);
    }
    batch.rows++;
    batch.samplers = unreadable;
    REFUSED_AT_ONCE(lk_sample_batch(pool, &batch));
    lk_pool_destroy(pool);
}

int main(void)
{
    unreadable = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (unreadable == MAP_FAILED || setrlimit(RLIMIT_AS, &(struct rlimit){CAP, CAP}) != 0)
        return EXIT_FAILURE;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_vocabulary), cmocka_unit_test(the_history_with_every_index),
        cmocka_unit_test(the_lists),      cmocka_unit_test(the_lists_of_sequences),
        cmocka_unit_test(the_vectors),    cmocka_unit_test(the_beams),
        cmocka_unit_test(the_batch),
    };
    return run_once("limits", tests, COUNT(tests));
}
