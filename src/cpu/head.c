/* An object of its own: linking it is what pulls the head's kernels in. */
#include "cpu/backend.h"

const lk_head_kernels *lk_active_head(void)
{
    static const lk_head_kernels *const tables[LK_BACKENDS] = LK_TABLES(head);
    return tables[lk_active_backend()];
}
