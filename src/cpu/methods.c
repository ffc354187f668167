/* An object of its own: linking it is what pulls the methods' kernels in. */
#include "cpu/backend.h"

const lk_method_kernels *lk_active_methods(void)
{
    static const lk_method_kernels *const tables[LK_BACKENDS] = LK_TABLES(methods);
    return tables[lk_active_backend()];
}
