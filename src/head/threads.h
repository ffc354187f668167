/* Splits a range of items over the caller's threads. */
#ifndef LK_HEAD_THREADS_H
#define LK_HEAD_THREADS_H

#include <logitkit/head.h>

bool lk_threads_valid(const lk_head_threads *threads);

/* The most parts that lk_parallel_for makes. */
size_t lk_threads_parts(const lk_head_threads *threads);

/* Works on the items from `first` to before `end`. `part` differs between concurrent calls. */
typedef lk_status lk_part_work(void *job, size_t part, size_t first, size_t end);

/* Runs `work` over all items, in parts of at least `grain`. Gives the first part's failure. */
lk_status lk_parallel_for(const lk_head_threads *threads, size_t items, size_t grain,
                          lk_part_work *work, void *job);

#endif
