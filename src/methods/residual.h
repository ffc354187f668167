/* The draw that follows a rejected draft token. */
#ifndef LK_METHODS_RESIDUAL_H
#define LK_METHODS_RESIDUAL_H

#include "select/draw.h"

/* Draws from max(P - Q, 0), or from P if that is empty, as lk_run_draw does. The runs have a
 * workspace each. A NULL `q` has all its probability on `drafted`. */
int32_t lk_draw_residual(lk_run *p, lk_run *q, int32_t drafted, double u, lk_scratch scratch);

#endif
