/* Prints what a new process chooses, for the tests of dispatch: its backend, those
 * that it can run, and the CPU's features, a line each. */
#include <logitkit/logitkit.h>
#include <stdio.h>

static void print_all(const char *(*name_at)(size_t))
{
    for (size_t i = 0; name_at(i); i++)
        printf("%s%s", i ? " " : "", name_at(i));
    printf("\n");
}

int main(void)
{
    printf("%s\n", lk_backend());
    print_all(lk_backend_available);
    print_all(lk_cpu_feature);
    return 0;
}
