#include "avx2/bytes.h"

#include "simd/head.h"

const lk_head_kernels lk_avx2_head = LK_HEAD_TABLE;
