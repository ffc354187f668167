#include "head/threads.h"

#include "base/sizes.h"

#define MAX_THREADS ((size_t)1024)

typedef struct {
    lk_part_work *work;
    void *job;
    size_t items, parts;
    uint8_t statuses[MAX_THREADS];
} sharing;

bool lk_threads_valid(const lk_head_threads *threads)
{
    return threads->count <= 1 || (threads->run && threads->count <= MAX_THREADS);
}

size_t lk_threads_parts(const lk_head_threads *threads)
{
    return lk_greatest(threads->count, 1);
}

static void run_part(void *argument, size_t part)
{
    sharing *s = argument;
    const size_t each = s->items / s->parts, spare = s->items % s->parts;
    const size_t first = part * each + lk_least(part, spare);
    s->statuses[part] = (uint8_t)s->work(s->job, part, first, first + each + (part < spare));
}

lk_status lk_parallel_for(const lk_head_threads *threads, size_t items, size_t grain,
                          lk_part_work *work, void *job)
{
    const size_t parts = lk_least(threads->count, items / grain);
    if (parts <= 1)
        return items ? work(job, 0, 0, items) : LK_OK;

    sharing s = {.work = work, .job = job, .items = items, .parts = parts};
    for (size_t part = 0; part < parts; part++)
        s.statuses[part] = LK_ERR_CALLBACK; /* stays if `run` leaves the part out */
    threads->run(threads->context, parts, run_part, &s);
    for (size_t part = 0; part < parts; part++)
        if (s.statuses[part] != LK_OK)
            return (lk_status)s.statuses[part];
    return LK_OK;
}
