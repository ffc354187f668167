/* A head: the caller's weights, and the index of them. */
#ifndef LK_HEAD_INDEX_H
#define LK_HEAD_INDEX_H

#include <logitkit/head.h>

#include "head/frame.h"

struct lk_head {
    lk_head_weights weights;
    lk_index_header header;
    lk_index_layout layout;
    const uint8_t *bytes;
    void *owned;     /* the allocation that holds the bytes of a head that was built */
    lk_frame *frame; /* of states */
};

/* A head over checked weights and sealed bytes. It takes over `owned` only if it succeeds. */
lk_status lk_head_assemble(const lk_head_weights *weights, const lk_index_header *header,
                           const uint8_t *bytes, void *owned, lk_head **out);

#endif
