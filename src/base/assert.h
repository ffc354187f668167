/* Invariants, which only test builds check: the library that users get never aborts. None may
 * depend on what a caller's row holds, since another thread could be changing that. */
#ifndef LK_BASE_ASSERT_H
#define LK_BASE_ASSERT_H

#if defined(LK_BUILD_ASSERTS)
#undef NDEBUG
#include <assert.h>
#define LK_ASSERT(holds) assert(holds)
#else
#define LK_ASSERT(holds) ((void)sizeof(holds))
#endif

/* For a call whose arguments and memory its caller has already made sure of. */
#define LK_CANNOT_FAIL(call)               \
    do {                                   \
        const lk_status checked_ = (call); \
        LK_ASSERT(checked_ == LK_OK);      \
    } while (0)

#endif
