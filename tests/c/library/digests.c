/* Prints the digests of many tours, a line for each backend and floating-point mode, so that
 * builds can be compared with each other. */
#include <inttypes.h>
#include <stdio.h>

#include "support/digest.h"
#include "support/floats.h"
#include "support/runner.h"
#include "support/tour.h"

enum { TOURS = 60 };

static void print_digests(bool flushing)
{
    tour_digest all = {0};
    for (uint64_t seed = 0; seed < TOURS; seed++) {
        tour *t = tour_of_seed(seed);
        set_flush_to_zero(flushing);
        tour_run(t);
        set_flush_to_zero(false);
        tour_digest one = tour_finish(t);
        digest_add(&all.plain, one.plain);
        digest_add(&all.sleef, one.sleef);
    }
    printf("%016" PRIx64 " %016" PRIx64 " %s%s\n", all.plain, all.sleef, lk_backend(),
           flushing ? ", flush-to-zero" : "");
}

int main(void)
{
    for (size_t i = 0; lk_backend_available(i); i++) {
        OK(lk_backend_select(lk_backend_available(i)));
        print_digests(false);
        if (set_flush_to_zero(false))
            print_digests(true);
    }
    return 0;
}
