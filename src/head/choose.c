/* Chooses an index's code, by estimating what a step would cost with each. */
#include "head/build.h"

#include "cpu/backend.h"
#include "head/prepare.h"
#include "head/weights.h"

#include <stdlib.h>

#define STATES ((size_t)30) /* a multiple of LK_TILE */
#define SAMPLED_ROWS ((size_t)4096)

/* The typical steps, by how far below the best logit they cut: min-p 0.05 twice, and top-k 40. */
static const float depths[] = {3, 3, 7};
#define DECIDING 40

typedef struct {
    float logits[STATES];
    double remainder; /* its length */
} sampled_row;

typedef struct {
    const void *states[STATES];
    double remainders[STATES]; /* their lengths */
    float best[STATES];
    sampled_row *rows;
    size_t row_count;
    float *vector; /* scratch, as are these: */
    double *remainder, *spare;
} survey;

static double length_of_remainder(const survey *s, const lk_frame *frame)
{
    double leading[LK_MAX_DIRECTIONS];
    lk_frame_split(frame, s->vector, leading, s->remainder);
    lk_frame_rotate(frame, s->remainder, s->spare);
    return sqrt(lk_dot(s->remainder, s->remainder, frame->shape.coordinates));
}

static lk_status survey_rows(survey *s, const lk_frame *frame, const lk_head_weights *weights,
                             const lk_head_build_options *options)
{
    const size_t gap = lk_div_up(weights->vocab, SAMPLED_ROWS);
    for (size_t token = 0; token < weights->vocab; token++) {
        if (token % SAMPLED_ROWS == 0 && !lk_may_go_on(options, LK_TUNING_SHARE))
            return LK_ERR_CALLBACK;
        lk_status status = lk_weights_read(weights, token, s->vector);
        if (status != LK_OK)
            return status;
        sampled_row row;
        for (size_t i = 0; i < STATES; i += LK_TILE)
            lk_active_methods()->row_dots(s->states + i, LK_F32, weights->width, s->vector,
                                          row.logits + i);
        for (size_t i = 0; i < STATES; i++) {
            row.logits[i] += weights->bias ? weights->bias[token] : 0;
            s->best[i] = lk_max(s->best[i], row.logits[i]);
        }
        if (token % gap == 0) {
            row.remainder = length_of_remainder(s, frame);
            s->rows[s->row_count++] = row;
        }
    }
    return LK_OK;
}

/* What a random read costs, in bytes read sequentially. With these numbers the choice is the code
 * that was timed fastest, on each of four real LM heads. */
static double scattered(size_t bytes)
{
    return 256 + 1.5 * (double)bytes;
}

/* A step's cost for each token, in the same unit. A weight counts as a byte, as in Q8_0. */
static double cost_of(const survey *s, const lk_index_header *header, const lk_code *code)
{
    const lk_index_shape shape = lk_shape_for(header->width, header->shape.directions, code);
    const double cosine = lk_allowance_for(header->risk / (2 * DECIDING), shape.coordinates).cosine;
    const size_t steps = LK_COUNT(depths);
    size_t tightened = 0, scored = 0;
    for (const sampled_row *row = s->rows; row < s->rows + s->row_count; row++)
        for (size_t i = 0; i < STATES * steps; i++) {
            const size_t state = i / steps;
            const double gap = (double)s->best[state] - depths[i % steps] - row->logits[state];
            const double margin = cosine * row->remainder * s->remainders[state];
            tightened += margin * code->error >= gap;
            scored += margin * code->tightened_error >= gap;
        }
    return (double)lk_panel_size(&shape) / LK_PANEL +
           ((double)tightened * scattered(lk_record_size(&shape)) +
            (double)scored * scattered(header->width)) /
               (double)(s->row_count * STATES * steps);
}

lk_status lk_choose_code(lk_index_header *header, const lk_head_weights *weights,
                         const float *states, size_t state_count,
                         const lk_head_build_options *options, const uint8_t *bytes)
{
    if (header->risk == 0 || state_count == 0)
        return LK_OK;
    survey s = {.row_count = 0};
    lk_arena arena = {0};
    while (lk_arena_next_pass(&arena)) {
        s.rows = lk_carve(&arena, SAMPLED_ROWS, sizeof *s.rows);
        s.vector = lk_carve(&arena, header->shape.coordinates, sizeof(float));
        s.remainder = lk_carve(&arena, header->shape.coordinates, sizeof(double));
        s.spare = lk_carve(&arena, header->shape.coordinates, sizeof(double));
    }
    lk_frame *of_states = lk_frame_load(header, bytes, LK_FRAME_OF_STATES);
    lk_frame *of_rows = lk_frame_load(header, bytes, LK_FRAME_OF_ROWS);
    lk_status status = arena.memory && of_states && of_rows ? LK_OK : LK_ERR_MEMORY;

    for (size_t i = 0; i < STATES && status == LK_OK; i++) {
        s.states[i] = states + lk_evenly_spaced(i, STATES, state_count) * header->width;
        memcpy(s.vector, s.states[i], header->width * sizeof *states);
        s.remainders[i] = length_of_remainder(&s, of_states);
        s.best[i] = -FLT_MAX;
    }
    if (status == LK_OK)
        status = survey_rows(&s, of_rows, weights, options);
    double least = INFINITY;
    for (size_t i = 0; status == LK_OK && i < LK_CODES_WITH_RISK; i++) {
        const lk_code *code = lk_code_for(header->risk, i);
        const double cost = cost_of(&s, header, code);
        if (cost < least) {
            least = cost;
            header->code = i;
        }
    }
    lk_index_lay_out(header, header->shape.directions);
    free(of_rows);
    free(of_states);
    free(arena.memory);
    return status;
}
