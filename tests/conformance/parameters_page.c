/* Keeps docs/reference/parameters.md in step with the library. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/runner.h"

#define LINE 256

static const char *page(void)
{
    static char text[1 << 16];
    FILE *file = fopen(PAGE, "r");
    EXPECT(file, "cannot open %s", PAGE);
    size_t length = fread(text, 1, sizeof text - 1, file);
    assert_int_equal(fclose(file), 0);
    EXPECT(length < sizeof text - 1, "%s has outgrown this test's buffer", PAGE);
    text[length] = '\0';
    return text;
}

static void __attribute__((format(PRINTF_FORMAT, 1, 2))) expect_on_page(const char *format, ...)
{
    char line[LINE];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    EXPECT(length > 0 && strstr(page(), line), "the page lacks: %s", line);
}

static size_t parameter_count(void)
{
    size_t n = 0;
    while (lk_param_describe((lk_param)n))
        n++;
    return n;
}

TEST(each_parameter_has_its_default_and_range)
{
    for (size_t i = 0; i < parameter_count(); i++) {
        const lk_param_info *info = lk_param_describe((lk_param)i);
        expect_on_page("\n| `%s` | %g | %s | ", info->name, info->initial, info->range);
    }
}

TEST(the_tables_hold_no_other_parameter)
{
    static const char heading[] = "| name | default | range | effect |\n|---|---|---|---|";
    size_t rows = 0;
    for (const char *at = strstr(page(), heading); at; at = strstr(at, heading))
        for (at += strlen(heading); at[1] == '|'; at += 1 + strcspn(at + 1, "\n"))
            rows++;
    assert_int_equal(rows, parameter_count());
}

TEST(each_parameter_is_among_the_names_in_other_engines)
{
    const char *start = strstr(page(), "## Names in other engines");
    EXPECT(start, "the section is missing");
    const char *end = start + strlen(start);
    if (strstr(start, "\n## "))
        end = strstr(start, "\n## ");
    for (size_t i = 0; i < parameter_count(); i++) {
        char name[LINE];
        assert_true(snprintf(name, sizeof name, "`%s`", lk_param_describe((lk_param)i)->name) > 0);
        const char *found = strstr(start, name);
        EXPECT(found && found < end, "the section lacks %s", name);
    }
}

static double value_of(const lk_sampler *sampler, lk_param param)
{
    double value;
    OK(lk_sampler_get(sampler, param, &value));
    return value;
}

TEST(each_preset_is_listed_and_task_presets_have_their_values)
{
    for (size_t i = 0; lk_preset_name(i); i++) {
        lk_sampler *sampler;
        OK(lk_sampler_create(1, 0, &sampler));
        OK(lk_sampler_preset(sampler, lk_preset_name(i)));
        double temperature = value_of(sampler, LK_TEMPERATURE);
        if (temperature == 1)
            expect_on_page("\n| `%s` ", lk_preset_name(i));
        else
            expect_on_page("\n| `%s` | %g | %g | %g | %g |\n", lk_preset_name(i), temperature,
                           value_of(sampler, LK_TOP_P), value_of(sampler, LK_FREQUENCY_PENALTY),
                           value_of(sampler, LK_PRESENCE_PENALTY));
        lk_sampler_destroy(sampler);
    }
}

TEST(the_example_of_a_trace_is_true)
{
    lk_sampler *sampler;
    OK(lk_sampler_create(4, 0, &sampler));
    OK(lk_sampler_set(sampler, LK_REPETITION_PENALTY, 2));
    OK(lk_sampler_set(sampler, LK_TOP_P, 0.7));
    OK(lk_sampler_accept(sampler, 1));

    float logits[] = {3.0f, 2.5f, 2.0f, 1.0f};
    lk_row row = {.logits = logits, .count = 4};
    lk_trace_token tokens[4];
    lk_trace trace = {.size = sizeof trace, .n = 4, .tokens = tokens};
    OK(lk_sample_trace(sampler, &row, NULL, &trace));

    for (size_t i = 0; i < trace.phase_count; i++) {
        const lk_trace_phase *phase = &trace.phases[i];
        const lk_trace_cell *cell = &tokens[1].after[i];
        expect_on_page("\n| %s | %zu | %.3f | %.3f | %.2f | %.3f | %u |\n", phase->name,
                       phase->survivors, phase->kept, phase->entropy, cell->logit, cell->prob,
                       (unsigned)cell->rank);
    }
    expect_on_page("`tokens[1].dropped_by` is `\"%s\"`", tokens[1].dropped_by);
    lk_sampler_destroy(sampler);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_parameter_has_its_default_and_range),
        cmocka_unit_test(the_tables_hold_no_other_parameter),
        cmocka_unit_test(each_parameter_is_among_the_names_in_other_engines),
        cmocka_unit_test(each_preset_is_listed_and_task_presets_have_their_values),
        cmocka_unit_test(the_example_of_a_trace_is_true),
    };
    return run_once("parameters_page", tests, COUNT(tests));
}
