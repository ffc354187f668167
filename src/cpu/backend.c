#include "cpu/backend.h"

#include "cpu/features.h"

#include <stdlib.h>

static const struct {
    const char *name;
    unsigned needs;
} backends[LK_BACKENDS] = {
    [LK_SCALAR] = {"scalar", 0},
#if defined(LK_BUILD_X86)
    [LK_PORTABLE] = {"portable", LK_CPU_SSE42 | LK_CPU_POPCNT},
#else
    [LK_PORTABLE] = {"portable", 0},
#endif
    [LK_AVX2] = {"avx2", LK_NEEDS_AVX2},
#if defined(LK_BUILD_SIMDE) /* emulated, for tests */
    [LK_AVX512] = {"avx512", LK_NEEDS_AVX2},
#else
    [LK_AVX512] = {"avx512", LK_NEEDS_AVX512},
#endif
    [LK_NEON] = {"neon", LK_CPU_NEON},
};

static const lk_kernels *const tables[LK_BACKENDS] = LK_TABLES(kernels);

#define UNCHOSEN (-1)
static lk_shared_int active = UNCHOSEN;

static bool runs(int id, unsigned features)
{
    return tables[id] && (features & backends[id].needs) == backends[id].needs;
}

lk_backend_id lk_best_backend(unsigned features)
{
    int id = LK_BACKENDS - 1;
    while (id > LK_SCALAR && !runs(id, features))
        id--;
    return (lk_backend_id)id;
}

/* Writes `id` only on success. */
static lk_status find(const char *name, int *id)
{
    if (!name)
        return LK_ERR_ARGUMENT;
    if (strcmp(name, "auto") == 0) {
        *id = (int)lk_best_backend(lk_cpu_features());
        return LK_OK;
    }
    for (int i = 0; i < LK_BACKENDS; i++) {
        if (strcmp(name, backends[i].name) != 0)
            continue;
        if (!runs(i, lk_cpu_features()))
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
        int first = (int)lk_best_backend(lk_cpu_features());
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
        if (runs(id, lk_cpu_features()) && index-- == 0)
            return backends[id].name;
    return NULL;
}
