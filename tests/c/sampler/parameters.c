/* The parameter table, presets, the stage order, and the names of things. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "support/oracle/choices.h"
#include "support/runner.h"

TEST(the_table_gives_each_name_default_and_range)
{
    for (int param = 0; param < PARAM_COUNT; param++) {
        const lk_param_info *info = lk_param_describe((lk_param)param);
        const param_spec *spec = &param_specs[param];
        assert_non_null(info);
        assert_int_equal(info->size, sizeof *info);
        assert_string_equal(info->name, spec->name);
        EXPECT(info->initial == spec->initial && info->whole == spec->whole &&
                   info->least == spec->least && info->greatest == spec->greatest,
               "%s starts at %g and runs from %g to %g", info->name, info->initial, info->least,
               info->greatest);
        assert_true(info->meaning[0] && info->range[0] && !strchr(info->meaning, '\n'));
        lk_param found;
        OK(lk_param_find(spec->name, &found));
        assert_int_equal(found, param);
    }
    assert_null(lk_param_describe((lk_param)(LK_REASONING_SOFT_BIAS + 1)));
    assert_null(lk_param_describe((lk_param)-1));
}

TEST(only_an_exact_name_is_found)
{
    const char *const names[] = {"", "top", "top_p ", "TOP_P", "top-p", "top_pp", NULL};
    lk_param param = LK_MIN_P;
    for (size_t i = 0; i < COUNT(names); i++)
        REFUSED(lk_param_find(names[i], &param));
    assert_int_equal(param, LK_MIN_P);
    REFUSED(lk_param_find("top_p", NULL));
}

TEST(each_parameter_takes_its_range_and_keeps_its_old_value_otherwise)
{
    twin *t = twin_create(10, 0);
    twin_expect_same_settings(t);
    for (int param = 0; param < PARAM_COUNT; param++) {
        double least = param_specs[param].least;
        double greatest = param_specs[param].greatest;
        const double values[] = {
            least,
            greatest,
            nextafter(least, -INFINITY),
            nextafter(greatest, INFINITY),
            least - 1,
            greatest + 1,
            NAN,
            INFINITY,
            -INFINITY,
            0,
            -0.0,
            0.5,
            1,
            1.1,
            2,
            3,
            -1,
            -0.5,
            1e-60,
            1e-40,
            1e39,
            1e300,
            0x1p31,
            0x1p64,
        };
        for (size_t i = 0; i < COUNT(values); i++) {
            twin_set(t, (lk_param)param, values[i]);
            twin_expect_same_settings(t);
        }
    }
    twin_destroy(t);
}

TEST(values_that_slip_through_careless_checks_are_refused)
{
    twin *t = twin_create(10, 0);
    REFUSED(lk_sampler_set(t->sampler, LK_TEMPERATURE, NAN));
    REFUSED(lk_sampler_set(t->sampler, LK_REPETITION_PENALTY, 0));
    REFUSED(lk_sampler_set(t->sampler, LK_REPETITION_PENALTY, 1e-60));
    REFUSED(lk_sampler_set(t->sampler, LK_REPETITION_PENALTY, 1e300));
    REFUSED(lk_sampler_set(t->sampler, (lk_param)(LK_REASONING_SOFT_BIAS + 1), 0));
    REFUSED(lk_sampler_set(t->sampler, (lk_param)-1, 0));
    twin_expect_same_settings(t);
    twin_destroy(t);
}

TEST(a_preset_writes_its_own_settings_and_no_others)
{
    size_t count = 0;
    for (; lk_preset_name(count); count++) {
        for (size_t round = 0; round < 10; round++) {
            rng r = seeded_round(round);
            twin *t = twin_create(100, 0);
            for (int param = 0; param < PARAM_COUNT; param++)
                choose_param(&r, t, (lk_param)param);
            choose_order(&r, t);
            OK(model_preset(&t->m, lk_preset_name(count)));
            OK(lk_sampler_preset(t->sampler, lk_preset_name(count)));
            REFUSED(lk_sampler_preset(t->sampler, "llama"));
            REFUSED(lk_sampler_preset(t->sampler, NULL));
            twin_expect_same_settings(t);
            twin_destroy(t);
        }
        for (size_t earlier = 0; earlier < count; earlier++)
            assert_string_not_equal(lk_preset_name(earlier), lk_preset_name(count));
    }
    assert_int_equal(count, 10);
    assert_null(lk_preset_name(SIZE_MAX));
}

TEST(stages_left_out_of_an_order_follow_in_default_order)
{
    const lk_stage want[] = {LK_STAGE_XTC,         LK_STAGE_TOP_K,   LK_STAGE_TEMPERATURE,
                             LK_STAGE_TOP_N_SIGMA, LK_STAGE_TOP_P,   LK_STAGE_MIN_P,
                             LK_STAGE_TYPICAL,     LK_STAGE_EPSILON, LK_STAGE_ETA,
                             LK_STAGE_XTC};
    twin *t = twin_create(10, 0);
    twin_set_order(t, want, 2);
    assert_memory_equal(t->m.order, want, sizeof t->m.order);
    REFUSED(lk_sampler_set_order(t->sampler, want, COUNT(want)));
    REFUSED(lk_sampler_set_order(t->sampler, (lk_stage[]){LK_STAGE_ETA, LK_STAGE_ETA}, 2));
    REFUSED(lk_sampler_set_order(t->sampler,
                                 (lk_stage[]){LK_STAGE_ETA, (lk_stage)(LK_STAGE_TOP_H + 1)}, 2));
    REFUSED(lk_sampler_set_order(t->sampler, (lk_stage[]){(lk_stage)-1}, 1));
    REFUSED(lk_sampler_set_order(t->sampler, NULL, 1));
    twin_expect_same_settings(t);
    lk_stage stage;
    REFUSED(lk_sampler_get_order(t->sampler, LK_STAGE_TOP_H + 1, &stage));
    twin_set_order(t, NULL, 0);
    twin_expect_same_settings(t);
    twin_destroy(t);
}

TEST(stages_and_statuses_have_names)
{
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        assert_string_equal(lk_stage_name((lk_stage)stage), stage_names[stage]);
    assert_null(lk_stage_name((lk_stage)(LK_STAGE_TOP_H + 1)));
    assert_null(lk_stage_name((lk_stage)-1));
    for (int status = 0; status <= LK_ERR_FILE; status++)
        for (int other = -1; other < status; other++)
            assert_string_not_equal(lk_status_string((lk_status)status),
                                    lk_status_string((lk_status)other));
    assert_non_null(lk_status_string((lk_status)(LK_ERR_FILE + 1)));
}

TEST(the_library_has_the_version_of_its_header)
{
    char version[32];
    (void)snprintf(version, sizeof version, "%d.%d.%d", LK_VERSION_MAJOR, LK_VERSION_MINOR,
                   LK_VERSION_PATCH);
    assert_string_equal(lk_version(), version);
}

TEST(exactly_the_available_backends_can_be_selected)
{
    const char *const names[] = {"scalar", "portable", "avx2", "avx512", "neon"};
    size_t available = 0;
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *next = lk_backend_available(available);
        bool runs = next && strcmp(next, names[i]) == 0;
        EXPECT_STATUS(lk_backend_select(names[i]), runs ? LK_OK : LK_ERR_UNSUPPORTED);
        available += runs;
        assert_string_equal(lk_backend(), lk_backend_available(available - 1));
    }
    assert_null(lk_backend_available(available));
    OK(lk_backend_select("scalar"));
    REFUSED(lk_backend_select("sse2"));
    REFUSED(lk_backend_select(NULL));
    assert_string_equal(lk_backend(), "scalar");
    OK(lk_backend_select("auto"));
    assert_string_equal(lk_backend(), lk_backend_available(available - 1));
    assert_null(lk_cpu_feature(SIZE_MAX));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_gives_each_name_default_and_range),
        cmocka_unit_test(only_an_exact_name_is_found),
        cmocka_unit_test(each_parameter_takes_its_range_and_keeps_its_old_value_otherwise),
        cmocka_unit_test(values_that_slip_through_careless_checks_are_refused),
        cmocka_unit_test(a_preset_writes_its_own_settings_and_no_others),
        cmocka_unit_test(stages_left_out_of_an_order_follow_in_default_order),
        cmocka_unit_test(stages_and_statuses_have_names),
        cmocka_unit_test(the_library_has_the_version_of_its_header),
        cmocka_unit_test(exactly_the_available_backends_can_be_selected),
    };
    return run_once("parameters", tests, COUNT(tests));
}
