/* A test program that goes wrong in the way that its argument names, to show that
 * ./dev test notices. */
#include <stdlib.h>
#include <string.h>

#include "support/runner.h"

static const char *way;

static bool asked(const char *name)
{
    return strcmp(way, name) == 0;
}

TEST(behaves)
{
    assert_non_null(way);
}

TEST(misbehaves)
{
    EXPECT(!asked("fail"), "as asked");
    if (asked("skip"))
        skip();
    if (asked("abort"))
        abort();
    if (asked("exit"))
        exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    way = argc > 1 ? argv[1] : "";
    const struct CMUnitTest tests[] = {cmocka_unit_test(behaves), cmocka_unit_test(misbehaves)};
    int status = run_once("misbehave", tests, asked("no-test") ? 0 : COUNT(tests));
    return asked("bad-status") ? EXIT_FAILURE : status;
}
