/* Cosines between a caller's vectors, which stay where they are. */
#ifndef LK_METHODS_COSINES_H
#define LK_METHODS_COSINES_H

#include <logitkit/methods.h>

bool lk_vectors_valid(const lk_vectors *vectors);

/* Some of the vectors: those listed, or without a list the first n. */
typedef struct {
    const lk_vectors *vectors;
    const int32_t *ids;
    size_t n;
} lk_subset;

/* Writes 1 / length for each vector, in the form that lk_raise_cosines needs. */
lk_status lk_measure(const lk_subset *these, float *measures);

/* Raises greatest[i] to the greatest cosine between the i-th of `these` and any of `those`, which
 * have the same dimension. */
lk_status lk_raise_cosines(const lk_subset *these, const float *measures, const lk_subset *those,
                           float *greatest);

#endif
