/* `sweep SHARE SHARES` measures each function on its share of all floats, and prints a
 * line for each: name, worst error, its input, bound and unit. `./dev sweep` joins the shares. */
#include <logitkit/logitkit.h>
#include <stdio.h>
#include <stdlib.h>

#include "c/kernels/errors.h"

int main(int argc, char **argv)
{
    uint32_t shares = argc == 3 ? (uint32_t)strtoul(argv[2], NULL, 10) : 0;
    if (shares == 0) {
        fprintf(stderr, "usage: sweep SHARE SHARES\n");
        return EXIT_FAILURE;
    }
    uint32_t share = (uint32_t)strtoul(argv[1], NULL, 10);
    for (size_t i = 0; i < MEASURED_FUNCTIONS; i++) {
        const measured_function *function = &measured_functions[i];
        worst_case worst = worst_error(function, share, shares);
        printf("%s (%s)\t%.17g\t%a\t%g\t%s\n", function->name, lk_backend(), worst.error,
               worst.input, function->bound, function->unit);
    }
    return EXIT_SUCCESS;
}
