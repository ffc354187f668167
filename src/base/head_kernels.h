/* The kernels that read a head's index, and the layout of what they read
 * (docs/internals/lm-head-index.md has it as tables). src/scalar is the definition; the others
 * match it bit for bit. They have a table of their own, so that a program without a head links none
 * of them. */
#ifndef LK_BASE_HEAD_KERNELS_H
#define LK_BASE_HEAD_KERNELS_H

#include "base/little_endian.h"
#include "base/sizes.h"

#define LK_PANEL ((size_t)64) /* tokens stored side by side: a byte of each is one cache line */

/* A panel starts with four arrays, of one number for each token. Lines follow: one of signed bytes
 * for each direction, and then the planes, the most significant first. In a line of a plane, each
 * token has two codes of four bits. */
enum {
    LK_PANEL_OFFSETS = 0,   /* float32: the bias, and the product with the mean state */
    LK_PANEL_FACTORS = 256, /* float32: makes the planes' estimate unbiased */
    LK_PANEL_ERRORS = 512,  /* bf16: the norm of that estimate's error */
    LK_PANEL_UNITS = 640,   /* bf16: what 1 is worth in the directions' bytes */
    LK_PANEL_LINES = 768
};

/* Where in a plane's line a token's byte is. Byte b of the 32-bit lanes then holds 16 tokens in
 * order, so sums need no shuffle. */
static inline size_t lk_place_in_line(size_t token)
{
    return token % 16 * 4 + token / 16;
}

/* A token's record holds one more bit a coordinate, for the few tokens that need it. First come
 * three float32: what the finer estimate adds to the coarse one's factor and error, and the
 * factor of the bits. */
enum { LK_RECORD_GAIN = 0, LK_RECORD_ERROR = 4, LK_RECORD_FACTOR = 8, LK_RECORD_BITS = 12 };

typedef struct {
    size_t coordinates; /* a multiple of 64 */
    size_t directions;  /* a multiple of 16 */
    size_t planes;      /* in a panel */
    size_t lines;       /* in a plane */
} lk_index_shape;

static inline size_t lk_panel_size(const lk_index_shape *shape)
{
    return LK_PANEL_LINES + (shape->directions + shape->planes * shape->lines) * LK_PANEL;
}

static inline size_t lk_record_size(const lk_index_shape *shape)
{
    return LK_RECORD_BITS + shape->coordinates / 8;
}

/* Turns a sum of rounded values into an upper bound on the true sum. */
typedef struct {
    float step, base;
} lk_dequantizer;

/* A hidden state, prepared for the kernels below. */
typedef struct {
    lk_index_shape shape;
    float *along;      /* its coordinate along each direction */
    float along_error; /* covers the rounding of the tokens' bytes, in their units */
    float margin;      /* for each unit of a token's error */
    float shared;      /* what all tokens have in common, and room for float arithmetic */

    uint8_t *tables; /* for each code of a plane, what its 16 values add to the sum */
    lk_dequantizer of_tables;

    int8_t *rounded; /* the coordinates, each at lk_place_in_word */
    lk_dequantizer of_rounded;

    /* What the kernels write for each token: its bound, and the planes' sum for `tighten`. */
    float *bounds, *sums;
} lk_prepared_state;

/* Transposes each 8 x 8 square: a shift of 64 bits then puts one bit of each byte in its place. */
static inline size_t lk_place_in_word(size_t coordinate)
{
    return coordinate / 64 * 64 + coordinate % 8 * 8 + coordinate % 64 / 8;
}

typedef struct {
    /* Bounds the logits of the panels from `first` to before `end`, for each of some states. */
    void (*screen)(const lk_prepared_state *const *prepared, size_t states, const uint8_t *panels,
                   size_t first, size_t end);

    /* Replaces the bound of each listed token by its lk_tightened. */
    void (*tighten)(const lk_prepared_state *prepared, const uint8_t *records, const int32_t *ids,
                    size_t n);

    /* Adds factors[i] times row i to `sums`, row by row. `columns` is a multiple of 16. */
    void (*add_rows)(const float *matrix, size_t rows, size_t columns, const double *factors,
                     double *sums);
} lk_head_kernels;

#define LK_HEAD_TABLE                                               \
    {                                                               \
        .screen = screen, .tighten = tighten, .add_rows = add_rows, \
    }

extern const lk_head_kernels lk_scalar_head, lk_portable_head, lk_avx2_head, lk_avx512_head,
    lk_neon_head;

/* Starts loading some bytes into the L2 cache. gcc drops a call that only prefetches, so this must
 * be inlined. */
SPECIALIZED void lk_prefetch(const void *bytes, size_t size)
{
    for (size_t at = 0; at < size - 1; at += 64)
        LK_PREFETCH_L2((const char *)bytes + at);
    LK_PREFETCH_L2((const char *)bytes + size - 1);
}

/* The lesser of a token's two bounds. `picked` sums the rounded coordinates whose bits are 1. */
static inline float lk_tightened(const lk_prepared_state *prepared, const uint8_t *record,
                                 int32_t picked, size_t id)
{
    float last = (float)picked * prepared->of_rounded.step + prepared->of_rounded.base;
    float change = lk_get_f32(record + LK_RECORD_GAIN) * prepared->sums[id] +
                   lk_get_f32(record + LK_RECORD_FACTOR) * last +
                   lk_get_f32(record + LK_RECORD_ERROR) * prepared->margin;
    return prepared->bounds[id] + (change < 0 ? change : 0);
}

#endif
