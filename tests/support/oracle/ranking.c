#include "support/oracle/ranking.h"

#include <math.h>
#include <stdlib.h>

#include "support/runner.h"

static int by_rank(const void *left, const void *right)
{
    const ranked *a = left;
    const ranked *b = right;
    if (a->logit != b->logit)
        return a->logit > b->logit ? -1 : 1;
    return a->id - b->id;
}

ranking rank_row(const float *logits, size_t count)
{
    bool forced = false;
    for (size_t id = 0; id < count; id++)
        forced |= logits[id] == INFINITY;
    ranking r = {.at = allocate(count, sizeof(ranked))};
    for (size_t id = 0; id < count; id++)
        if (forced ? logits[id] == INFINITY : isfinite(logits[id]))
            r.at[r.count++] = (ranked){forced ? 0 : logits[id], (int32_t)id};
    qsort(r.at, r.count, sizeof(ranked), by_rank);
    return r;
}

run whole_run(const ranking *r, double temperature)
{
    return (run){0, r->count, temperature};
}

double run_exponent(const ranking *r, run survivors, size_t place)
{
    return (r->at[place].logit - r->at[survivors.first].logit) / survivors.temperature;
}

double run_total(const ranking *r, run survivors)
{
    double total = 0;
    for (size_t place = survivors.first; place < survivors.end; place++)
        total += exp(run_exponent(r, survivors, place));
    return total;
}

double run_entropy(const ranking *r, run survivors)
{
    double total = 0;
    double moment = 0;
    for (size_t place = survivors.first; place < survivors.end; place++) {
        double exponent = run_exponent(r, survivors, place);
        double weight = exp(exponent);
        total += weight;
        moment += weight > 0 ? weight * exponent : 0;
    }
    return total > 0 ? log(total) - moment / total : 0;
}
