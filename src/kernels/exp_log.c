/* The public kernels that need SLEEF. */
#include "kernels/open.h"

static void map_exp(const void *sleef, const float *values, size_t start, size_t n, float *out)
{
    (void)start;
    ((const lk_sleef_kernels *)sleef)->exp(values, n, out);
}

static void map_log(const void *sleef, const float *values, size_t start, size_t n, float *out)
{
    (void)start;
    ((const lk_sleef_kernels *)sleef)->log(values, n, out);
}

static lk_status map_row(const lk_row *row, lk_chunk_map *map, float of_banned, float *out)
{
    const lk_sleef_kernels *sleef = lk_active_sleef();
    lk_view view;
    lk_status status = sleef ? lk_open_map(&view, row, out, true) : LK_ERR_UNSUPPORTED;
    if (status == LK_OK)
        lk_view_write(&view, map, sleef, of_banned, out);
    return status;
}

lk_status lk_exp(const lk_row *row, float *out)
{
    return map_row(row, map_exp, 0, out);
}

lk_status lk_log(const lk_row *row, float *out)
{
    return map_row(row, map_log, NAN, out);
}
