#include "head/format.h"

#include <logitkit/head.h>

#include "base/seal.h"

static const lk_format format = {{0x89, 'l', 'k', '-', 'h', 'e', 'a', 'd', '\r', '\n', 0x1a, '\n'},
                                 2};

enum {
    AT_FINGERPRINT = LK_SEAL_SIZE,
    AT_SEED = 40,
    AT_RISK = 48,
    AT_VOCAB = 56,
    AT_WIDTH = 60,
    AT_DIRECTIONS = 64,
    AT_EXTREMES = 68,
    AT_CODE = 84, /* version 1 has 0 here, which is its code */
    HEADER_SIZE = 128
};

bool lk_index_lay_out(lk_index_header *header, size_t directions)
{
    header->shape =
        lk_shape_for(header->width, directions, lk_code_for(header->risk, header->code));
    lk_index_layout *layout = &header->layout;
    const lk_index_shape *shape = &header->shape;
    const size_t vector = 4 * shape->coordinates;
    layout->mean_state = HEADER_SIZE;
    layout->mean_row = layout->mean_state + vector;
    layout->scales = layout->mean_row + vector;
    layout->state_directions = layout->scales + vector;
    layout->row_directions = layout->state_directions + shape->directions * vector;
    layout->panels = layout->row_directions + shape->directions * vector;

    const uint64_t panels = lk_div_up(header->vocab, LK_PANEL);
    const uint64_t records = layout->panels + panels * lk_panel_size(shape);
    const uint64_t end = records + panels * LK_PANEL * lk_record_size(shape);
    layout->records = (size_t)records;
    layout->end = (size_t)end;
    return end <= SIZE_MAX / 2;
}

void lk_index_seal(const lk_index_header *header, uint8_t *bytes)
{
    uint64_t risk;
    memcpy(&risk, &header->risk, sizeof risk);
    lk_put64(bytes + AT_FINGERPRINT, header->fingerprint);
    lk_put64(bytes + AT_SEED, header->seed);
    lk_put64(bytes + AT_RISK, risk);
    lk_put32(bytes + AT_VOCAB, (uint32_t)header->vocab);
    lk_put32(bytes + AT_WIDTH, (uint32_t)header->width);
    lk_put32(bytes + AT_DIRECTIONS, (uint32_t)header->shape.directions);
    lk_put_f32(bytes + AT_EXTREMES, header->extremes.row);
    lk_put_f32(bytes + AT_EXTREMES + 4, header->extremes.unit);
    lk_put_f32(bytes + AT_EXTREMES + 8, header->extremes.factor);
    lk_put_f32(bytes + AT_EXTREMES + 12, header->extremes.error);
    lk_put32(bytes + AT_CODE, (uint32_t)header->code);
    lk_seal(&format, bytes, header->layout.end);
}

static bool between(size_t value, size_t least, size_t greatest)
{
    return value >= least && value <= greatest;
}

lk_status lk_index_unseal(const uint8_t *bytes, size_t size, lk_index_header *header)
{
    lk_status status = lk_check_seal(&format, bytes, size);
    if (status != LK_OK || size < HEADER_SIZE)
        return status == LK_OK ? LK_ERR_DAMAGED : status;

    const uint64_t risk = lk_get64(bytes + AT_RISK);
    *header = (lk_index_header){
        .vocab = lk_get32(bytes + AT_VOCAB),
        .width = lk_get32(bytes + AT_WIDTH),
        .code = lk_get32(bytes + AT_CODE),
        .seed = lk_get64(bytes + AT_SEED),
        .fingerprint = lk_get64(bytes + AT_FINGERPRINT),
        .extremes = {lk_get_f32(bytes + AT_EXTREMES), lk_get_f32(bytes + AT_EXTREMES + 4),
                     lk_get_f32(bytes + AT_EXTREMES + 8), lk_get_f32(bytes + AT_EXTREMES + 12)},
    };
    memcpy(&header->risk, &risk, sizeof risk);
    const size_t directions = lk_get32(bytes + AT_DIRECTIONS);

    /* Anyone can compute a checksum, so it does not vouch for the sizes. */
    const bool valid =
        between(header->vocab, 1, LK_MAX_VOCAB) && between(header->width, 1, LK_HEAD_MAX_WIDTH) &&
        between(directions, 16, LK_MAX_DIRECTIONS) && directions % 16 == 0 && header->risk >= 0 &&
        header->risk < 1 && lk_code_for(header->risk, header->code) &&
        lk_index_lay_out(header, directions) && header->layout.end == size;
    return valid ? LK_OK : LK_ERR_DAMAGED;
}
