/* The table, with a line for each case, and the CSV, with a line for each of its contestants. */
#include "harness.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Of a time. Above this a case is called noisy. */
#define MOST_NOISE 0.1

static const bench_plan *plan;
static FILE *csv;
static bool tabled, varied;
static int workload_width = 8, rows_width = 4;
static size_t timed, noisy, met, missed;
static char software[512];

/* Without its folders, which are no business of those who get the results. */
static const char *rows_label(const bench_case *c)
{
    return strrchr(c->rows, '/') ? strrchr(c->rows, '/') + 1 : c->rows;
}

static int widest(int width, const char *text)
{
    return (int)strlen(text) > width ? (int)strlen(text) : width;
}

/* For about three significant digits. */
static int decimals(double value)
{
    return value < 10 ? 2 : value < 100;
}

static void open_csv(void)
{
    csv = tabled ? fopen(plan->csv, "w") : stdout;
    if (!csv)
        bench_fail("cannot write %s: %s", plan->csv, strerror(errno));
    fputs("workload,step,rows,vocabulary,type,cache,backend,own settings,µs,p99,allocations,"
          "noise %,noisy,against,its µs,ratio,ratio target,times,times target,software,cpu\n",
          csv);
}

void report_open(const bench_plan *asked)
{
    plan = asked;
    tabled = !plan->csv || strcmp(plan->csv, "-") != 0;
    snprintf(software, sizeof software, "logitkit %s, " BENCH_COMPILER "%s%s", lk_version(),
             plan->software ? ", " : "", plan->software ? plan->software : "");
    shim_context("cpu", machine_cpu());
    shim_context("software", software);
    if (plan->csv)
        open_csv();
    for (const bench_case *c = plan->cases; c < plan->cases + plan->count; c++) {
        workload_width = widest(workload_width, c->workload->code.name);
        rows_width = widest(rows_width, rows_label(c));
        varied |= c->cold || c->dtype != LK_F32 || strcmp(c->backend, plan->cases->backend) != 0;
    }
    if (!tabled)
        return;
    printf("%s; %s", machine_cpu(), software);
    if (!varied)
        printf("; %s backend", plan->cases->backend);
    if (plan->settings[0])
        printf("\nSettings: %s", plan->settings);
    printf("\n\n%-*s  %-*s  vocabulary%s        µs       p99       R       E  times faster than\n",
           workload_width, "workload", rows_width, "rows", varied ? "  type cache backend " : "");
}

static double limit_of(const bench_case *c, const bench_time *other)
{
    return plan->settings[0] ? 0 : target_of(c, other->code, other->role);
}

/* Floors have columns of their own, and appear here only with a target. */
static void print_against(const bench_case *c, double ours, const bench_time *other)
{
    const bool is_rival = other->role == RIVAL;
    const double limit = plan->targets ? limit_of(c, other) : 0;
    const double ratio = is_rival ? other->median / ours : ours / other->median;
    if (is_rival)
        printf("  %.*f× %s", decimals(ratio), ratio, other->code->name);
    else if (other->role == TWIN)
        printf("  takes %.*f× as long as %s", decimals(ratio), ratio, other->code->name);
    if (!limit)
        return;
    const bool miss = is_rival ? ratio < limit : ratio > limit;
    *(miss ? &missed : &met) += 1;
    if (other->role < TWIN)
        printf("  [≤ %g %s%s]", limit, other->code->name, miss ? " MISS" : "");
    else if (miss || limit != 1)
        printf(" [%s %g%s]", is_rival ? "≥" : "≤", limit, miss ? " MISS" : "");
}

static void print_line(const bench_case *c, const bench_result *result)
{
    printf("%-*s  %-*s  %10zu", workload_width, c->workload->code.name, rows_width, rows_label(c),
           c->vocab);
    if (varied)
        printf("  %-4s %-5s %-8s", type_names[c->dtype], c->cold ? "cold" : "warm", c->backend);
    if (result->error[0]) {
        printf("  %s: %s\n", result->skipped ? "skipped" : "FAILED", result->error);
        return;
    }
    const bench_time *times = result->times;
    const double ours = times[SUBJECT].median, p99 = times[SUBJECT].p99;
    const double r = ours / times[READ_FLOOR].median, e = ours / times[EXP_FLOOR].median;
    printf("%10.*f%10.*f%8.*f%8.*f", decimals(ours), ours, decimals(p99), p99, decimals(r), r,
           decimals(e), e);
    for (size_t i = READ_FLOOR; i < result->count; i++)
        print_against(c, ours, &times[i]);
    if (result->allocations)
        printf("  (%.2g allocations a call)", result->allocations);
    if (result->noise > MOST_NOISE)
        printf("  (noisy: %.0f%%)", 100 * result->noise);
    putchar('\n');
}

static void write_text(const char *text, char end)
{
    const bool quoted = strpbrk(text, ",\"\n");
    fputs(quoted ? "\"" : "", csv);
    for (; *text; text++)
        fprintf(csv, *text == '"' ? "\"%c" : "%c", *text);
    fprintf(csv, "%s%c", quoted ? "\"" : "", end);
}

static void write_ratio(double ratio, const char *sign, double limit)
{
    fprintf(csv, "%.4f,", ratio);
    if (limit)
        fprintf(csv, "%s %g", sign, limit);
    fputc(',', csv);
}

static void write_line(const bench_case *c, const bench_result *result, const bench_time *other)
{
    const bench_workload *w = c->workload;
    const bench_time *ours = &result->times[SUBJECT];
    write_text(w->code.name, ',');
    write_text(w->title ? w->title : w->code.name, ',');
    write_text(rows_label(c), ',');
    fprintf(csv, "%zu,%s,%s,%s,%s,%.3f,%.3f,%.3g,%.1f,%s,", c->vocab, type_names[c->dtype],
            c->cold ? "cold" : "warm", c->backend, plan->settings, ours->median, ours->p99,
            result->allocations, 100 * result->noise, result->noise > MOST_NOISE ? "yes" : "no");
    write_text(other->code->name, ',');
    fprintf(csv, "%.3f,", other->median);
    write_ratio(ours->median / other->median, "≤", other->role == RIVAL ? 0 : limit_of(c, other));
    write_ratio(other->median / ours->median, "≥", other->role == RIVAL ? limit_of(c, other) : 0);
    write_text(software, ',');
    write_text(machine_cpu(), '\n');
}

void report_case(const bench_case *c, const bench_result *result)
{
    if (tabled)
        print_line(c, result);
    else if (result->error[0])
        fprintf(stderr, "logitkit-bench: %s: %s\n", c->workload->code.name, result->error);
    fflush(stdout);
    if (result->error[0])
        return;
    timed++;
    noisy += result->noise > MOST_NOISE;
    for (size_t i = READ_FLOOR; csv && i < result->count; i++)
        write_line(c, result, &result->times[i]);
}

void report_close(void)
{
    if (tabled && timed)
        puts("\nµs is the median time of a call. R is that time over one read of the row, and E "
             "over\n"
             "a read and one pass of exp, which is the least that a softmax needs.");
    if (tabled && plan->targets)
        printf("Targets: %zu met, %zu missed.\n", met, missed);
    if (noisy)
        fprintf(tabled ? stdout : stderr,
                "The machine was noisy in %zu of %zu cases: other work shared the core, or its\n"
                "speed varied. Run them again when it is idle.\n",
                noisy, timed);
    if (csv && fflush(csv) != 0)
        bench_fail("cannot write %s: %s", plan->csv, strerror(errno));
}
