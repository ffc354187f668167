/* Builds the LM head's index: fits its coordinates, chooses its code, and encodes every token. */
#include "head/build.h"
#include "base/sized.h"
#include "head/threads.h"
#include "head/weights.h"

#include <stdlib.h>

#define PANELS_A_TURN ((size_t)32) /* for each thread, between two reports of progress */

typedef struct {
    lk_head_weights weights;
    lk_index_header header;
    uint8_t *bytes;
    lk_frame *frame;
    lk_encoder *encoders; /* one for each thread */
    size_t first_panel;   /* of this turn */
} building;

/* A direction adds a byte for each token to the screen. On real LM heads, further bytes are better
 * spent on the code. These keep an index within 3 bits a weight, or 5 at a risk of 0. */
static size_t directions_for(size_t width, double risk)
{
    return width < (risk > 0 ? 1536 : 512) ? 16 : width < 2048 ? 32 : 64;
}

static lk_status encode_panels(void *job, size_t part, size_t first, size_t end)
{
    const building *b = job;
    const lk_index_shape *shape = &b->header.shape;
    const lk_index_layout *at = &b->header.layout;
    const size_t last = lk_least((b->first_panel + end) * LK_PANEL, b->header.vocab);
    lk_encoder encoder = b->encoders[part]; /* a copy, as threads' encoders share cache lines */
    for (size_t token = (b->first_panel + first) * LK_PANEL; token < last; token++) {
        lk_status status = lk_weights_read(&b->weights, token, encoder.row);
        if (status != LK_OK)
            return status;
        lk_encode(&encoder, b->frame, b->weights.bias ? b->weights.bias[token] : 0,
                  b->bytes + at->panels + token / LK_PANEL * lk_panel_size(shape), token % LK_PANEL,
                  b->bytes + at->records + token * lk_record_size(shape));
        encoder.fingerprint += lk_token_hash(&b->weights, token, encoder.row);
    }
    b->encoders[part] = encoder;
    return LK_OK;
}

static lk_encoder *carve_encoders(lk_arena *arena, size_t count, const lk_index_header *header)
{
    const lk_code *code = lk_code_for(header->risk, header->code);
    const size_t coordinates = header->shape.coordinates + LK_CODE_PADDING;
    lk_encoder *encoders = lk_carve(arena, count, sizeof *encoders);
    for (size_t i = 0; i < count; i++) {
        lk_encoder encoder = {.code = code};
        encoder.row = lk_carve(arena, coordinates, sizeof(float));
        encoder.remainder = lk_carve(arena, coordinates, sizeof(double));
        encoder.coarse = lk_carve(arena, coordinates, sizeof(double));
        encoder.fine = lk_carve(arena, coordinates, sizeof(double));
        if (encoders)
            encoders[i] = encoder;
    }
    return encoders;
}

static lk_status encode_in_turns(building *b, const lk_head_build_options *options)
{
    const size_t parts = lk_threads_parts(&options->threads);
    const size_t panels = lk_div_up(b->header.vocab, LK_PANEL);
    while (b->first_panel < panels) {
        const size_t count = lk_least(panels - b->first_panel, parts * PANELS_A_TURN);
        lk_status status = lk_parallel_for(&options->threads, count, 1, encode_panels, b);
        if (status != LK_OK)
            return status;
        b->first_panel += count;
        const double left = (double)(panels - b->first_panel) / (double)panels;
        if (!lk_may_go_on(options, 1 - (1 - LK_TUNING_SHARE) * left))
            return LK_ERR_CALLBACK;
    }
    lk_extremes *most = &b->header.extremes;
    for (const lk_encoder *e = b->encoders; e < b->encoders + parts; e++) {
        b->header.fingerprint += e->fingerprint;
        *most = (lk_extremes){
            lk_max(most->row, e->extremes.row), lk_max(most->unit, e->extremes.unit),
            lk_max(most->factor, e->extremes.factor), lk_max(most->error, e->extremes.error)};
    }
    return LK_OK;
}

static lk_status encode_all(building *b, const lk_head_build_options *options)
{
    const size_t parts = lk_threads_parts(&options->threads);
    lk_arena arena = {0};
    while (lk_arena_next_pass(&arena))
        b->encoders = carve_encoders(&arena, parts, &b->header);
    b->frame = lk_frame_load(&b->header, b->bytes, LK_FRAME_OF_ROWS);
    lk_status status = b->encoders && b->frame ? encode_in_turns(b, options) : LK_ERR_MEMORY;
    free(b->frame);
    free(arena.memory);
    return status;
}

static bool states_valid(const float *states, size_t count, size_t width)
{
    return count == 0 || (states && count <= SIZE_MAX / sizeof *states / width &&
                          lk_values_moderate(states, count * width));
}

lk_status lk_head_build_in_code(const lk_head_weights *weights, const float *states,
                                size_t state_count, double risk, size_t code,
                                const lk_head_build_options *options, lk_head **out)
{
    static const lk_head_build_options defaults = {.size = sizeof defaults};
    options = options ? options : &defaults;
    building b = {0};
    lk_status status = LK_SIZED_CHECK(options, lk_threads_valid(&options->threads));
    if (status == LK_OK)
        status = lk_weights_accept(weights, &b.weights);
    if (status != LK_OK)
        return status;
    if (!out || !(risk >= 0 && risk < 1) || !states_valid(states, state_count, weights->width))
        return LK_ERR_ARGUMENT;

    /* Allocate for the finest code, which is the largest. Memory that a coarser one leaves over is
     * never touched. */
    b.header = (lk_index_header){.vocab = weights->vocab,
                                 .width = weights->width,
                                 .risk = risk,
                                 .code = code == LK_BEST_CODE ? 0 : code,
                                 .seed = options->seed};
    uint8_t *memory = lk_index_lay_out(&b.header, directions_for(weights->width, risk))
                          ? calloc(b.header.layout.end + LK_CACHE_LINE - 1, 1)
                          : NULL;
    if (!memory)
        return LK_ERR_MEMORY;
    b.bytes = lk_line_aligned(memory);

    status = lk_tune(&b.header, &b.weights, states, state_count, options, b.bytes);
    if (status == LK_OK && code == LK_BEST_CODE)
        status = lk_choose_code(&b.header, &b.weights, states, state_count, options, b.bytes);
    if (status == LK_OK)
        status = encode_all(&b, options);
    if (status == LK_OK) {
        lk_index_seal(&b.header, b.bytes);
        status = lk_head_assemble(&b.weights, &b.header, b.bytes, memory, out);
    }
    if (status != LK_OK)
        free(memory);
    return status;
}

lk_status lk_head_build(const lk_head_weights *weights, const float *states, size_t state_count,
                        double risk, const lk_head_build_options *options, lk_head **out)
{
    return lk_head_build_in_code(weights, states, state_count, risk, LK_BEST_CODE, options, out);
}
