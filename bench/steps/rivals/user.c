/* The user's own sampler, from a shared library. docs/benchmarks.md describes its two functions. */
#include "harness/harness.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    bench_contestant code;
    int32_t (*sample)(float *logits, size_t count, const int32_t *history, size_t length);
    bool (*configure)(const char *const *names, const double *values, size_t n);
} user_rival;

static bool open_user(bench_job *j)
{
    const user_rival *rival = (const user_rival *)j->code;
    const char *names[BENCH_MOST_SETTINGS];
    double values[BENCH_MOST_SETTINGS];
    const size_t n = bench_changed_settings(j, names, values);
    if (!bench_is_step(j, NULL) || j->row.allowed)
        return false;
    if (!rival->configure || rival->configure(names, values, n))
        return true;
    fprintf(stderr, "logitkit-bench: %s declines the settings of %s\n", j->code->name, j->name);
    return false;
}

/* Where the workload has no history, no setting reads one, and any text will do. */
static lk_status call_user(bench_job *j)
{
    const user_rival *rival = (const user_rival *)j->code;
    j->token = rival->sample(j->floats, j->vocab, j->text, j->history + j->turn);
    return LK_OK;
}

void load_rival(const char *path)
{
    /* dlopen would seek a bare name only among the system's libraries. */
    char local[4096];
    snprintf(local, sizeof local, "./%s", path);
    void *library = dlopen(path[0] != '/' && access(local, F_OK) == 0 ? local : path, RTLD_NOW);
    if (!library)
        bench_fail("cannot load the rival: %s", dlerror());
    user_rival *rival = allocate(1, sizeof *rival);
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    rival->code = (bench_contestant){name, call_user, open_user, .check = bench_check_token};
    *(void **)&rival->sample = dlsym(library, "rival_sample");
    *(void **)&rival->configure = dlsym(library, "rival_configure");
    if (!rival->sample)
        bench_fail("%s exports no rival_sample. In C++, declare it extern \"C\"", path);
    bench_add_rival(&rival->code);
}
