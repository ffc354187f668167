#include "avx2/vec.h"

#include "simd/methods.h"

const lk_method_kernels lk_avx2_methods = LK_METHOD_TABLE;
