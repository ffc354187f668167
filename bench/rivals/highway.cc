// Highway's vectorised partial sort, on pairs of a logit and its id. peers/highway.py calls it.
#include <cstring>
#include <hwy/contrib/sort/vqsort.h>

// Leaves the best k at the start of `pairs`, in order. Filling them is part of the work.
extern "C" void highway_top_k(const float *row, uint32_t n, uint32_t k, hwy::K32V32 *pairs)
{
    for (uint32_t id = 0; id < n; id++) {
        int32_t bits;
        std::memcpy(&bits, row + id, sizeof bits);
        const auto in_order = static_cast<uint32_t>(bits ^ ((bits >> 31) | INT32_MIN));
        pairs[id] = {id, in_order};
    }
    hwy::VQPartialSort(pairs, n, k, hwy::SortDescending());
}
