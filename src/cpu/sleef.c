/* An object of its own: linking it is what pulls SLEEF in. */
#include "cpu/backend.h"

const lk_sleef_kernels *lk_active_sleef(void)
{
#if defined(LK_BUILD_SLEEF)
    static const lk_sleef_kernels *const tables[LK_BACKENDS] = LK_TABLES(sleef);
    return tables[lk_active_backend()];
#else
    return NULL;
#endif
}
