/* Runs a fuzz target on each file of the folder that the command line names. */
#define _POSIX_C_SOURCE 200809L

#include <glob.h>
#include <stdio.h>

#include "fuzz/target.h"
#include "support/runner.h"

static const char *folder = "";

static void replay(const char *path)
{
    uint8_t bytes[4096];
    FILE *file = fopen(path, "rb");
    EXPECT(file, "cannot open %s", path);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    bool whole = feof(file);
    (void)fclose(file);
    EXPECT(whole, "cannot read all of %s", path);
    LLVMFuzzerTestOneInput(bytes, size);
}

TEST(every_input_of_the_corpus_passes)
{
    char pattern[4096];
    (void)snprintf(pattern, sizeof pattern, "%s/*", folder);
    glob_t inputs;
    EXPECT(glob(pattern, 0, NULL, &inputs) == 0, "there is no corpus in \"%s\"", folder);
    for (size_t i = 0; i < inputs.gl_pathc; i++) {
        print_message("%s\n", inputs.gl_pathv[i]);
        replay(inputs.gl_pathv[i]);
    }
    globfree(&inputs);
}

int main(int argc, char **argv)
{
    if (argc == 2)
        folder = argv[1];
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_input_of_the_corpus_passes)};
    return run_once("corpus", tests, COUNT(tests));
}
