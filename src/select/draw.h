/* The draw: the first survivor in id order whose running weight exceeds floor(u * total), for u in
 * [0, 1). */
#ifndef LK_SELECT_DRAW_H
#define LK_SELECT_DRAW_H

#include "select/sums.h"

int32_t lk_run_draw(lk_run *run, double u, lk_scratch scratch);

/* Its two halves, for a total that several runs make up: floor(u * total) from u's top 53 bits,
 * exactly; and the first survivor whose running weight exceeds `ahead`. */
uint64_t lk_share_of(double u, uint64_t total);
int32_t lk_run_draw_after(lk_run *run, uint64_t ahead, lk_scratch scratch);

/* Lowers the e of a span's places, each to no less than 0. */
typedef void lk_reweigh(const void *context, const lk_span *span, float *e, lk_scratch scratch);

/* The same by weights that the caller changes. -1 if they are all 0. */
int32_t lk_run_draw_reweighed(const lk_run *run, lk_reweigh *reweigh, const void *context, double u,
                              lk_scratch scratch);

#endif
