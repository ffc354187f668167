/* An x86-64 CPU's features: from CPUID, and from XCR0 for the registers that the system saves. */
#if !defined(_DEFAULT_SOURCE) /* strict C11 hides syscall */
#define _DEFAULT_SOURCE
#endif

#include "cpu/features.h"

#if defined(LK_X86_64)

#include <stdlib.h>
#include <string.h>
#if defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#endif

enum { EAX, EBX, ECX, EDX };
enum { XMM = 0, YMM = 0x06, ZMM = 0xe6, TILES = 0x60000 }; /* the bits of XCR0 that each needs */
#define AVX10_LEAF 0x24

/* The names are those of /proc/cpuinfo. AVX10 and others that it does not show follow its style. */
static const struct {
    const char *name;
    uint8_t leaf, subleaf, word, bit; /* in AVX10's leaf, the least version in place of a bit */
    uint32_t registers;
} features[] = {
    {"sse", 1, 0, EDX, 25, XMM},
    {"sse2", 1, 0, EDX, 26, XMM},
    {"pni", 1, 0, ECX, 0, XMM}, /* SSE3 */
    {"ssse3", 1, 0, ECX, 9, XMM},
    {"sse4_1", 1, 0, ECX, 19, XMM},
    {"sse4_2", 1, 0, ECX, 20, XMM},
    {"sse4.2", 1, 0, ECX, 20, XMM}, /* as compilers spell it */
    {"popcnt", 1, 0, ECX, 23, XMM},
    {"bmi1", 7, 0, EBX, 3, XMM},
    {"bmi2", 7, 0, EBX, 8, XMM},
    {"gfni", 7, 0, ECX, 8, XMM},
    {"avx", 1, 0, ECX, 28, YMM},
    {"fma", 1, 0, ECX, 12, YMM},
    {"f16c", 1, 0, ECX, 29, YMM},
    {"avx2", 7, 0, EBX, 5, YMM},
    {"avx_vnni", 7, 1, EAX, 4, YMM},
    {"avx_vnni_int8", 7, 1, EDX, 4, YMM},
    {"avx_vnni_int16", 7, 1, EDX, 10, YMM},
    {"avx_ne_convert", 7, 1, EDX, 5, YMM},
    {"avx512f", 7, 0, EBX, 16, ZMM},
    {"avx512cd", 7, 0, EBX, 28, ZMM},
    {"avx512bw", 7, 0, EBX, 30, ZMM},
    {"avx512dq", 7, 0, EBX, 17, ZMM},
    {"avx512vl", 7, 0, EBX, 31, ZMM},
    {"avx512ifma", 7, 0, EBX, 21, ZMM},
    {"avx512vbmi", 7, 0, ECX, 1, ZMM},
    {"avx512_vbmi2", 7, 0, ECX, 6, ZMM},
    {"avx512_vnni", 7, 0, ECX, 11, ZMM},
    {"avx512_bitalg", 7, 0, ECX, 12, ZMM},
    {"avx512_vpopcntdq", 7, 0, ECX, 14, ZMM},
    {"avx512_bf16", 7, 1, EAX, 5, ZMM},
    {"avx512_fp16", 7, 0, EDX, 23, ZMM},
    {"avx10", 7, 1, EDX, 19, ZMM},
    {"avx10_1", AVX10_LEAF, 0, EBX, 1, ZMM},
    {"avx10_2", AVX10_LEAF, 0, EBX, 2, ZMM},
    {"amx_tile", 7, 0, EDX, 24, TILES},
    {"amx_int8", 7, 0, EDX, 25, TILES},
    {"amx_bf16", 7, 0, EDX, 22, TILES},
    {"amx_fp16", 7, 1, EAX, 21, TILES},
    {"amx_complex", 7, 1, EDX, 8, TILES},
    {"amx_fp8", 0x1e, 1, EAX, 4, TILES},
};
_Static_assert(sizeof features / sizeof *features <= LK_MOST_FEATURES, "too many features");

/* 0 past the highest leaf or subleaf, where a CPU may answer with junk. */
static uint32_t cpuid(uint32_t leaf, uint32_t subleaf, int word)
{
    uint32_t words[4];
    LK_CPUID(leaf & 0x80000000U, 0, words);
    if (leaf > words[EAX])
        return 0;
    LK_CPUID(leaf, 0, words);
    if (subleaf > words[EAX])
        return 0;
    if (subleaf)
        LK_CPUID(leaf, subleaf, words);
    return words[word];
}

#if defined(__APPLE__)
/* macOS puts AVX-512 in a thread's XCR0 only at its first use. Before macOS 12.2, which is
 * Darwin 21.3, a signal could lose the mask registers. */
static bool macos_saves_zmm(void)
{
    int offered = 0;
    char release[32] = "", *minor;
    sysctlbyname("hw.optional.avx512f", &offered, &(size_t){sizeof offered}, NULL, 0);
    sysctlbyname("kern.osrelease", release, &(size_t){sizeof release - 1}, NULL, 0);
    const long major = strtol(release, &minor, 10);
    return offered && (major > 21 || (major == 21 && strtol(minor + 1, NULL, 10) >= 3));
}
#endif

/* A hypervisor may hide AVX or AVX-512F and leave their extensions' bits set. */
static bool can_use(uint32_t registers)
{
    enum { OSXSAVE = 1 << 27, AVX = 1 << 28, AVX512F = 1 << 16 };
    const uint32_t basics = cpuid(1, 0, ECX);
    if (!(basics & OSXSAVE) || !(basics & AVX)) /* XGETBV faults without the first */
        return false;
    uint32_t saved;
    LK_READ_XCR0(saved);
#if defined(__APPLE__)
    saved = (saved & YMM) == YMM && macos_saves_zmm() ? ZMM : saved & YMM;
#endif
    return (saved & registers) == registers && (registers != ZMM || cpuid(7, 0, EBX) & AVX512F);
}

static uint32_t avx10_version(void)
{
    return lk_cpu_has("avx10") ? cpuid(AVX10_LEAF, 0, EBX) & 0xff : 0;
}

const char *lk_feature_name(size_t feature)
{
    return feature < sizeof features / sizeof *features ? features[feature].name : NULL;
}

bool lk_feature_detect(size_t feature)
{
    if (features[feature].leaf == AVX10_LEAF)
        return avx10_version() >= features[feature].bit;
    const uint32_t bits =
        cpuid(features[feature].leaf, features[feature].subleaf, features[feature].word);
    return bits >> features[feature].bit & 1 &&
           (features[feature].registers == XMM || can_use(features[feature].registers));
}

/* Linux kills a process that uses AMX's tiles without asking. Asking again is harmless. */
bool lk_feature_enable(size_t feature)
{
#if defined(__linux__)
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    if (features[feature].registers == TILES)
        return syscall(SYS_arch_prctl, (long)REQUEST_PERMISSION, (long)TILE_DATA) == 0;
#endif
    (void)feature;
    return true;
}

void lk_identify_cpu(lk_cpu_info *info)
{
    const uint32_t vendor[] = {cpuid(0, 0, EBX), cpuid(0, 0, EDX), cpuid(0, 0, ECX)};
    memcpy(info->vendor, vendor, sizeof vendor);

    uint32_t brand[13] = {0}; /* 48 characters, padded with spaces at either end */
    for (uint32_t i = 0; i < 12; i++)
        brand[i] = cpuid(0x80000002U + i / 4, 0, (int)(i % 4));
    const char *name = (const char *)brand + strspn((const char *)brand, " ");
    size_t length = strlen(name);
    while (length && name[length - 1] == ' ')
        length--;
    memcpy(info->name, name, length);

    const uint32_t signature = cpuid(1, 0, EAX), family = signature >> 8 & 0xf;
    info->family = family + (family == 0xf ? signature >> 20 & 0xff : 0);
    info->model = (signature >> 4 & 0xf) + (family >= 6 ? signature >> 12 & 0xf0 : 0);
    info->avx10_version = avx10_version();
}

#endif
