/* src/cpu/arm.c on what Linux, macOS and Windows say of CPUs that QEMU lacks. */
#include "c/cpu/played.h"

static struct {
    unsigned long long hwcaps[2], midr;
    int sve_bytes;
} cpu;

/* Only Linux is asked this way. */
__attribute__((unused)) static int play_prctl(int question, ...)
{
    enum { INHERITED = 1 << 17 }; /* a flag beside the length */
    return question == PR_SVE_GET_VL && cpu.sve_bytes ? cpu.sve_bytes | INHERITED : -1;
}

#undef LK_X86_64
#undef LK_ARM64
#undef LK_READ_MIDR
#undef LK_READ_VL
#define LK_ARM64
#define LK_READ_MIDR(out) ((out) = cpu.midr)
#define LK_READ_VL(streaming, out) ((out) = (streaming) ? 64 : 16)
#define getauxval(which) cpu.hwcaps[(which) == AT_HWCAP2]
#define prctl play_prctl

#include "cpu/arm.c"      /* NOLINT(bugprone-suspicious-include) */
#include "cpu/features.c" /* NOLINT(bugprone-suspicious-include) */

#define UP_TO_BF16 "asimd neon atomics fphp asimdhp asimdrdm asimddp asimdfhm i8mm bf16"

#if defined(AS_MACOS)

#define ARM(name, value)                     \
    {                                        \
        "hw.optional.arm." name, NULL, value \
    }

/* Recorded, and cut to the lines near ours: github.com/archspec/archspec-json,
 * tests/targets/darwin-sequoia-m3 and darwin-sequoia-m4. */
#define OF_BOTH                                                                         \
    ARM("FEAT_FHM", 1), ARM("FEAT_DotProd", 1), ARM("FEAT_RDM", 1), ARM("FEAT_LSE", 1), \
        ARM("FEAT_BF16", 1), ARM("FEAT_EBF16", 0), ARM("FEAT_I8MM", 1), ARM("FEAT_FP16", 1)
static const sysctl_entry m3[] = {
    OF_BOTH,
    ARM("FEAT_SME", 0),
    ARM("FEAT_SME2", 0),
    ARM("sme_max_svl_b", 0),
    {"machdep.cpu.brand_string", "Apple M3 Max", 0},
    {NULL, NULL, 0},
};
static const sysctl_entry m4[] = {
    OF_BOTH,
    ARM("FEAT_SME", 1),
    ARM("FEAT_SME2", 1),
    ARM("sme_max_svl_b", 64),
    {"machdep.cpu.brand_string", "Apple M4 Max", 0},
    {NULL, NULL, 0},
};

TEST(cpus_have_their_features_names_and_lengths)
{
    played_sysctls = m3;
    expect_features(UP_TO_BF16);
    expect_identity("Apple", "Apple M3 Max", 0, 0);
    assert_int_equal(described().sme_bits, 0);
    played_sysctls = m4;
    expect_features(UP_TO_BF16 " sme sme2");
    expect_identity("Apple", "Apple M4 Max", 0, 0);
    assert_int_equal(described().sme_bits, 512);
    assert_int_equal(described().sve_bits, 0);
}

#elif defined(AS_WINDOWS)

/* Constructed, with the numbers of the PF_ARM_ constants in winnt.h. */
TEST(cpus_have_their_features_names_and_lengths)
{
    played_midr = 0x511f0011;
    played_features = (const DWORD[]){34, 43, 66, 67, 68, 0};
    expect_features("asimd neon atomics fphp asimdhp asimddp i8mm bf16");
    expect_identity("Qualcomm", "Oryon", 0x51, 1);
    assert_int_equal(described().sve_bits + described().sme_bits, 0);
    played_features = (const DWORD[]){46, 47, 52, 57, 70, 71, 0};
    expect_features("asimd neon sve sve2 svei8mm svebf16 sme sme2");
    assert_int_equal(described().sve_bits, 128);
    assert_int_equal(described().sme_bits, 512);
}

#else

/* The names of AT_HWCAP's and AT_HWCAP2's bits from the lowest on, as in Linux's asm/hwcap.h. */
static const char *const bit_names[] = {
    "fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm jscvt fcma "
    "lrcpc dcpop sha3 sm3 sm4 asimddp sha512 sve asimdfhm dit uscat ilrcpc flagm ssbs sb paca "
    "pacg ",
    "dcpodp sve2 sveaes svepmull svebitperm svesha3 svesm4 flagm2 frint svei8mm svef32mm svef64mm "
    "svebf16 i8mm bf16 dgh rng bti ",
};

/* Rebuilds the two words from the "Features" of /proc/cpuinfo, which Linux prints from them. */
static void play(const char *line, uint32_t midr, int sve_bytes)
{
    char name[32];
    memset(&cpu, 0, sizeof cpu);
    for (int word = 0; word < 2; word++) {
        const char *at = bit_names[word];
        for (int bit = 0; *at; bit++, at = strchr(at, ' ') + 1) {
            snprintf(name, sizeof name, " %.*s ", (int)strcspn(at, " "), at);
            cpu.hwcaps[word] |= (unsigned long long)(strstr(line, name) != NULL) << bit;
        }
    }
    cpu.midr = midr;
    cpu.sve_bytes = sve_bytes;
}

/* The lines and MIDR's fields are recorded: github.com/hrw/arm-socs-table, cpuinfo-data/graviton3
 * and graviton4. The vector lengths are constructed. */
TEST(cpus_have_their_features_names_and_lengths)
{
    play(" fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm jscvt "
         "fcma lrcpc dcpop sha3 sm3 sm4 asimddp sha512 sve asimdfhm dit uscat ilrcpc flagm ssbs "
         "paca pacg dcpodp svei8mm svebf16 i8mm bf16 dgh rng ",
         0x411fd401, 32);
    expect_features(UP_TO_BF16 " sve svei8mm svebf16");
    expect_identity("ARM", "Neoverse-V1", 0x41, 0xd40);
    assert_int_equal(described().sve_bits, 256);

    play(" fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm jscvt "
         "fcma lrcpc dcpop sha3 asimddp sha512 sve asimdfhm dit uscat ilrcpc flagm ssbs sb paca "
         "pacg dcpodp sve2 sveaes svepmull svebitperm svesha3 flagm2 frint svei8mm svebf16 i8mm "
         "bf16 dgh rng bti ",
         0x410fd4f1, 16);
    expect_features(UP_TO_BF16 " sve sve2 svei8mm svebf16");
    expect_identity("ARM", "Neoverse-V2", 0x41, 0xd4f);
    assert_int_equal(described().sve_bits, 128);
    assert_int_equal(described().sme_bits, 0);

    /* Constructed: a kernel that would fault the reading of MIDR. */
    play(" fp asimd ", 0x410fd4f1, 0);
    expect_features("asimd neon");
    expect_identity("", "", 0, 0);
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cpus_have_their_features_names_and_lengths),
    };
    (void)cpu;
    return run_once("Arm", tests, COUNT(tests));
}
