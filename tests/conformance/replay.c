/* The recorded results of transformers, llama.cpp and vLLM, which `./dev record-peers` writes.
 *
 * A file is words and numbers. A list starts with its length. `edited` lists the logits that
 * differ from the row's, and `kept` the survivors with their probabilities. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/runner.h"

#define ROOM 256 /* for a row or a list */
#define WORD 64

/* The peers round z / T to float32, which is about this coarse for the logits recorded. */
#define PROBABILITY_MARGIN 2e-4
#define ADAPTIVE_MARGIN 1e-3 /* adaptive-p magnifies that error */

typedef struct {
    FILE *file;
    char word[WORD];
    size_t seed;
    lk_sampler *sampler;
    float logits[ROOM];
    lk_row row;
} replay;

static const char *next_word(replay *r)
{
    EXPECT(fscanf(r->file, "%63s", r->word) == 1, "the file ends in case %zu", r->seed);
    return r->word;
}

static void expect_word(replay *r, const char *want)
{
    EXPECT(strcmp(next_word(r), want) == 0, "case %zu: %s in place of %s", r->seed, r->word, want);
}

static double next_number(replay *r)
{
    char *end;
    double value = strtod(next_word(r), &end);
    EXPECT(*end == '\0', "case %zu: %s is no number", r->seed, r->word);
    return value;
}

static size_t next_below(replay *r, size_t bound)
{
    double value = next_number(r);
    EXPECT(value >= 0 && value < (double)bound, "case %zu: %s is out of range", r->seed, r->word);
    return (size_t)value;
}

static size_t next_ids(replay *r, int32_t *ids, size_t room)
{
    size_t n = next_below(r, room);
    for (size_t i = 0; i < n; i++)
        ids[i] = (int32_t)next_below(r, r->row.count);
    return n;
}

static size_t next_pairs(replay *r, int32_t *ids, float *values)
{
    size_t n = next_below(r, ROOM);
    for (size_t i = 0; i < n; i++) {
        ids[i] = (int32_t)next_below(r, r->row.count);
        values[i] = (float)next_number(r);
    }
    return n;
}

static void open_case(replay *r)
{
    char preset[WORD];
    expect_word(r, "case");
    r->seed = (size_t)next_number(r);
    memcpy(preset, next_word(r), WORD);
    expect_word(r, "row");
    r->row = (lk_row){.logits = r->logits, .count = next_below(r, ROOM)};
    for (size_t i = 0; i < r->row.count; i++)
        r->logits[i] = (float)next_number(r);
    OK(lk_sampler_create(r->row.count, 0, &r->sampler));
    OK(lk_sampler_preset(r->sampler, preset));
}

/* In a sequence bias, each sequence is followed by its value. */
static lk_status set_sequences(replay *r, lk_list_name name)
{
    int32_t tokens[ROOM];
    float bias[ROOM], *values = name == LK_LIST_SEQUENCE_BIAS ? bias : NULL;
    size_t lengths[ROOM], n = next_below(r, ROOM), used = 0;
    for (size_t i = 0; i < n; i++) {
        lengths[i] = next_ids(r, tokens + used, ROOM - used);
        used += lengths[i];
        if (values)
            values[i] = (float)next_number(r);
    }
    return lk_sampler_set_list(r->sampler, name, &(lk_token_list){tokens, n, lengths, values});
}

/* Applies the line that starts with the present word. */
static lk_status apply_setting(replay *r)
{
    static const struct {
        const char *name;
        lk_status (*set)(lk_sampler *, const int32_t *, size_t);
    } id_lists[] = {
        {"prompt", lk_sampler_prompt},       {"output", lk_sampler_accept_n},
        {"allowed", lk_sampler_set_allowed}, {"stop_tokens", lk_sampler_set_stop_tokens},
        {"source", lk_sampler_set_source},
    };
    int32_t ids[ROOM];
    float bias[ROOM];
    for (size_t i = 0; i < COUNT(id_lists); i++)
        if (strcmp(r->word, id_lists[i].name) == 0)
            return id_lists[i].set(r->sampler, ids, next_ids(r, ids, ROOM));
    if (strcmp(r->word, "bias") == 0)
        return lk_sampler_set_bias(r->sampler, ids, bias, next_pairs(r, ids, bias));
    if (strcmp(r->word, "banned_sequences") == 0)
        return set_sequences(r, LK_LIST_BANNED_SEQUENCES);
    if (strcmp(r->word, "dry_breakers") == 0)
        return set_sequences(r, LK_LIST_DRY_BREAKERS);
    if (strcmp(r->word, "sequence_bias") == 0)
        return set_sequences(r, LK_LIST_SEQUENCE_BIAS);
    if (strcmp(r->word, "begin_suppress_tokens") == 0)
        return lk_sampler_set_list(r->sampler, LK_LIST_BEGIN_SUPPRESS_TOKENS,
                                   &(lk_token_list){.tokens = ids, .n = next_ids(r, ids, ROOM)});
    if (strcmp(r->word, "mu") == 0)
        return lk_sampler_set_mu(r->sampler, next_number(r));
    EXPECT(strcmp(r->word, "set") == 0, "case %zu: unknown line %s", r->seed, r->word);
    lk_param param;
    OK(lk_param_find(next_word(r), &param));
    return lk_sampler_set(r->sampler, param, next_number(r));
}

static void check_edited(replay *r)
{
    int32_t ids[ROOM];
    float changed[ROOM], want[ROOM], got[ROOM];
    size_t n = next_pairs(r, ids, changed);
    memcpy(want, r->logits, sizeof want);
    for (size_t i = 0; i < n; i++)
        want[ids[i]] = changed[i];
    OK(lk_edited(r->sampler, &r->row, NULL, got));
    for (size_t i = 0; i < r->row.count; i++)
        EXPECT(got[i] == want[i], "case %zu: logit %zu is %.9g, the peer's %.9g", r->seed, i,
               got[i], want[i]);
}

static void check_kept(replay *r)
{
    int32_t ids[ROOM], survivors[ROOM];
    float want[ROOM], got[ROOM];
    bool kept[ROOM] = {false};
    double target;
    OK(lk_sampler_get(r->sampler, LK_ADAPTIVE_TARGET, &target));
    const double margin = target >= 0 ? ADAPTIVE_MARGIN : PROBABILITY_MARGIN;
    expect_word(r, "kept");
    size_t n = next_pairs(r, ids, want), count;
    OK(lk_survivors(r->sampler, &r->row, NULL, survivors, NULL, ROOM, &count));
    OK(lk_distribution(r->sampler, &r->row, NULL, got));
    EXPECT(count == n, "case %zu: %zu survivors, the peer's %zu", r->seed, count, n);
    for (size_t i = 0; i < count; i++)
        kept[survivors[i]] = true;
    for (size_t i = 0; i < n; i++)
        EXPECT(kept[ids[i]] && fabsf(got[ids[i]] - want[i]) <= margin * want[i] + 1e-11,
               "case %zu: token %d has probability %g, the peer's %g", r->seed, (int)ids[i],
               got[ids[i]], want[i]);
}

static void replay_file(const char *path)
{
    replay r = {.file = fopen(path, "r")};
    EXPECT(r.file, "cannot open %s", path);
    while (strcmp(next_word(&r), "cases") != 0)
        continue;
    size_t cases = (size_t)next_number(&r);
    EXPECT(cases > 0, "%s holds no case", path);
    for (size_t i = 0; i < cases; i++) {
        open_case(&r);
        while (strcmp(next_word(&r), "edited") != 0)
            OK(apply_setting(&r));
        check_edited(&r);
        check_kept(&r);
        lk_sampler_destroy(r.sampler);
    }
    assert_int_equal(fclose(r.file), 0);
}

TEST(steps_equal_those_of_transformers)
{
    replay_file(RECORDED "/transformers.txt");
}

TEST(steps_equal_those_of_llama_cpp)
{
    replay_file(RECORDED "/llama.cpp.txt");
}

TEST(steps_equal_those_of_vllm)
{
    replay_file(RECORDED "/vllm.txt");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_equal_those_of_transformers),
        cmocka_unit_test(steps_equal_those_of_llama_cpp),
        cmocka_unit_test(steps_equal_those_of_vllm),
    };
    return run_on_every_backend("replay", tests, COUNT(tests));
}
