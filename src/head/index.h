/* A head: the caller's weights, and the index of them. */
#ifndef LK_HEAD_INDEX_H
#define LK_HEAD_INDEX_H

#include <logitkit/head.h>

#include "base/seal.h"
#include "head/frame.h"

struct lk_head {
    lk_head_weights weights;
    lk_index_header header;
    const uint8_t *bytes;
    void *owned;     /* the allocation that holds the bytes of a head that was built */
    lk_frame *frame; /* of states */

    /* To detect later changes: the index's header as it was, and a checksum of each group of rows,
     * or NULL without `values`. */
    uint8_t seal[LK_SEAL_SIZE];
    uint64_t *checksums;
};

/* lk_head_build with a chosen code, for tests; or with the fastest one. */
#define LK_BEST_CODE SIZE_MAX
lk_status lk_head_build_in_code(const lk_head_weights *weights, const float *states,
                                size_t state_count, double risk, size_t code,
                                const lk_head_build_options *options, lk_head **out);

/* As lk_head_open, but it hashes the weights only if `known_fingerprint` is NULL. The cache has
 * already hashed them, to name the file. */
lk_status lk_head_open_with(const lk_head_weights *weights, const uint64_t *known_fingerprint,
                            const void *bytes, size_t byte_count, lk_head **out);

/* A head over checked weights and sealed bytes. It takes over `owned` only if it succeeds. */
lk_status lk_head_assemble(const lk_head_weights *weights, const lk_index_header *header,
                           const uint8_t *bytes, void *owned, lk_head **out);

#endif
