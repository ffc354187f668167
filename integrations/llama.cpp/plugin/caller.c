/* common_sampler_sample cannot be hooked, because until May 2026 it was linked into each program.
 * So we recognise it by the return address. */
#include "caller.h"

#include "symbols.h"

#include <stddef.h>
#include <stdint.h>
#include <unwind.h>

#define SAMPLER "_Z21common_sampler_sample" /* with any parameters */

enum { REMEMBERED = 16 };

/* Reading a symbol table takes milliseconds, and a program has few places that read logits. */
static bool is_in_sampler(const void *address)
{
    static _Thread_local struct {
        const void *address;
        bool answer;
    } known[REMEMBERED];
    static _Thread_local size_t count;
    for (size_t i = 0; i < count; i++)
        if (known[i].address == address)
            return known[i].answer;
    if (count == REMEMBERED)
        return false;
    known[count].address = address;
    return known[count++].answer = lkp_is_in_function(address, SAMPLER);
}

typedef struct {
    const void *caller, *next;
    bool reached;
} walk;

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *context)
{
    walk *w = context;
    const void *address = (const void *)_Unwind_GetIP(frame);
    if (w->reached) {
        w->next = address;
        return _URC_END_OF_STACK;
    }
    w->reached = address == w->caller;
    return _URC_NO_REASON;
}

bool lkp_called_by_sampler(const void *caller)
{
    if (is_in_sampler(caller))
        return true;
    walk w = {.caller = caller};
    _Unwind_Backtrace(visit, &w);
    return w.next && is_in_sampler(w.next);
}
