/* An AArch64 CPU's features. Only the kernel may read its registers, so each system is asked. */
#include "cpu/features.h"

#if defined(LK_ARM64)

#include <string.h>

#define IN_HWCAP2(bit) (64 + (bit))
#define FEAT(name) "hw.optional.arm.FEAT_" name
#define BASELINE 2 /* the first features are part of the architecture */

/* NULL or 0 where a system cannot be asked. */
static const struct {
    const char *name;
    unsigned hwcap;     /* Linux: its bit in AT_HWCAP */
    unsigned windows;   /* the PF_ARM_ number for IsProcessorFeaturePresent */
    const char *sysctl; /* macOS */
} features[] = {
    {"asimd", 0, 0, NULL},
    {"neon", 0, 0, NULL}, /* its better known name */
    {"atomics", 8, 34, FEAT("LSE")},
    {"fphp", 9, 67, FEAT("FP16")},
    {"asimdhp", 10, 67, FEAT("FP16")},
    {"asimdrdm", 12, 0, FEAT("RDM")},
    {"asimddp", 20, 43, FEAT("DotProd")},
    {"asimdfhm", 23, 0, FEAT("FHM")},
    {"i8mm", IN_HWCAP2(13), 66, FEAT("I8MM")},
    {"bf16", IN_HWCAP2(14), 68, FEAT("BF16")},
    {"sve", 22, 46, NULL},
    {"sve2", IN_HWCAP2(1), 47, NULL},
    {"sve2p1", IN_HWCAP2(36), 48, NULL},
    {"svei8mm", IN_HWCAP2(9), 57, NULL},
    {"svebf16", IN_HWCAP2(12), 52, NULL},
    {"sme", IN_HWCAP2(23), 70, FEAT("SME")},
    {"sme2", IN_HWCAP2(37), 71, FEAT("SME2")},
    {"sme2p1", IN_HWCAP2(38), 72, FEAT("SME2p1")},
};

#if defined(__linux__) || (defined(_WIN32) && __STDC_HOSTED__)
/* MIDR_EL1 gives a maker and a part as numbers. These are the ones that commonly run models. */
static void name_by_midr(uint64_t midr, lk_cpu_info *info)
{
    static const struct {
        uint16_t implementer, part; /* a part of 0 names the maker */
        char name[16];
    } names[] = {
        {0x41, 0, "ARM"},
        {0x46, 0, "Fujitsu"},
        {0x48, 0, "HiSilicon"},
        {0x4e, 0, "NVIDIA"},
        {0x51, 0, "Qualcomm"},
        {0x61, 0, "Apple"},
        {0x6d, 0, "Microsoft"},
        {0xc0, 0, "Ampere"},
        {0x41, 0xd03, "Cortex-A53"},
        {0x41, 0xd05, "Cortex-A55"},
        {0x41, 0xd08, "Cortex-A72"},
        {0x41, 0xd0b, "Cortex-A76"},
        {0x41, 0xd0c, "Neoverse-N1"},
        {0x41, 0xd49, "Neoverse-N2"},
        {0x41, 0xd8e, "Neoverse-N3"},
        {0x41, 0xd40, "Neoverse-V1"},
        {0x41, 0xd4f, "Neoverse-V2"},
        {0x41, 0xd84, "Neoverse-V3"},
        {0x46, 0x001, "A64FX"},
        {0x51, 0x001, "Oryon"},
        {0xc0, 0xac3, "AmpereOne"},
    };
    info->family = midr >> 24 & 0xff;
    info->model = midr >> 4 & 0xfff;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i].implementer == info->family &&
            (!names[i].part || names[i].part == info->model))
            memcpy(names[i].part ? info->name : info->vendor, names[i].name, sizeof names[i].name);
}
#endif

#if defined(__linux__)
#include <sys/auxv.h>
#include <sys/prctl.h>

static bool system_has(size_t feature)
{
    const unsigned bit = features[feature].hwcap;
    return getauxval(bit < 64 ? AT_HWCAP : AT_HWCAP2) >> bit % 64 & 1;
}

static uint32_t vector_bits(int question)
{
    const int answer = prctl(question, 0UL, 0UL, 0UL, 0UL);
    return answer < 0 ? 0 : 8 * ((uint32_t)answer & 0xffff);
}

void lk_identify_cpu(lk_cpu_info *info)
{
    enum { MAY_READ_MIDR = 1 << 11, GET_SVE_LENGTH = 51, GET_SME_LENGTH = 64 };
    uint64_t midr = 0;
    if (getauxval(AT_HWCAP) & MAY_READ_MIDR)
        LK_READ_MIDR(midr);
    name_by_midr(midr, info);
    info->sve_bits = vector_bits(GET_SVE_LENGTH);
    info->sme_bits = vector_bits(GET_SME_LENGTH);
}

#elif defined(__APPLE__)
#include <sys/sysctl.h>

/* 0 if this release of macOS does not know the name. */
static uint32_t sysctl_number(const char *name)
{
    uint64_t value = 0; /* some have 32 bits, and the CPU is little-endian */
    sysctlbyname(name, &value, &(size_t){sizeof value}, NULL, 0);
    return (uint32_t)value;
}

static bool system_has(size_t feature)
{
    return features[feature].sysctl && sysctl_number(features[feature].sysctl);
}

void lk_identify_cpu(lk_cpu_info *info)
{
    memcpy(info->vendor, "Apple", sizeof "Apple");
    sysctlbyname("machdep.cpu.brand_string", info->name, &(size_t){sizeof info->name - 1}, NULL, 0);
    info->sme_bits = 8 * sysctl_number("hw.optional.arm.sme_max_svl_b");
}

#elif defined(_WIN32) && __STDC_HOSTED__
#include <windows.h>
#if defined(_MSC_VER)
#pragma comment(lib, "advapi32")
#endif

static bool system_has(size_t feature)
{
    return features[feature].windows && IsProcessorFeaturePresent(features[feature].windows);
}

void lk_identify_cpu(lk_cpu_info *info)
{
    uint64_t midr = 0, sve_bytes = 0, sme_bytes = 0;
    RegGetValueA(HKEY_LOCAL_MACHINE, "HARDWARE\\DESCRIPTION\\System\\CentralProcessor\\0",
                 "CP 4000", RRF_RT_REG_QWORD, NULL, &midr, &(DWORD){sizeof midr});
    name_by_midr(midr, info);
    if (lk_cpu_has("sve"))
        LK_READ_VL(0, sve_bytes);
    if (lk_cpu_has("sme"))
        LK_READ_VL(1, sme_bytes);
    info->sve_bits = 8 * (uint32_t)sve_bytes;
    info->sme_bits = 8 * (uint32_t)sme_bytes;
}

#else
#define system_has(feature) false

void lk_identify_cpu(lk_cpu_info *info)
{
    (void)info;
}
#endif

const char *lk_feature_name(size_t feature)
{
    return feature < sizeof features / sizeof *features ? features[feature].name : NULL;
}

bool lk_feature_detect(size_t feature)
{
    return feature < BASELINE || system_has(feature);
}

bool lk_feature_enable(size_t feature)
{
    (void)feature;
    return true;
}

#endif
