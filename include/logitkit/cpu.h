/* What this CPU can run, so that an engine can choose its own kernels. Cores, caches and the
 * container's quota are in batch.h, because they need hwloc.
 *
 * The rules at the top of logitkit.h hold here too.
 *
 * SPDX-License-Identifier: MIT */
#ifndef LOGITKIT_CPU_H
#define LOGITKIT_CPU_H

#include <logitkit/logitkit.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Whether this process may use a feature: the CPU has it and the operating system supports it.
 * Names are Linux's on every system, such as "avx512_vnni" and "asimddp". False for NULL, for an
 * unknown name and for one of another architecture.
 *
 * For an "amx_" name, this asks Linux for the process's permission to use AMX. That makes signal
 * frames 8 KiB larger for good, so sigaltstack then refuses a stack that is too small for them.
 * While a thread has such a stack, the answer is false. No other call asks for the permission. */
LK_API bool lk_cpu_has(const char *name);

/** What is unknown or does not apply is 0 or "". */
typedef struct {
    size_t size;     /**< set to sizeof(lk_cpu_info) */
    char vendor[16]; /**< such as "GenuineIntel", "AuthenticAMD", "ARM" or "Apple" */
    char name[64];   /**< such as "Intel(R) Xeon(R) 6972P", "Neoverse-V2" or "Apple M4" */
    uint32_t family; /**< as in /proc/cpuinfo; on Arm, its "CPU implementer" */
    uint32_t model;  /**< as in /proc/cpuinfo; on Arm, the "CPU part" of the caller's core */
    uint32_t avx10_version;
    uint32_t sve_bits; /**< the calling thread's vector length */
    uint32_t sme_bits; /**< the same in streaming mode */
} lk_cpu_info;

LK_CHECKED lk_status lk_cpu_describe(lk_cpu_info *info);

#ifdef __cplusplus
}
#endif

#endif
