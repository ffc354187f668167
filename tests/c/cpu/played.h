/* For a test that includes the sources of detection, and plays a CPU and a system to them. They get
 * other names than the library's own, and keep no answers. AS_MACOS and AS_WINDOWS choose a system
 * other than Linux, whose headers are the stand-ins in systems/. */
#ifndef TESTS_CPU_PLAYED_H
#define TESTS_CPU_PLAYED_H

#define lk_cpu_has played_cpu_has
#define lk_cpu_feature played_cpu_feature
#define lk_cpu_describe played_cpu_describe
#define lk_feature_name played_feature_name
#define lk_feature_detect played_feature_detect
#define lk_feature_enable played_feature_enable
#define lk_identify_cpu played_identify_cpu

#include "base/compiler.h"
#include "support/runner.h"

#include <logitkit/cpu.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

#undef lk_shared_get
#define lk_shared_get(shared) 0

#if defined(AS_MACOS)
#undef __linux__
#define __APPLE__
#elif defined(AS_WINDOWS)
#undef __linux__
#define _WIN32
#endif

static inline void expect_features(const char *names)
{
    char listed[1024] = "";
    for (size_t i = 0, used = 0; lk_cpu_feature(i); i++) {
        used += (size_t)snprintf(listed + used, sizeof listed - used, " %s", lk_cpu_feature(i));
        assert_true(lk_cpu_has(lk_cpu_feature(i)));
    }
    assert_string_equal(listed + 1, names);
}

static inline lk_cpu_info described(void)
{
    lk_cpu_info info;
    memset(&info, 0xff, sizeof info);
    info.size = sizeof info;
    OK(lk_cpu_describe(&info));
    return info;
}

static inline void expect_identity(const char *vendor, const char *name, uint32_t family,
                                   uint32_t model)
{
    const lk_cpu_info info = described();
    assert_string_equal(info.vendor, vendor);
    assert_string_equal(info.name, name);
    assert_int_equal(info.family, family);
    assert_int_equal(info.model, model);
}

#endif
