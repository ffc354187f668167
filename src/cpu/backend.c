#include "cpu/backend.h"

#include <logitkit/cpu.h>
#include <stdlib.h>

/* All that each backend's LK_TARGET_BEGIN lets the compiler use. */
#define NEEDS_SSE "pni", "ssse3", "sse4_1", "sse4_2", "popcnt"
#define NEEDS_AVX2 NEEDS_SSE, "avx", "fma", "f16c", "avx2"

static const struct {
    const char *name;
    const char *needs[14]; /* up to a NULL */
} backends[LK_BACKENDS] = {
    [LK_SCALAR] = {"scalar", {NULL}},
#if defined(LK_BUILD_X86)
    [LK_PORTABLE] = {"portable", {NEEDS_SSE}},
#else
    [LK_PORTABLE] = {"portable", {NULL}},
#endif
    [LK_AVX2] = {"avx2", {NEEDS_AVX2}},
#if defined(LK_BUILD_SIMDE) /* emulated, for tests */
    [LK_AVX512] = {"avx512", {NEEDS_AVX2}},
#else
    [LK_AVX512] = {"avx512", {NEEDS_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl"}},
#endif
    [LK_NEON] = {"neon", {NULL}},
};

static const lk_kernels *const tables[LK_BACKENDS] = LK_TABLES(kernels);

#define UNCHOSEN (-1)
static lk_shared_int active = UNCHOSEN;

static bool runs(int id, bool (*has)(const char *feature))
{
    for (const char *const *need = backends[id].needs; *need; need++)
        if (!has(*need))
            return false;
    return tables[id] != NULL;
}

lk_backend_id lk_best_backend(bool (*has)(const char *feature))
{
    int id = LK_BACKENDS - 1;
    while (id > LK_SCALAR && !runs(id, has))
        id--;
    return (lk_backend_id)id;
}

/* Writes `id` only on success. */
static lk_status find(const char *name, int *id)
{
    if (!name)
        return LK_ERR_ARGUMENT;
    if (strcmp(name, "auto") == 0) {
        *id = (int)lk_best_backend(lk_cpu_has);
        return LK_OK;
    }
    for (int i = 0; i < LK_BACKENDS; i++) {
        if (strcmp(name, backends[i].name) != 0)
            continue;
        if (!runs(i, lk_cpu_has))
            return LK_ERR_UNSUPPORTED;
        *id = i;
        return LK_OK;
    }
    return LK_ERR_ARGUMENT;
}

lk_backend_id lk_active_backend(void)
{
    int id = lk_shared_get(&active);
    if (id == UNCHOSEN) {
        int first = (int)lk_best_backend(lk_cpu_has);
        find(getenv("LOGITKIT_BACKEND"), &first);
        /* A selection that another thread has made meanwhile stands. */
        lk_shared_replace(&active, UNCHOSEN, first);
        id = lk_shared_get(&active);
    }
    return (lk_backend_id)id;
}

const lk_kernels *lk_active_kernels(void)
{
    return tables[lk_active_backend()];
}

const char *lk_backend(void)
{
    return backends[lk_active_backend()].name;
}

lk_status lk_backend_select(const char *name)
{
    int id;
    lk_status status = find(name, &id);
    if (status == LK_OK)
        lk_shared_set(&active, id);
    return status;
}

const char *lk_backend_available(size_t index)
{
    for (int id = 0; id < LK_BACKENDS; id++)
        if (runs(id, lk_cpu_has) && index-- == 0)
            return backends[id].name;
    return NULL;
}
