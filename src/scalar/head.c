/* The reference for the head's kernels. */
#include "base/head_kernels.h"

/* Each token's sum over the planes, in which a plane counts twice the next. */
static void look_up(const lk_prepared_state *prepared, const uint8_t *line,
                    uint32_t totals[LK_PANEL])
{
    memset(totals, 0, LK_PANEL * sizeof *totals);
    for (size_t plane = 0; plane < prepared->shape.planes; plane++) {
        for (size_t place = 0; place < LK_PANEL; place++)
            totals[place] *= 2;
        for (size_t i = 0; i < prepared->shape.lines; i++, line += LK_PANEL) {
            const uint8_t *low = prepared->tables + 32 * i, *high = low + 16;
            for (size_t place = 0; place < LK_PANEL; place++)
                totals[place] += low[line[place] & 15] + high[line[place] >> 4];
        }
    }
}

static void screen_panel(const lk_prepared_state *prepared, const uint8_t *panel, float *sums,
                         float *bounds)
{
    const int8_t *directions = (const int8_t *)panel + LK_PANEL_LINES;
    uint32_t totals[LK_PANEL];
    look_up(prepared, panel + LK_PANEL_LINES + prepared->shape.directions * LK_PANEL, totals);
    for (size_t t = 0; t < LK_PANEL; t++) {
        float along = prepared->along_error;
        for (size_t k = 0; k < prepared->shape.directions; k++)
            along = lk_fma(directions[k * LK_PANEL + t], prepared->along[k], along);
        sums[t] = lk_fma((float)totals[lk_place_in_line(t)], prepared->of_tables.step,
                         prepared->of_tables.base);
        float bound = lk_get_f32(panel + LK_PANEL_OFFSETS + 4 * t) + prepared->shared;
        bound = lk_fma(lk_get_bf16(panel + LK_PANEL_UNITS + 2 * t), along, bound);
        bound = lk_fma(lk_get_f32(panel + LK_PANEL_FACTORS + 4 * t), sums[t], bound);
        bounds[t] = lk_fma(lk_get_bf16(panel + LK_PANEL_ERRORS + 2 * t), prepared->margin, bound);
    }
}

static void screen(const lk_prepared_state *const *prepared, size_t states, const uint8_t *panels,
                   size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        for (size_t s = 0; s < states; s++)
            screen_panel(prepared[s], panels + i * lk_panel_size(&prepared[s]->shape),
                         prepared[s]->sums + i * LK_PANEL, prepared[s]->bounds + i * LK_PANEL);
}

static void tighten(const lk_prepared_state *prepared, const uint8_t *records, const int32_t *ids,
                    size_t n)
{
    for (size_t i = 0; i < n; i++) {
        const size_t id = (size_t)ids[i];
        const uint8_t *record = records + id * lk_record_size(&prepared->shape);
        int32_t picked = 0;
        for (size_t j = 0; j < prepared->shape.coordinates; j++)
            picked += (record[LK_RECORD_BITS + j / 8] >> j % 8 & 1) *
                      prepared->rounded[lk_place_in_word(j)];
        prepared->bounds[id] = lk_tightened(prepared, record, picked, id);
    }
}

static void add_rows(const float *matrix, size_t rows, size_t columns, const double *factors,
                     double *sums)
{
    for (size_t i = 0; i < rows; i++) {
        const double factor = factors[i];
        for (size_t j = 0; j < columns; j++)
            sums[j] += matrix[i * columns + j] * factor;
    }
}

const lk_head_kernels lk_scalar_head = LK_HEAD_TABLE;
