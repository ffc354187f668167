/* The byte shuffles with which a backend of four lanes implements vi32_pack. */
#ifndef LK_SIMD_PACKED_BYTES_H
#define LK_SIMD_PACKED_BYTES_H

#include <stdint.h>

#define A 0, 1, 2, 3
#define B 4, 5, 6, 7
#define C 8, 9, 10, 11
#define D 12, 13, 14, 15

/* For each mask, the byte indices of its set lanes. */
static const uint8_t packed_bytes[16][16] = {
    {0}, {A},    {B},    {A, B},    {C},    {A, C},    {B, C},    {A, B, C},
    {D}, {A, D}, {B, D}, {A, B, D}, {C, D}, {A, C, D}, {B, C, D}, {A, B, C, D},
};

#undef A
#undef B
#undef C
#undef D

#endif
