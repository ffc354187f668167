/* src/cpu/x86.c on the registers of CPUs that QEMU lacks, as Linux and as macOS would run it. */
#include "c/cpu/played.h"
#include "c/cpu/x86_records.h"
#include "cpu/backend.h"

static x86_record cpu;
static int xgetbv_runs, amx_requests;
static bool amx_refused;

static uint32_t *words_of(uint32_t leaf, uint32_t subleaf)
{
    for (size_t i = 0; i < COUNT(cpu.leaves); i++)
        if (cpu.leaves[i].leaf == leaf && cpu.leaves[i].subleaf == subleaf)
            return cpu.leaves[i].words;
    return NULL;
}

/* A leaf that is not in the record has every bit set, as junk may. */
static void play_cpuid(uint32_t leaf, uint32_t subleaf, uint32_t *out)
{
    for (int i = 0; i < 4; i++)
        out[i] = words_of(leaf, subleaf) ? words_of(leaf, subleaf)[i] : UINT32_MAX;
}

/* Only Linux is asked this way. */
__attribute__((unused)) static long play_arch_prctl(long call, long request, long component)
{
    EXPECT(call == 158 && request == 0x1023 && component == 18, "not ARCH_REQ_XCOMP_PERM");
    amx_requests++;
    return amx_refused ? -1 : 0;
}

#undef LK_CPUID
#undef LK_READ_XCR0
#define LK_CPUID play_cpuid
#define LK_READ_XCR0(out) (xgetbv_runs++, (out) = cpu.xcr0)
#define syscall play_arch_prctl

#include "cpu/features.c" /* NOLINT(bugprone-suspicious-include) */
#include "cpu/x86.c"      /* NOLINT(bugprone-suspicious-include) */

static void play(const x86_record *record)
{
    cpu = *record;
    xgetbv_runs = amx_requests = 0;
    amx_refused = false;
}

#if defined(AS_MACOS)

/* Constructed: a server's registers, in a thread that has yet to use AVX-512. */
static bool has_on_macos(const char *name, const char *darwin, bool offered)
{
    play(&sapphire_rapids);
    cpu.xcr0 = 7;
    const sysctl_entry entries[] = {
        {"kern.osrelease", darwin, 0}, {"hw.optional.avx512f", NULL, offered}, {NULL, NULL, 0}};
    played_sysctls = entries;
    const bool has = lk_cpu_has(name);
    played_sysctls = NULL;
    return has;
}

TEST(avx512_counts_before_its_first_use_once_signals_keep_its_masks)
{
    assert_false(has_on_macos("avx512f", "20.6.0", true));
    assert_false(has_on_macos("avx512f", "21.2.0", true));
    assert_true(has_on_macos("avx512f", "21.3.0", true));
    assert_true(has_on_macos("avx512_vnni", "22.1.0", true));
    assert_false(has_on_macos("avx512f", "22.1.0", false));
    assert_true(has_on_macos("avx2", "20.6.0", false));
    assert_false(has_on_macos("amx_tile", "22.1.0", true));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(avx512_counts_before_its_first_use_once_signals_keep_its_masks),
    };
    return run_once("x86 on macOS", tests, COUNT(tests));
}

#else

#define BEFORE_AVX "sse sse2 pni ssse3 sse4_1 sse4_2 sse4.2 popcnt bmi1 bmi2 gfni"
#define UP_TO_AVX2 BEFORE_AVX " avx fma f16c avx2"
#define AVX512_OF_ZEN_4                                                               \
    " avx512f avx512cd avx512bw avx512dq avx512vl avx512ifma avx512vbmi avx512_vbmi2" \
    " avx512_vnni avx512_bitalg avx512_vpopcntdq avx512_bf16"
#define AMX " amx_tile amx_int8 amx_bf16"

TEST(recorded_cpus_have_their_features_and_names)
{
    play(&alder_lake);
    expect_features(UP_TO_AVX2 " avx_vnni");
    expect_identity("GenuineIntel", "12th Gen Intel(R) Core(TM) i9-12900K", 6, 151);
    play(&sapphire_rapids);
    expect_features(UP_TO_AVX2 " avx_vnni" AVX512_OF_ZEN_4 " avx512_fp16" AMX);
    expect_identity("GenuineIntel", "Intel(R) Xeon(R) w7-2475X", 6, 143);
    play(&granite_rapids);
    expect_features(UP_TO_AVX2 " avx_vnni" AVX512_OF_ZEN_4 " avx512_fp16 avx10 avx10_1" AMX
                               " amx_fp16");
    expect_identity("GenuineIntel", "Intel(R) Xeon(R) 658X", 6, 173);
    play(&zen_4);
    expect_features(UP_TO_AVX2 AVX512_OF_ZEN_4);
    expect_identity("AuthenticAMD", "AMD EPYC", 25, 17);
    play(&zen_5);
    expect_features(UP_TO_AVX2 " avx_vnni" AVX512_OF_ZEN_4);
    expect_identity("AuthenticAMD", "AMD Ryzen 9 9950X 16-Core Processor", 26, 68);
}

/* From here on the records are altered, and so constructed. */

TEST(avx10_has_a_version_only_where_it_may_be_used)
{
    play(&granite_rapids);
    assert_int_equal(described().avx10_version, 1);
    words_of(0x24, 0)[EBX]++;
    assert_int_equal(described().avx10_version, 2);
    assert_true(lk_cpu_has("avx10_1") && lk_cpu_has("avx10_2"));
    cpu.xcr0 = 7;
    assert_int_equal(described().avx10_version, 0);
    assert_false(lk_cpu_has("avx10_1"));
    play(&sapphire_rapids);
    assert_int_equal(described().avx10_version, 0);
}

TEST(what_the_system_or_a_hypervisor_withholds_takes_its_extensions_along)
{
    play(&granite_rapids);
    cpu.xcr0 = 0xe7;
    expect_features(UP_TO_AVX2 " avx_vnni" AVX512_OF_ZEN_4 " avx512_fp16 avx10 avx10_1");
    assert_int_equal(amx_requests, 0);
    words_of(7, 0)[EBX] &= ~(1U << 16);
    expect_features(UP_TO_AVX2 " avx_vnni");
    words_of(7, 0)[EAX] = 0; /* the highest subleaf */
    expect_features(UP_TO_AVX2);
    words_of(1, 0)[ECX] &= ~(1U << 28);
    expect_features(BEFORE_AVX);
}

TEST(only_a_question_about_amx_asks_for_it_and_a_refusal_is_not_final)
{
    play(&sapphire_rapids);
    assert_null(lk_cpu_feature(SIZE_MAX));
    assert_true(lk_cpu_has("avx512_bf16"));
    assert_false(lk_cpu_has("amx_fp16"));
    lk_best_backend(lk_cpu_has);
    described();
    assert_int_equal(amx_requests, 0);
    amx_refused = true;
    assert_false(lk_cpu_has("amx_int8"));
    amx_refused = false;
    assert_true(lk_cpu_has("amx_int8"));
    assert_int_equal(amx_requests, 2);
}

TEST(bad_arguments_are_refused)
{
    static const char *const names[] = {NULL, "", "AVX2", "avx2 ", "avx51", "asimd"};
    play(&zen_5);
    for (size_t i = 0; i < COUNT(names); i++)
        assert_false(lk_cpu_has(names[i]));
    REFUSED(lk_cpu_describe(NULL));
    REFUSED(lk_cpu_describe(&(lk_cpu_info){0}));
}

/* Bit numbers from Intel's manual, apart from the library's own. */
enum {
    SSE3 = 0,
    SSSE3 = 9,
    FMA = 12,
    SSE41 = 19,
    SSE42 = 20,
    POPCNT = 23,
    OSXSAVE = 27,
    AVX = 28,
    F16C = 29
};
enum { AVX2 = 5, AVX512F = 16, AVX512DQ = 17, AVX512BW = 30, AVX512VL = 31 };

#define BIT(number) (1U << (number))
#define ALL UINT32_MAX

static lk_backend_id choice(uint32_t highest_leaf, uint32_t ecx, uint32_t ebx, uint64_t xcr0)
{
    play(&zen_5);
    words_of(0, 0)[EAX] = highest_leaf;
    words_of(1, 0)[ECX] = ecx;
    words_of(7, 0)[EBX] = ebx;
    cpu.xcr0 = (uint32_t)xcr0;
    return lk_best_backend(lk_cpu_has);
}

TEST(avx2_without_osxsave_is_portable_and_xgetbv_never_runs)
{
    assert_int_equal(choice(13, ALL & ~BIT(OSXSAVE), ALL, 0xe7), LK_PORTABLE);
    assert_int_equal(xgetbv_runs, 0);
}

TEST(registers_that_the_system_does_not_save_are_not_used)
{
    assert_int_equal(choice(13, ALL, ALL, 7), LK_AVX2);
    for (uint64_t xcr0 = 0; xcr0 < 256; xcr0++) {
        lk_backend_id wanted = (xcr0 & 0xe6) == 0xe6 ? LK_AVX512
                               : (xcr0 & 6) == 6     ? LK_AVX2
                                                     : LK_PORTABLE;
        assert_int_equal(choice(13, ALL, ALL, xcr0), wanted);
    }
}

TEST(each_feature_that_a_backend_is_compiled_for_is_required_and_no_other)
{
    const uint32_t sse = BIT(SSE3) | BIT(SSSE3) | BIT(SSE41) | BIT(SSE42) | BIT(POPCNT);
    const uint32_t ecx = sse | BIT(FMA) | BIT(OSXSAVE) | BIT(AVX) | BIT(F16C);
    const uint32_t avx512 = BIT(AVX512F) | BIT(AVX512DQ) | BIT(AVX512BW) | BIT(AVX512VL);
    assert_int_equal(choice(1, sse, 0, 0), LK_PORTABLE);
    assert_int_equal(choice(7, ecx, BIT(AVX2), 7), LK_AVX2);
    assert_int_equal(choice(7, ecx, BIT(AVX2) | avx512, 0xe7), LK_AVX512);
    for (int bit = 0; bit < 32; bit++) {
        lk_backend_id wanted = sse & BIT(bit)   ? LK_SCALAR
                               : ecx & BIT(bit) ? LK_PORTABLE
                                                : LK_AVX512;
        assert_int_equal(choice(7, ~BIT(bit), ALL, 0xe7), wanted);
        wanted = bit == AVX2 ? LK_PORTABLE : avx512 & BIT(bit) ? LK_AVX2 : LK_AVX512;
        assert_int_equal(choice(7, ALL, ~BIT(bit), 0xe7), wanted);
    }
}

TEST(leaves_past_the_highest_are_not_believed)
{
    assert_int_equal(choice(6, ALL, ALL, 0xe7), LK_PORTABLE);
    assert_int_equal(choice(0, ALL, ALL, 0xe7), LK_SCALAR);
    assert_int_equal(xgetbv_runs, 0);
}

int main(void)
{
    const struct CMUnitTest detection[] = {
        cmocka_unit_test(recorded_cpus_have_their_features_and_names),
        cmocka_unit_test(avx10_has_a_version_only_where_it_may_be_used),
        cmocka_unit_test(what_the_system_or_a_hypervisor_withholds_takes_its_extensions_along),
        cmocka_unit_test(only_a_question_about_amx_asks_for_it_and_a_refusal_is_not_final),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    const struct CMUnitTest backends[] = {
        cmocka_unit_test(avx2_without_osxsave_is_portable_and_xgetbv_never_runs),
        cmocka_unit_test(registers_that_the_system_does_not_save_are_not_used),
        cmocka_unit_test(each_feature_that_a_backend_is_compiled_for_is_required_and_no_other),
        cmocka_unit_test(leaves_past_the_highest_are_not_believed),
    };
    int status = run_once("x86 on Linux", detection, COUNT(detection));
    if (WITH_X86_BACKENDS)
        status |= run_once("backends by registers", backends, COUNT(backends));
    return status;
}

#endif
