/* Every vector kernel, for a backend to fill LK_KERNEL_TABLE with. */
#ifndef LK_SIMD_KERNELS_H
#define LK_SIMD_KERNELS_H

#include "simd/filter.h"
#include "simd/map.h"
#include "simd/scan.h"
#include "simd/weigh.h"

#if defined(EMULATES_FMA)
enum { FMA_IS_EMULATED = true };
#else
enum { FMA_IS_EMULATED = false };
#endif

#endif
