/* What the public kernels check first. */
#ifndef LK_KERNELS_OPEN_H
#define LK_KERNELS_OPEN_H

#include "cpu/backend.h"
#include "select/workspace.h"

/* Views a whole row, if the kernel's own arguments are `valid` too. */
static inline lk_status lk_open_row(lk_view *view, const lk_row *row, bool valid)
{
    return row && valid ? lk_view_open(view, lk_active_kernels(), row, row->count)
                        : LK_ERR_ARGUMENT;
}

/* The same for a kernel that writes a float for each token. */
static inline lk_status lk_open_map(lk_view *view, const lk_row *row, const float *out, bool valid)
{
    return lk_open_row(view, row, valid && row && (out || row->count == 0));
}

/* The same for a kernel that has a workspace. Scans the row, and gives all its tokens as a run. */
static inline lk_status lk_open_run(lk_run *run, lk_view *view, const lk_row *row, lk_workspace *ws,
                                    bool valid)
{
    lk_status status = lk_open_row(view, row, valid && row && ws && ws->vocab >= row->count);
    if (status == LK_OK)
        status = lk_view_scan(view, false, ws->view.maxima);
    if (status != LK_OK)
        return status;
    *run = lk_run_of_view(view, ws->run);
    lk_run_list_if_short(run, ws->scratch);
    return LK_OK;
}

static inline bool lk_temperature_valid(double temperature)
{
    return temperature > 0 && temperature <= 1e6;
}

#endif
