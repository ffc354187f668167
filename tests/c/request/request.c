/* Requests in other engines' words. */
#include <logitkit/request.h>
#include <math.h>
#include <string.h>

#include "support/runner.h"

#define NUMBER(name, value)     \
    {                           \
        name, .number = (value) \
    }
#define LISTED(...)                                                      \
    {                                                                    \
        "samplers", .words = (const char *[]){__VA_ARGS__},              \
                    .word_count = COUNT(((const char *[]){__VA_ARGS__})) \
    }
#define SEND(s, engine, ...) \
    send(s, engine, (const lk_field[]){__VA_ARGS__}, COUNT(((const lk_field[]){__VA_ARGS__})))

static lk_request last;

static lk_status send(lk_sampler *s, const char *engine, const lk_field *fields, size_t n)
{
    last = (lk_request){sizeof last, engine, fields, .n = n};
    return lk_sampler_set_request(s, &last);
}

static lk_sampler *new_sampler(uint64_t seed)
{
    lk_sampler *s;
    OK(lk_sampler_create(1000, seed, &s));
    return s;
}

static double value_of(const lk_sampler *s, lk_param param)
{
    double value;
    OK(lk_sampler_get(s, param, &value));
    return value;
}

#define EXPECT_SET(s, param, want) EXPECT_NEAR(value_of(s, param), want, 1e-7)

static int32_t drawn_by(lk_sampler *s)
{
    static const float flat[1000];
    int32_t token;
    OK(lk_sample(s, &(lk_row){.logits = flat, .count = COUNT(flat)}, NULL, &token));
    return token;
}

TEST(a_request_replaces_every_parameter_and_keeps_the_history)
{
    lk_sampler *s = new_sampler(0);
    OK(lk_sampler_accept(s, 7));
    OK(SEND(s, "llama.cpp", NUMBER("repeat_penalty", 1.2), NUMBER("n_predict", 9)));
    EXPECT_SET(s, LK_REPETITION_PENALTY, 1.2);
    EXPECT_SET(s, LK_TOP_K, 40);
    OK(SEND(s, "vllm", NUMBER("top_p", 0.5), NUMBER("top_p", 1), NUMBER("presence_penalty", 1)));
    EXPECT_SET(s, LK_REPETITION_PENALTY, 1);
    EXPECT_SET(s, LK_TOP_K, 0);
    EXPECT_SET(s, LK_TOP_P, 1);
    float logits[1000] = {0};
    OK(lk_edited(s, &(lk_row){.logits = (const float[1000]){0}, .count = 1000}, NULL, logits));
    EXPECT_NEAR(logits[7], -1, 0);
    lk_sampler_destroy(s);
}

TEST(parameters_that_no_engine_has_a_field_for_stay)
{
    static const lk_param servers[] = {LK_SKIP_NAN,   LK_LENGTH_LIMIT,         LK_TOP_H,
                                       LK_BANS_YIELD, LK_NO_REPEAT_NGRAM_SIZE, LK_TOP_P_JOINT};
    for (size_t engine = 0; lk_engine_name(engine); engine++) {
        lk_sampler *s = new_sampler(0);
        for (size_t i = 0; i < COUNT(servers); i++)
            OK(lk_sampler_set(s, servers[i], 1));
        OK(lk_sampler_set(s, LK_XTC_PROBABILITY, 1));
        OK(send(s, lk_engine_name(engine), NULL, 0));
        for (size_t i = 0; i < COUNT(servers); i++)
            EXPECT_SET(s, servers[i], 1);
        EXPECT_SET(s, LK_XTC_PROBABILITY, 0);
        lk_sampler_destroy(s);
    }
}

TEST(a_parameter_that_one_request_names_does_not_reach_the_next)
{
    lk_sampler *s = new_sampler(0);
    OK(SEND(s, "vllm", NUMBER("no_repeat_ngram_size", 3)));
    EXPECT_SET(s, LK_NO_REPEAT_NGRAM_SIZE, 3);
    OK(send(s, "vllm", NULL, 0));
    EXPECT_SET(s, LK_NO_REPEAT_NGRAM_SIZE, 0);
    lk_sampler_destroy(s);
}

TEST(of_two_names_for_a_setting_the_same_counts_in_either_order)
{
    static const struct {
        const char *engine, *winner, *loser;
        lk_param param;
    } cases[] = {
        {"llama.cpp", "reasoning_budget_tokens", "thinking_budget_tokens", LK_REASONING_BUDGET},
        {"llama.cpp", "thinking_budget_tokens", "thinking_token_budget", LK_REASONING_BUDGET},
        {"openai", "thinking_token_budget", "reasoning_budget", LK_REASONING_BUDGET},
        {"openai", "repetition_penalty", "repeat_penalty", LK_REPETITION_PENALTY},
        {"ollama", "repeat_penalty", "repetition_penalty", LK_REPETITION_PENALTY},
        {"vllm", "mirostat", "mirostat_mode", LK_MIROSTAT},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        lk_sampler *s = new_sampler(0);
        const lk_field winner = NUMBER(cases[i].winner, 2), loser = NUMBER(cases[i].loser, 1);
        OK(SEND(s, cases[i].engine, winner, loser));
        EXPECT_SET(s, cases[i].param, 2);
        OK(SEND(s, cases[i].engine, loser, winner));
        EXPECT_SET(s, cases[i].param, 2);

        last = (lk_request){sizeof last, cases[i].engine,     &loser,
                            1,           .defaults = &winner, .default_count = 1};
        OK(lk_sampler_set_request(s, &last));
        EXPECT_SET(s, cases[i].param, 1);
        last.n = 0;
        OK(lk_sampler_set_request(s, &last));
        EXPECT_SET(s, cases[i].param, 2);
        last.defaults = NULL;
        REFUSED(lk_sampler_set_request(s, &last));
        lk_sampler_destroy(s);
    }
}

TEST(a_foreign_field_never_turns_off_one_of_the_engines_own)
{
    lk_sampler *s = new_sampler(0);
    OK(SEND(s, "ollama", NUMBER("mirostat", 2), NUMBER("repeat_penalty", 1.2)));
    EXPECT_SET(s, LK_REPETITION_PENALTY, 1.2);
    EXPECT_SET(s, LK_MIROSTAT, 2);
    OK(SEND(s, "llama.cpp", NUMBER("mirostat_mode", 2), NUMBER("dry_multiplier", 1)));
    EXPECT_SET(s, LK_DRY_MULTIPLIER, 1);
    OK(SEND(s, "ollama", NUMBER("mirostat", 2), NUMBER("top_k", 5)));
    EXPECT_SET(s, LK_MIROSTAT, 0);
    OK(SEND(s, "vllm", NUMBER("mirostat", 2), NUMBER("top_k", -1)));
    EXPECT_SET(s, LK_MIROSTAT, 2);
    OK(SEND(s, "vllm", NUMBER("repeat_last_n", 0), NUMBER("presence_penalty", 1)));
    EXPECT_SET(s, LK_PENALTY_WINDOW, -1);
    OK(SEND(s, "llama.cpp", NUMBER("dry_window", 0), NUMBER("dry_multiplier", 1)));
    EXPECT_SET(s, LK_DRY_WINDOW, 64);

    OK(SEND(s, "ollama", LISTED("min_p"), NUMBER("top_k", 5), NUMBER("xtc_probability", 1)));
    EXPECT_SET(s, LK_TOP_K, 5);
    EXPECT_SET(s, LK_TEMPERATURE, 0.8);
    EXPECT_SET(s, LK_XTC_PROBABILITY, 0);
    lk_stage stage;
    OK(lk_sampler_get_order(s, 0, &stage));
    assert_int_equal(stage, LK_STAGE_MIN_P);
    OK(lk_sampler_get_order(s, 2, &stage));
    assert_int_equal(stage, LK_STAGE_TOP_K);
    lk_sampler_destroy(s);
}

TEST(a_random_seed_leaves_the_samplers_own)
{
    static const struct {
        const char *engine;
        double given;
        uint64_t used;
    } cases[] = {{"vllm", -1, 5},   {"llama.cpp", 4294967295.0, 5},
                 {"ollama", -1, 5}, {"vllm", 4294967295.0, UINT32_MAX},
                 {"openai", 0, 0},  {"openai", -2, UINT64_MAX - 1}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        lk_sampler *s = new_sampler(5), *same = new_sampler(cases[i].used);
        OK(SEND(s, cases[i].engine, NUMBER("seed", cases[i].given)));
        OK(send(same, cases[i].engine, NULL, 0));
        for (int draw = 0; draw < 5; draw++)
            assert_int_equal(drawn_by(s), drawn_by(same));
        lk_sampler_destroy(s);
        lk_sampler_destroy(same);
    }
}

TEST(samplers_gives_the_order_and_turns_off_what_it_leaves_out)
{
    const lk_field forms[] = {LISTED("Temp", "min-p"), {"samplers", .text = "tm"}};
    for (size_t i = 0; i < COUNT(forms); i++) {
        lk_sampler *s = new_sampler(0);
        OK(SEND(s, "llama.cpp", forms[i], NUMBER("repeat_penalty", 1.2), NUMBER("top_k", 5)));
        lk_stage first, second;
        OK(lk_sampler_get_order(s, 0, &first));
        OK(lk_sampler_get_order(s, 1, &second));
        assert_true(first == LK_STAGE_TEMPERATURE && second == LK_STAGE_MIN_P);
        EXPECT_SET(s, LK_MIN_P, 0.05);
        EXPECT_SET(s, LK_TOP_K, 0);
        EXPECT_SET(s, LK_REPETITION_PENALTY, 1);
        lk_sampler_destroy(s);
    }
}

TEST(a_refusal_names_its_field_and_changes_nothing)
{
    lk_sampler *s = new_sampler(0);
    REFUSED(SEND(s, "vllm", NUMBER("top_k", 5), NUMBER("top_p", 2)));
    assert_string_equal(last.refused, "top_p");
    assert_string_equal(last.rule, "from 0 to 1");
    EXPECT_STATUS(SEND(s, "llama.cpp", LISTED("top_k", "infill")), LK_ERR_UNSUPPORTED);
    assert_string_equal(last.refused, "samplers");
    EXPECT_STATUS(SEND(s, "ollama", NUMBER("tfs_z", 0.9)), LK_ERR_UNSUPPORTED);
    assert_string_equal(last.refused, "tfs_z");
    REFUSED(SEND(s, "transformers", NUMBER("top_k", 5)));
    assert_null(last.refused);
    REFUSED(SEND(s, "vllm", NUMBER(NULL, 5)));
    REFUSED(send(s, "vllm", NULL, 1));
    REFUSED(send(NULL, "vllm", NULL, 0));
    REFUSED(lk_sampler_set_request(s, NULL));
    EXPECT_SET(s, LK_TOP_K, 0);
    lk_sampler_destroy(s);
}

TEST(each_number_in_the_table_goes_to_a_parameter)
{
    const lk_field_info *info;
    lk_param param;
    for (size_t i = 0; (info = lk_field_describe(i)); i++)
        if (strcmp(info->form, "number") == 0)
            OK(lk_param_find(info->setting, &param));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_replaces_every_parameter_and_keeps_the_history),
        cmocka_unit_test(parameters_that_no_engine_has_a_field_for_stay),
        cmocka_unit_test(a_parameter_that_one_request_names_does_not_reach_the_next),
        cmocka_unit_test(of_two_names_for_a_setting_the_same_counts_in_either_order),
        cmocka_unit_test(a_foreign_field_never_turns_off_one_of_the_engines_own),
        cmocka_unit_test(a_random_seed_leaves_the_samplers_own),
        cmocka_unit_test(samplers_gives_the_order_and_turns_off_what_it_leaves_out),
        cmocka_unit_test(a_refusal_names_its_field_and_changes_nothing),
        cmocka_unit_test(each_number_in_the_table_goes_to_a_parameter),
    };
    return run_once("request", tests, COUNT(tests));
}
