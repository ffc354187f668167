/* A pool's state. */
#ifndef LK_BATCH_POOL_H
#define LK_BATCH_POOL_H

#include <logitkit/batch.h>

struct lk_pool {
    size_t threads;
    lk_workspace *workspaces[]; /* by OpenMP's thread number */
};

#endif
