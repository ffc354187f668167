#include "head/index.h"

#include "base/sized.h"
#include "head/weights.h"

#include <stdlib.h>

lk_status lk_head_assemble(const lk_head_weights *weights, const lk_index_header *header,
                           const uint8_t *bytes, void *owned, lk_head **out)
{
    lk_head *head = malloc(sizeof *head);
    if (!head)
        return LK_ERR_MEMORY;
    const size_t groups = weights->values ? lk_div_up(weights->vocab, LK_CHECKED_ROWS) : 0;
    *head = (lk_head){.weights = *weights, .header = *header, .bytes = bytes};
    head->frame = lk_frame_load(header, bytes, LK_FRAME_OF_STATES);
    head->checksums = groups ? malloc(groups * sizeof *head->checksums) : NULL;
    if (!head->frame || (groups && !head->checksums)) {
        lk_head_destroy(head);
        return LK_ERR_MEMORY;
    }
    for (size_t group = 0; group < groups; group++)
        head->checksums[group] = lk_weights_checksum(weights, group);
    memcpy(head->seal, bytes, sizeof head->seal);
    head->owned = owned;
    *out = head;
    return LK_OK;
}

lk_status lk_head_open_with(const lk_head_weights *weights, const uint64_t *known_fingerprint,
                            const void *bytes, size_t byte_count, lk_head **out)
{
    if (!out || (!bytes && byte_count > 0))
        return LK_ERR_ARGUMENT;
    lk_head_weights accepted;
    lk_status status = lk_weights_accept(weights, &accepted);
    if (status != LK_OK)
        return status;

    lk_index_header header;
    status = bytes ? lk_index_unseal(bytes, byte_count, &header) : LK_ERR_TRUNCATED;
    if (status != LK_OK)
        return status;
    if (header.vocab != accepted.vocab || header.width != accepted.width)
        return LK_ERR_MISMATCH;

    uint64_t fingerprint = known_fingerprint ? *known_fingerprint : 0;
    status = known_fingerprint ? LK_OK : lk_head_fingerprint(&accepted, &fingerprint);
    if (status != LK_OK)
        return status;
    if (fingerprint != header.fingerprint)
        return LK_ERR_MISMATCH;
    return lk_head_assemble(&accepted, &header, bytes, NULL, out);
}

lk_status lk_head_open(const lk_head_weights *weights, const void *bytes, size_t byte_count,
                       lk_head **out)
{
    return lk_head_open_with(weights, NULL, bytes, byte_count, out);
}

void lk_head_destroy(lk_head *head)
{
    if (!head)
        return;
    free(head->frame);
    free(head->checksums);
    free(head->owned);
    free(head);
}

lk_status lk_head_describe(const lk_head *head, lk_head_info *info)
{
    lk_status status = LK_SIZED_CHECK(info, head);
    if (status == LK_OK)
        *info = (lk_head_info){.size = info->size,
                               .vocab = head->header.vocab,
                               .width = head->header.width,
                               .risk = head->header.risk,
                               .bytes = head->bytes,
                               .byte_count = head->header.layout.end};
    return status;
}
