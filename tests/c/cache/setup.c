/* The index in files: the cache, the sample states, and saves that go wrong. */
#define _DEFAULT_SOURCE
#include <errno.h>
#include <logitkit/cache.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "c/head/toy.h"
#include "cache/files.h"
#include "cache/system.h"

#if defined(LK_POSIX_FILES)
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#endif

enum { VOCAB = 130, WIDTH = 24, PATH_ROOM = 1024 };

/* ---- A folder for each test ---------------------------------------------- */

static char folder[PATH_ROOM / 2];

typedef struct {
    size_t count;
    char last[PATH_ROOM];
} listing;

static const char *in_folder(const char *name)
{
    static char path[PATH_ROOM];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static void note_file(void *context, const char *name, uint64_t size, int64_t used)
{
    (void)size, (void)used;
    listing *l = context;
    l->count++;
    memcpy(l->last, in_folder(name), sizeof l->last);
}

static listing files(void)
{
    listing l = {0};
    lk_folder_visit(folder, note_file, &l);
    return l;
}

static void empty_the_folder(void)
{
    for (size_t left = files().count; left > 0; left--)
        lk_file_remove(files().last);
}

/* ---- A model whose state follows from a text's last two tokens ----------- */

typedef struct {
    toy *toy;
    int32_t before[LK_HEAD_MAX_TEXTS];
    size_t next_position, tokens_run;
    lk_head_setup setup;
} model;

static bool decode(void *context, const int32_t *tokens, size_t n, size_t position, float *hidden,
                   float *logits)
{
    model *m = context;
    assert_true(n >= 1 && (n == 1 || n <= m->setup.batch) && n <= LK_HEAD_MAX_TEXTS);
    assert_int_equal(position, m->next_position);
    m->next_position = (position + 1) % LK_HEAD_TEXT_LENGTH;
    for (size_t i = 0; i < n; i++, m->tokens_run++) {
        assert_true(tokens[i] >= 0 && tokens[i] < VOCAB);
        rng r = rng_seeded((uint64_t)tokens[i] * VOCAB + (uint64_t)(position ? m->before[i] : 0));
        m->before[i] = tokens[i];
        toy_state(m->toy, &r, hidden + i * WIDTH);
        for (size_t id = 0; id < VOCAB; id++)
            logits[i * VOCAB + id] = toy_noise(&r);
    }
    return true;
}

static model *model_create(uint64_t seed)
{
    rng r = rng_seeded(seed);
    model *m = allocate(1, sizeof *m);
    m->toy = toy_create(&r, VOCAB, WIDTH);
    m->setup = (lk_head_setup){sizeof m->setup, decode, m, .folder = folder};
    return m;
}

static void model_destroy(model *m)
{
    toy_destroy(m->toy);
    free(m);
    empty_the_folder();
}

static lk_head *head_of(model *m, double risk)
{
    lk_head *head = NULL;
    OK(lk_head_open_or_build(&m->toy->weights, risk, &m->setup, &head));
    return head;
}

static bool builds(model *m, double risk)
{
    const size_t before = m->tokens_run;
    lk_head_destroy(head_of(m, risk));
    assert_true(m->setup.built == (m->tokens_run > before));
    return m->setup.built;
}

static bool same_bytes(const lk_head *a, const lk_head *b)
{
    const lk_head_info x = info_of(a), y = info_of(b);
    return x.byte_count == y.byte_count && memcmp(x.bytes, y.bytes, x.byte_count) == 0;
}

static bool file_holds(const char *path, const model *m, const lk_head *head)
{
    lk_head *loaded = NULL;
    OK(lk_head_load(&m->toy->weights, path, &loaded));
    const bool same = same_bytes(loaded, head);
    lk_head_destroy(loaded);
    return same;
}

/* ---- The cache ----------------------------------------------------------- */

TEST(an_index_is_built_once_for_its_weights_risk_and_seed)
{
    model *m = model_create(1);
    lk_head *first = head_of(m, LK_HEAD_RISK);
    assert_true(m->setup.built && m->setup.cached && file_holds(files().last, m, first));
    assert_false(builds(m, LK_HEAD_RISK));
    assert_true(m->setup.cached);
    assert_true(builds(m, 0));
    m->toy->values[WIDTH * 77] += 1;
    assert_true(builds(m, 0));
    m->setup.options = &(lk_head_build_options){sizeof(lk_head_build_options), .seed = 7};
    assert_true(builds(m, 0));
    assert_false(builds(m, 0));
    assert_int_equal(files().count, 3);
    lk_head_destroy(first);
    model_destroy(m);
}

typedef struct {
    const toy *toy;
    size_t rows_read;
} row_counter;

static bool read_and_count(void *context, size_t token, float *row)
{
    row_counter *counter = context;
    counter->rows_read++;
    memcpy(row, counter->toy->values + token * WIDTH, WIDTH * sizeof *row);
    return true;
}

TEST(opening_a_cached_index_reads_each_row_once)
{
    model *m = model_create(1);
    assert_true(builds(m, LK_HEAD_RISK));
    row_counter counter = {m->toy, 0};
    m->toy->weights.values = NULL;
    m->toy->weights.read_row = read_and_count;
    m->toy->weights.context = &counter;
    assert_false(builds(m, LK_HEAD_RISK));
    assert_int_equal(counter.rows_read, VOCAB);
    model_destroy(m);
}

TEST(an_index_of_other_weights_under_the_right_name_is_replaced)
{
    model *m = model_create(1);
    lk_head *stale = head_of(m, LK_HEAD_RISK);
    empty_the_folder();
    m->toy->values[WIDTH * 77] += 1;
    assert_true(builds(m, LK_HEAD_RISK));
    OK(lk_head_save(stale, files().last));
    assert_true(builds(m, LK_HEAD_RISK));
    lk_head_destroy(stale);
    model_destroy(m);
}

TEST(an_index_has_the_name_that_0_2_0_gave_it)
{
    model *m = model_create(1);
    uint64_t fingerprint;
    OK(lk_head_fingerprint(&m->toy->weights, &fingerprint));
    assert_true(builds(m, LK_HEAD_RISK));
    char name[64];
    (void)snprintf(name, sizeof name, "%016llx-1e-09.lkhead", (unsigned long long)fingerprint);
    assert_string_equal(files().last, in_folder(name));
    model_destroy(m);
}

TEST(the_sample_states_do_not_depend_on_the_batch)
{
    model *m = model_create(1);
    m->setup.folder = "";
    lk_head *alone = head_of(m, LK_HEAD_RISK), *untuned = NULL;
    assert_int_equal(m->tokens_run, LK_HEAD_MAX_TEXTS * LK_HEAD_TEXT_LENGTH);
    OK(lk_head_build(&m->toy->weights, NULL, 0, LK_HEAD_RISK, NULL, &untuned));
    assert_false(same_bytes(alone, untuned));
    for (m->setup.batch = 5; m->setup.batch < 100; m->setup.batch *= 4) {
        lk_head *together = head_of(m, LK_HEAD_RISK);
        assert_true(same_bytes(alone, together) && !m->setup.cached);
        lk_head_destroy(together);
    }
    lk_head_destroy(untuned);
    lk_head_destroy(alone);
    model_destroy(m);
}

TEST(a_damaged_index_is_replaced)
{
    model *m = model_create(1);
    lk_head *head = head_of(m, LK_HEAD_RISK);
    const listing saved = files();
    const size_t size = info_of(head).byte_count, flips[] = {0, 12, size / 2},
                 cuts[] = {0, size - 1};
    uint8_t *bytes = memcpy(allocate(size, 1), info_of(head).bytes, size);
    for (size_t i = 0; i < COUNT(flips) + COUNT(cuts); i++) {
        const bool flip = i < COUNT(flips);
        memcpy(bytes, info_of(head).bytes, size);
        bytes[flip ? flips[i] : 0] ^= flip ? 64 : 0;
        OK(lk_write_whole(saved.last, bytes, flip ? size : cuts[i - COUNT(flips)]));
        assert_true(builds(m, LK_HEAD_RISK) && m->setup.cached);
        assert_true(file_holds(saved.last, m, head) && files().count == 1);
    }
    free(bytes);
    lk_head_destroy(head);
    model_destroy(m);
}

TEST(a_cache_that_cannot_be_written_costs_only_time)
{
    model *m = model_create(1);
    OK(lk_write_whole(in_folder("file"), "", 0));
    char under_a_file[PATH_ROOM];
    m->setup.folder = memcpy(under_a_file, in_folder("file/cache"), PATH_ROOM);
    assert_true(builds(m, 0) && !m->setup.cached && builds(m, 0));
    model_destroy(m);
}

TEST(the_cache_stays_within_its_size_and_removes_only_its_own)
{
    model *m = model_create(1);
    lk_head *head = head_of(m, 0);
    OK(lk_head_save(head, in_folder("mine.lkhead")));
    m->setup.max_bytes = 3 * info_of(head).byte_count;
    for (size_t step = 1; step < 6; step++) {
        m->toy->values[0] += 1;
        assert_true(builds(m, 0) && !builds(m, 0));
        assert_int_equal(files().count, 1 + (step < 2 ? 2 : 3));
    }
    m->setup.max_bytes = 1;
    assert_true(builds(m, 0.5) && !builds(m, 0.5) && files().count == 2);
    lk_head_destroy(head);
    model_destroy(m);
}

static bool fail_to_decode(void *context, const int32_t *tokens, size_t n, size_t position,
                           float *hidden, float *logits)
{
    return position < 5 && decode(context, tokens, n, position, hidden, logits);
}

TEST(a_failure_makes_no_head_and_no_file)
{
    model *m = model_create(1);
    const lk_head_weights *weights = &m->toy->weights;
    lk_head *head = NULL;
    m->setup.decode = fail_to_decode;
    EXPECT_STATUS(lk_head_open_or_build(weights, 0, &m->setup, &head), LK_ERR_CALLBACK);
    m->setup.decode = NULL;
    EXPECT_STATUS(lk_head_open_or_build(weights, 0, &m->setup, &head), LK_ERR_FILE);
    REFUSED(lk_head_open_or_build(weights, 1, &m->setup, &head));
    REFUSED(lk_head_open_or_build(NULL, 0, &m->setup, &head));
    REFUSED(lk_head_open_or_build(weights, 0, NULL, &head));
    REFUSED(lk_head_open_or_build(weights, 0, &m->setup, NULL));
    EXPECT_STATUS(lk_head_load(weights, in_folder("missing"), &head), LK_ERR_FILE);
    assert_int_equal(errno, ENOENT);
    REFUSED(lk_head_load(weights, folder, &head));
    REFUSED(lk_head_load(weights, NULL, &head));
    REFUSED(lk_head_save(NULL, in_folder("index")));
    assert_true(!head && files().count == 0);

    head = toy_head(m->toy, 0, 0);
    REFUSED(lk_head_save(head, ""));
    REFUSED(lk_head_save(head, folder));
    EXPECT_STATUS(lk_head_save(head, in_folder("missing/index")), LK_ERR_FILE);
    assert_int_equal(errno, ENOENT);
    lk_head_destroy(head);
    model_destroy(m);
}

TEST(a_save_removes_an_abandoned_draft_and_leaves_one_that_is_being_written)
{
    model *m = model_create(1);
    lk_head *head = toy_head(m->toy, 0, 0);
    FILE *draft;
    assert_int_equal(lk_temp_create(in_folder(".logitkit-draft-000"), "other", &draft), 0);
    OK(lk_head_save(head, in_folder("index")));
    assert_int_equal(files().count, 2);
    (void)fclose(draft);
    OK(lk_head_save(head, in_folder("index")));
    assert_true(files().count == 1 && file_holds(in_folder("index"), m, head));
    lk_head_destroy(head);
    model_destroy(m);
}

/* ---- Other processes ----------------------------------------------------- */

#if defined(LK_POSIX_FILES)

/* Past the limit on a file's size, a write ends the process, or fails as on a full disk. */
static int save_in_a_child(const lk_head *head, void (*on_limit)(int))
{
    if (fork() == 0) {
        (void)signal(SIGXFSZ, on_limit);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, 1000});
        _exit(lk_head_save(head, in_folder("index")) == LK_ERR_FILE && errno == EFBIG ? 0 : 1);
    }
    int status = 0;
    wait(&status);
    return status;
}

TEST(a_full_disk_or_a_kill_leaves_the_old_file_and_the_next_save_tidies_up)
{
    model *m = model_create(1);
    lk_head *old = toy_head(m->toy, 0, 1), *later = toy_head(m->toy, 0, 2);
    OK(lk_head_save(old, in_folder("index")));
    assert_int_equal(save_in_a_child(later, SIG_IGN), 0);
    assert_true(files().count == 1 && file_holds(in_folder("index"), m, old));
    const int status = save_in_a_child(later, SIG_DFL);
    assert_true(WIFSIGNALED(status));
    assert_true(files().count == 2 && file_holds(in_folder("index"), m, old));
    OK(lk_head_save(later, in_folder("another")));
    assert_true(files().count == 2 && file_holds(in_folder("another"), m, later));
    lk_head_destroy(old);
    lk_head_destroy(later);
    model_destroy(m);
}

TEST(many_writers_all_succeed_and_a_reader_always_gets_a_whole_index)
{
    enum { WRITERS = 6 };
    model *m = model_create(1);
    lk_head *heads[] = {toy_head(m->toy, 0, 1), toy_head(m->toy, 0.1, 2)};
    for (int writer = 0; writer < WRITERS; writer++) {
        if (fork() != 0)
            continue;
        for (size_t i = 0; i < scaled(30); i++) {
            lk_head *loaded = NULL;
            if (lk_head_save(heads[writer % 2], in_folder("index")) != LK_OK ||
                lk_head_load(&m->toy->weights, in_folder("index"), &loaded) != LK_OK)
                _exit(1);
            lk_head_destroy(loaded);
        }
        _exit(0);
    }
    for (int status, writer = 0; writer < WRITERS; writer++)
        assert_true(wait(&status) > 0 && status == 0);
    assert_int_equal(files().count, 1);
    lk_head_destroy(heads[0]);
    lk_head_destroy(heads[1]);
    model_destroy(m);
}

TEST(the_index_that_was_used_longest_ago_goes_first)
{
    model *m = model_create(1);
    assert_true(builds(m, 0.25));
    assert_int_equal(utimes(files().last, (struct timeval[]){{.tv_sec = 1}, {.tv_sec = 1}}), 0);
    lk_head *head = head_of(m, 0.125);
    m->setup.max_bytes = 2 * info_of(head).byte_count;
    assert_true(builds(m, 0.5) && !builds(m, 0.125) && builds(m, 0.25));
    lk_head_destroy(head);
    model_destroy(m);
}

#endif

int main(void)
{
    /* Not ASCII, and past Windows' old limit of 260 characters. */
    char parent[32];
    (void)snprintf(parent, sizeof parent, "cache-%d", (int)getpid());
    (void)snprintf(folder, sizeof folder, "%s/Jos\xc3\xa9 \xe8\xaa\x9e%0230d", parent, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_index_is_built_once_for_its_weights_risk_and_seed),
        cmocka_unit_test(opening_a_cached_index_reads_each_row_once),
        cmocka_unit_test(an_index_of_other_weights_under_the_right_name_is_replaced),
        cmocka_unit_test(an_index_has_the_name_that_0_2_0_gave_it),
        cmocka_unit_test(the_sample_states_do_not_depend_on_the_batch),
        cmocka_unit_test(a_damaged_index_is_replaced),
        cmocka_unit_test(a_cache_that_cannot_be_written_costs_only_time),
        cmocka_unit_test(the_cache_stays_within_its_size_and_removes_only_its_own),
        cmocka_unit_test(a_failure_makes_no_head_and_no_file),
        cmocka_unit_test(a_save_removes_an_abandoned_draft_and_leaves_one_that_is_being_written),
#if defined(LK_POSIX_FILES)
        cmocka_unit_test(a_full_disk_or_a_kill_leaves_the_old_file_and_the_next_save_tidies_up),
        cmocka_unit_test(many_writers_all_succeed_and_a_reader_always_gets_a_whole_index),
        cmocka_unit_test(the_index_that_was_used_longest_ago_goes_first),
#endif
    };
    lk_folder_make(parent);
    lk_folder_make(folder);
    const int failures = run_once("cache", tests, COUNT(tests));
    rmdir(folder);
    rmdir(parent);
    return failures;
}
