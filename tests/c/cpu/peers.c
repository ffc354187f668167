/* For test_peers.py: prints what logitkit, cpu_features and cpuinfo each say of this CPU, as lines
 * of WHO, a name and a value. With an argument, it prints the cores and caches instead. */
#include <cpuinfo.h>
#include <logitkit/batch.h>
#include <logitkit/cpu.h>
#include <stdio.h>

static void say(const char *who, const char *name, size_t value)
{
    printf("%s %s %zu\n", who, name, value);
}

#if defined(__x86_64__)
#include <cpu_features/cpuinfo_x86.h>

#define ASK(name) say("cpuinfo", #name, cpuinfo_has_x86_##name())

static void ask_cpu_features(void)
{
    const X86Info info = GetX86Info();
    for (X86FeaturesEnum i = 0; i < X86_LAST_; i++)
        say("cpu_features", GetX86FeaturesEnumName(i),
            !!GetX86FeaturesEnumValue(&info.features, i));
    printf("cpu_features vendor %s\ncpu_features name %s\n", info.vendor, info.brand_string);
    say("cpu_features", "family", (size_t)info.family);
    say("cpu_features", "model", (size_t)info.model);
}

static void ask_cpuinfo(void)
{
    ASK(sse), ASK(sse2), ASK(sse3), ASK(ssse3), ASK(sse4_1), ASK(sse4_2), ASK(popcnt), ASK(bmi);
    ASK(bmi2), ASK(gfni), ASK(avx), ASK(fma3), ASK(f16c), ASK(avx2), ASK(avx512f), ASK(avx512cd);
    ASK(avx512bw), ASK(avx512dq), ASK(avx512vl), ASK(avx512ifma), ASK(avx512vbmi), ASK(avx512vbmi2);
    ASK(avx512vnni), ASK(avx512bitalg), ASK(avx512vpopcntdq), ASK(avx512bf16);
}

#else
#include <cpu_features/cpuinfo_aarch64.h>

#define ASK(name) say("cpuinfo", #name, cpuinfo_has_arm_##name())

static void ask_cpu_features(void)
{
    const Aarch64Info info = GetAarch64Info();
    for (Aarch64FeaturesEnum i = 0; i < AARCH64_LAST_; i++)
        say("cpu_features", GetAarch64FeaturesEnumName(i),
            !!GetAarch64FeaturesEnumValue(&info.features, i));
}

static void ask_cpuinfo(void)
{
    ASK(neon), ASK(atomics), ASK(neon_rdm), ASK(neon_fp16_arith), ASK(neon_dot), ASK(sve),
        ASK(sve2);
}
#endif

static int ask_about_cores(void)
{
#if defined(WITH_BATCH)
    lk_topology ours = {.size = sizeof ours};
    if (lk_topology_describe(&ours) != LK_OK)
        return 1;
    const struct cpuinfo_processor *first = cpuinfo_get_processor(0);
    printf("logitkit cores %zu %zu\n", ours.logical_cpus, ours.physical_cores);
    printf("cpuinfo cores %u %u\n", cpuinfo_get_processors_count(), cpuinfo_get_cores_count());
    printf("logitkit caches %zu %zu %zu %zu\n", ours.cache_line_bytes, ours.l1_bytes, ours.l2_bytes,
           ours.l3_bytes);
    printf("cpuinfo caches %u %u %u %u\n", first->cache.l1d->line_size, first->cache.l1d->size,
           first->cache.l2->size, first->cache.l3 ? first->cache.l3->size : 0);
#endif
    return 0;
}

int main(int argc, char **argv)
{
    (void)argv;
    lk_cpu_info info = {.size = sizeof info};
    if (!cpuinfo_initialize() || lk_cpu_describe(&info) != LK_OK)
        return 1;
    if (argc > 1)
        return ask_about_cores();

    for (size_t i = 0; lk_cpu_feature(i); i++)
        say("logitkit", lk_cpu_feature(i), lk_cpu_has(lk_cpu_feature(i)));
    printf("logitkit vendor %s\nlogitkit name %s\n", info.vendor, info.name);
    say("logitkit", "family", info.family);
    say("logitkit", "model", info.model);
    say("logitkit", "sve_bits", info.sve_bits);
    say("logitkit", "sme_bits", info.sme_bits);
    ask_cpu_features();
    ask_cpuinfo();
    return 0;
}
