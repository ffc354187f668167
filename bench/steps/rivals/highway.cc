// Highway's vectorised partial sort, on pairs of a logit and its id. In a step it is charged for
// the top-k alone.
extern "C" {
#include "bench.h"
}

#include <algorithm>
#include <cstring>
#include <hwy/contrib/sort/vqsort.h>

static bool open_highway(bench_job *j)
{
    const bool is_step = bench_is_step(j, "top_k top_p min_p temperature") && !j->row.allowed;
    const bool is_top_k = std::strstr(j->name, "lk_top_k") == j->name;
    j->value = is_step ? bench_setting(j, "top_k") : is_top_k ? double(j->workload->size) : 0;
    j->state = bench_alloc(j, j->vocab, sizeof(hwy::K32V32));
    return j->value > 0 && j->value < double(j->vocab);
}

// Leaves the best k at the start, in order. Filling the pairs is part of the work.
static lk_status call_highway(bench_job *j)
{
    auto *pairs = static_cast<hwy::K32V32 *>(j->state);
    const float *row = j->floats;
    for (uint32_t id = 0, n = uint32_t(j->vocab); id < n; id++) {
        int32_t bits;
        std::memcpy(&bits, row + id, sizeof bits);
        pairs[id] = {id, static_cast<uint32_t>(bits ^ ((bits >> 31) | INT32_MIN))};
    }
    hwy::VQPartialSort(pairs, j->vocab, size_t(j->value), hwy::SortDescending());
    return LK_OK;
}

static bool check_highway(bench_job *j)
{
    const auto k = ptrdiff_t(j->value);
    const auto *best = static_cast<const hwy::K32V32 *>(j->state);
    const float last = j->floats[best[k - 1].value];
    return std::is_sorted(best, best + k, [](auto a, auto b) { return a.key > b.key; }) &&
           std::count_if(j->floats, j->floats + j->vocab, [=](float z) { return z > last; }) < k;
}

static const bench_contestant highway = {"Highway",     call_highway, open_highway, nullptr,
                                         check_highway, nullptr,      true};
BENCH_RIVAL(highway)
