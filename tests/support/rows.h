/* Rows to test with. A seed gives the same row on every platform. */
#ifndef TESTS_SUPPORT_ROWS_H
#define TESTS_SUPPORT_ROWS_H

#include <logitkit/logitkit.h>

#include "support/rng.h"

typedef enum {
    SHAPE_NARROW,    /* a few likely tokens above a bell, as in a confident model */
    SHAPE_BROAD,     /* a wide bell: a nucleus of hundreds or thousands */
    SHAPE_FLAT,      /* a thin bell: a nucleus of most of the row */
    SHAPE_ASCENDING, /* every token beats all before it */
    SHAPE_DESCENDING,
    SHAPE_EQUAL,
    SHAPE_TWO_VALUES,
    SHAPE_FEW_VALUES, /* heavy ties at every cut */
    SHAPE_ONE_BLOCK,  /* the likely tokens lie side by side */
    SHAPE_STRIDED,    /* they lie a power of two apart, which fools a subsample */
    SHAPE_FAR_TAIL,   /* the rest are at -95, where exp is subnormal */
    SHAPE_ZEROS,      /* mostly +0 and -0 */
    SHAPE_HUGE,       /* every magnitude up to FLT_MAX, of both signs */
    SHAPE_VALLEYS,    /* least at each eighth of the row, where a selection looks for pivots */
    SHAPE_COUNT
} row_shape;

/* Finite logits, none subnormal. */
void fill_logits(rng *r, row_shape shape, float *logits, size_t count);

/* A row that owns its memory, sized exactly so that a sanitizer sees any overrun. */
typedef struct {
    lk_row row;
    float *values;  /* the logits as float32, after rounding to the row's type */
    void *storage;  /* row.logits */
    uint32_t *mask; /* row.allowed */
} test_row;

test_row row_from(const float *logits, size_t count, lk_dtype dtype);
test_row row_shaped(rng *r, row_shape shape, size_t count, lk_dtype dtype);
void row_free(test_row *t);

void row_set(test_row *t, size_t id, float logit);

/* Any bit pattern; a 16-bit row takes the low half. */
void row_set_bits(test_row *t, size_t id, uint32_t bits);

/* Gives the row a bitmask of `words` equal words. */
void row_mask_fill(test_row *t, size_t words, uint32_t word);

/* A dense, sparse or blocky bitmask, at times shorter or longer than the row. */
void row_mask_randomly(rng *r, test_row *t);

bool row_allows(const lk_row *row, size_t id);

/* Any shape and type; at times with a bitmask, -inf, +inf or NaN. */
test_row row_random(rng *r, size_t count);

/* Overwrites some runs of the row with any bits. */
void row_scribble(rng *r, test_row *t);

#endif
