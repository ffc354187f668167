#include "avx512/vec.h"

#include "simd/methods.h"

const lk_method_kernels lk_avx512_methods = LK_METHOD_TABLE;
