/* The saved form of an index: where its parts are, and its header. docs/internals/lm-head-index.md
 * has the tables. */
#ifndef LK_HEAD_FORMAT_H
#define LK_HEAD_FORMAT_H

#include "head/code.h"

#define LK_MAX_DIRECTIONS ((size_t)128)

/* The greatest of each over all tokens, which bound the errors of float arithmetic. */
typedef struct {
    float row;    /* norm of the weights */
    float unit;   /* LK_PANEL_UNITS */
    float factor; /* of either estimate */
    float error;  /* of either estimate */
} lk_extremes;

/* Offsets of the parts. The first five are float32 arrays, of rows as long as the coordinates. */
typedef struct {
    size_t mean_state, mean_row, scales;
    size_t state_directions, row_directions;
    size_t panels, records, end;
} lk_index_layout;

typedef struct {
    size_t vocab, width;
    double risk;
    size_t code; /* its number, for lk_code_for */
    uint64_t seed, fingerprint;
    lk_extremes extremes;
    lk_index_shape shape;
    lk_index_layout layout;
} lk_index_header;

/* Derives the header's shape and layout from its sizes and code. False if the index would not fit
 * in this platform's memory. */
bool lk_index_lay_out(lk_index_header *header, size_t directions);

/* Writes the header, and so the checksum, of an index whose other bytes are in place. */
void lk_index_seal(const lk_index_header *header, uint8_t *bytes);

/* Checks all the bytes. After LK_OK, every part of the header's layout lies inside them. */
lk_status lk_index_unseal(const uint8_t *bytes, size_t size, lk_index_header *header);

#endif
