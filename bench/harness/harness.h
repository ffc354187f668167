/* What the harness's own files share. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include "bench.h"
#include "shim.h"

/* run.c: the whole program. */
int bench_main(int argc, char **argv);

/* registry.c */
const bench_workload *registry_workload(size_t index); /* NULL past the last */
const bench_contestant *registry_rival(size_t index);

/* rows.c: the set stays valid until the next call. `folder` holds the real rows. */
const bench_rows *rows_get(const char *name, size_t vocab, lk_dtype dtype, const char *folder);
size_t rows_element_size(lk_dtype dtype);

/* synthetic.c and real.c fill in count, floats and text. False if the name is not theirs. */
bool synthetic_rows(const char *name, bench_rows *rows);
void real_rows(const char *name, const char *folder, bench_rows *rows);
int32_t *read_numbers(const char *path, size_t *count);

/* case.c: a name is workload/rows/vocabulary/type/cache/backend. One case is open at a time. */
void case_validate(const char *name);
const bench_case *case_open(const char *name, const char *folder);
void case_close(void);
void case_write_floats(size_t turn);

/* drawable.c */
void drawable_forget(void);

/* measure.c: `measure` is one run of a benchmark on the open case. False for a wrong answer. */
void measure_open(const bench_case *opened, bool with_rivals);
bool measure(shim_report *report);
void measure_close(void);

/* memory.c: blocks belong to the owner that was set when they were allocated. */
void memory_set_owner(const void *owner); /* NULL for nobody */
size_t memory_allocations(void);
void memory_flush(const void *data, size_t bytes);
void memory_flush_owned(const void *owner);

/* machine.c */
void machine_describe(void);
void machine_pin(bool pinned);

/* floors/floors.c */
extern const bench_contestant read_floor, exp_floor;

#endif
