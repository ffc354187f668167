/* What the harness's own files share. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include "bench.h"
#include "shim.h"

enum { USUAL_VOCAB = 128256, LEAST_VOCAB = 256, MOST_CONTESTANTS = 16, MOST_CASES = 8192 };

typedef struct {
    const bench_workload *workload;
    const char *rows, *backend;
    size_t vocab;
    lk_dtype dtype;
    bool cold;
} bench_case;

/* What the command line asks for. */
typedef struct {
    bench_case cases[MOST_CASES];
    size_t count;
    char settings[2048]; /* the user's presets and then NAME=VALUE, between spaces */
    const char *csv, *software;
    double seconds;
    bool rivals, targets;
} bench_plan;

typedef enum { SUBJECT, READ_FLOOR, EXP_FLOOR, TWIN, RIVAL } bench_role;

typedef struct {
    const bench_contestant *code;
    bench_role role;
    double median, p99; /* microseconds */
} bench_time;

typedef struct {
    bench_time times[MOST_CONTESTANTS]; /* the first three are indexed by their roles */
    size_t count;
    double allocations; /* in a call of the library */
    double noise;       /* the share of a time that may be the machine's doing */
    bool skipped;
    char error[256]; /* why it was skipped, or which answer was wrong */
} bench_result;

/* run.c: the whole program, and what is linked into it. */
int bench_main(int argc, char **argv);
const bench_workload *workload_at(size_t index); /* NULL past the last */
const bench_workload *workload_named(const char *name);
const bench_contestant *rival_at(size_t index);

/* options.c */
void plan_read(int argc, char **argv, bench_plan *plan);
extern const char *const type_names[3];

/* rows.c: a name is a synthetic kind or a file. The set stays valid until the next call. */
const bench_rows *rows_get(const char *name, size_t vocab, lk_dtype dtype);

/* These fill in count and floats. A file gives the vocabulary too, and may give the text. */
bool synthetic_rows(const char *name, bench_rows *rows); /* false if there is no such kind */
const char *synthetic_kind(size_t index);                /* NULL past the last */
bool npy_rows(const char *name, bench_rows *rows);       /* whether it gave the text */

/* case.c: one case is open at a time. Its jobs start as copies of what case_open returns. */
const bench_job *case_open(const bench_case *c, const char *user_settings);
void case_write_row(size_t turn, bool as_floats);
void case_close(void);

/* job.c */
void *allocate(size_t count, size_t size); /* as bench_alloc, but given back with free */
void apply_settings(lk_sampler *sampler, const char *settings);
bool job_open(bench_job *j, bool of_the_library);
uint64_t job_digest(const bench_job *j);
void job_close(bench_job *j);

/* drawable.c */
void drawable_forget(void);

/* measure.c: Google Benchmark calls `measure` several times on the open case. */
void measure_open(const bench_case *opened, const bench_plan *plan, bench_result *out);
void measure(shim_report *report);
void measure_close(void);
double now(void);

/* targets.c: a limit on our time over a floor's or a twin's, or on a peer's over ours; or 0. */
double target_of(const bench_case *c, const bench_contestant *against, bench_role role);
bool has_target(const bench_case *c);

/* report.c */
void report_open(const bench_plan *asked);
void report_case(const bench_case *c, const bench_result *result);
void report_close(void);

/* memory.c: blocks belong to the owner that was set when they were allocated. */
void memory_set_owner(const void *owner); /* NULL for nobody */
size_t memory_allocations(void);
void memory_flush(const void *data, size_t bytes);
void memory_flush_owned(const void *owner);

/* machine.c */
const char *machine_cpu(void);
void machine_pin(bool pinned);
double machine_thread_seconds(void); /* for which this thread has had a core */

/* floors/floors.c and rivals/user.c */
extern const bench_contestant read_floor, exp_floor;
void load_rival(const char *path);

#endif
