#include "avx512/bytes.h"

#include "simd/head.h"

const lk_head_kernels lk_avx512_head = LK_HEAD_TABLE;
