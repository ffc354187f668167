/* A case in plain fields, for rivals in another language. peers/host.py mirrors this struct. */
#include "bench.h"

typedef struct {
    const char *workload;
    size_t vocab, turns, history;
    float *floats;
    const uint32_t *allowed;
    size_t allowed_words;
} foreign_case;

foreign_case foreign_describe(const bench_case *c)
{
    return (foreign_case){c->workload->name,    c->vocab,  c->turns,
                          c->workload->history, c->floats, c->row.allowed,
                          c->row.allowed_words};
}

double foreign_setting(const bench_case *c, const char *name)
{
    lk_param param;
    bench_must(lk_param_find(name, &param), name);
    return bench_setting(c, param);
}
