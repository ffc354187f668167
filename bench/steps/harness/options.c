/* From the command line to a list of cases. */
#include "harness.h"

#include <fnmatch.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: logitkit-bench [WORKLOAD...] [OPTION...]\n"
    "\n"
    "Times logitkit's sampler on this CPU, and checks every answer. With no workload it times the\n"
    "usual steps, or with --set or --preset your own. A workload may be a shell pattern.\n"
    "\n"
    "  --rows FILE.npy     your logits: float32, of shape (..., vocabulary); or a synthetic kind\n"
    "  --set NAME=VALUE    a setting, such as top_p=0.9; may be repeated\n"
    "  --preset NAME       an engine's order of stages, or a task's settings; may be repeated\n"
    "  --rival LIBRARY     your sampler, timed beside ours. A shared library with\n"
    "                        int32_t rival_sample(float *logits, size_t count,\n"
    "                                             const int32_t *history, size_t length);\n"
    "                      and, if it can take settings,\n"
    "                        bool rival_configure(const char *const *names,\n"
    "                                             const double *values, size_t n);\n"
    "  --sizes N,...       vocabulary sizes of synthetic rows\n"
    "  --types T,...       f32 (the default), f16, bf16\n"
    "  --caches C,...      warm (the default), cold\n"
    "  --backends B,...    by default the best for this CPU\n"
    "  --seconds S         of the library's calls in each case; by default 0.02\n"
    "  --csv FILE          write the results there too; with -, in place of the table\n"
    "  --software TEXT     what else the results should name, such as a rival's version\n"
    "  --no-peers          leave out plain C and the other peers, as for a profile\n"
    "  --targets           mark the project's speed targets; with no workload, time those cases\n"
    "  --list              the workloads, kinds of rows, settings, presets and backends\n"
    "  --benchmark_...     goes to Google Benchmark, as --benchmark_out=run.json does\n";

const char *const type_names[3] = {[LK_F32] = "f32", [LK_F16] = "f16", [LK_BF16] = "bf16"};
static const char *const cache_names[] = {"warm", "cold"};

/* The values of one field of a case. */
typedef struct {
    const char *words[64];
    size_t count;
} list;

static list rows, sizes, types, caches, backends;

static void add_words(list *to, const char *text)
{
    for (size_t length; *text; text += length + (text[length] == ',')) {
        length = strcspn(text, ",");
        if (to->count == BENCH_COUNT(to->words))
            bench_fail("a list is too long, from '%s' on", text);
        to->words[to->count++] = memcpy(allocate(length + 1, 1), text, length);
    }
}

static void by_default(list *field, const char *text)
{
    if (!field->count)
        add_words(field, text);
}

static size_t choose(const char *word, const char *const *names, size_t n, const char *choices)
{
    for (size_t i = 0; i < n; i++)
        if (!strcmp(word, names[i]))
            return i;
    bench_fail("'%s' is not %s", word, choices);
}

static size_t size_from(const char *word)
{
    char *end;
    const size_t size = strtoul(word, &end, 10);
    if (*end || size < LEAST_VOCAB || size > LK_MAX_VOCAB)
        bench_fail("a size is from %d to %zu, not '%s'", LEAST_VOCAB, LK_MAX_VOCAB, word);
    return size;
}

/* Every combination of type, cache state and backend. */
static void add_variants(bench_plan *plan, bench_case c)
{
    for (size_t i = 0; i < types.count * caches.count * backends.count; i++) {
        c.dtype = (lk_dtype)choose(types.words[i / backends.count / caches.count], type_names, 3,
                                   "f32, f16 or bf16");
        c.cold =
            choose(caches.words[i / backends.count % caches.count], cache_names, 2, "warm or cold");
        c.backend = backends.words[i % backends.count];
        if (lk_backend_select(c.backend) != LK_OK)
            bench_fail("this CPU has no backend '%s': --list shows those it has", c.backend);
        c.backend = lk_backend();
        if (plan->count == MOST_CASES)
            bench_fail("that is more than %d cases", MOST_CASES);
        plan->cases[plan->count++] = c;
    }
}

static bool is_synthetic(const char *name)
{
    size_t i = 0;
    while (synthetic_kind(i) && strcmp(name, synthetic_kind(i)) != 0)
        i++;
    return synthetic_kind(i);
}

/* A file is read here already, so that a bad one is refused before anything is timed. */
static void add_cases(bench_plan *plan, const bench_workload *w, bool only_with_targets)
{
    list kinds = rows;
    by_default(&kinds, w->rows);
    for (size_t k = 0; k < kinds.count; k++) {
        bench_case c = {w, kinds.words[k]};
        if (only_with_targets && !has_target(&c))
            continue;
        const bool synthetic = is_synthetic(c.rows);
        for (size_t i = 0; i < (synthetic ? sizes.count : 1); i++) {
            c.vocab = synthetic ? size_from(sizes.words[i]) : rows_get(c.rows, 0, LK_F32)->vocab;
            add_variants(plan, c);
        }
    }
}

static void add_matching(bench_plan *plan, const char *pattern, bool only_with_targets)
{
    bool matched = false;
    for (size_t i = 0; workload_at(i); i++) {
        if (fnmatch(pattern, workload_at(i)->code.name, 0) == 0) {
            matched = true;
            add_cases(plan, workload_at(i), only_with_targets);
        }
    }
    if (!matched)
        bench_fail("no workload matches '%s': --list shows them", pattern);
}

static const char *setting_name(size_t index)
{
    const lk_param_info *info = lk_param_describe((lk_param)index);
    return info ? info->name : NULL;
}

static void print_names(const char *heading, const char *(*name_at)(size_t))
{
    printf("\n%s:", heading);
    for (size_t i = 0; name_at(i); i++)
        printf(" %s", name_at(i));
    putchar('\n');
}

static void print_lists(void)
{
    for (size_t i = 0; workload_at(i); i++) {
        const bench_workload *w = workload_at(i);
        printf("%-27s %-25s %s\n", w->code.name, w->rows, w->settings ? w->settings : "");
    }
    print_names("Kinds of rows", synthetic_kind);
    print_names("Settings", setting_name);
    print_names("Presets", lk_preset_name);
    print_names("Backends", lk_backend_available);
}

/* Presets go first, so that a setting wins over them wherever it stands. */
static void add_setting(bench_plan *plan, char *presets, const char *word, bool is_preset)
{
    if (!*word || strchr(word, ' ') || is_preset == (strchr(word, '=') != NULL))
        bench_fail("%s, not '%s'", is_preset ? "--preset takes a name" : "--set takes NAME=VALUE",
                   word);
    lk_sampler *trial;
    BENCH_MUST(lk_sampler_create(LEAST_VOCAB, 1, &trial));
    apply_settings(trial, word);
    lk_sampler_destroy(trial);
    if (strlen(presets) + strlen(plan->settings) + strlen(word) + 2 > sizeof plan->settings)
        bench_fail("there are too many settings");
    char *to = is_preset ? presets : plan->settings;
    sprintf(to + strlen(to), "%s ", word);
}

static void read_options(int argc, char **argv, bench_plan *plan)
{
    static const struct option options[] = {
        {"rows", 1, NULL, 'r'},    {"set", 1, NULL, 's'},      {"preset", 1, NULL, 'p'},
        {"rival", 1, NULL, 'v'},   {"sizes", 1, NULL, 'z'},    {"types", 1, NULL, 't'},
        {"caches", 1, NULL, 'c'},  {"backends", 1, NULL, 'b'}, {"seconds", 1, NULL, 'S'},
        {"csv", 1, NULL, 'o'},     {"software", 1, NULL, 'w'}, {"no-peers", 0, NULL, 'n'},
        {"targets", 0, NULL, 'T'}, {"list", 0, NULL, 'l'},     {0},
    };
    list *const lists[] = {&rows, &sizes, &types, &caches, &backends};
    const char *const of_lists = "rztcb";
    char presets[sizeof plan->settings] = "", *end;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (strchr(of_lists, option)) {
            add_words(lists[strchr(of_lists, option) - of_lists], optarg);
        } else if (option == 's' || option == 'p') {
            add_setting(plan, presets, optarg, option == 'p');
        } else if (option == 'v') {
            load_rival(optarg);
        } else if (option == 'S') {
            plan->seconds = strtod(optarg, &end);
            if (*end || !(plan->seconds > 0 && plan->seconds <= 3600))
                bench_fail("--seconds is above 0 and at most 3600, not '%s'", optarg);
        } else if (option == 'o' || option == 'w') {
            *(option == 'o' ? &plan->csv : &plan->software) = optarg;
        } else if (option == 'n') {
            plan->rivals = false;
        } else if (option == 'T') {
            plan->targets = true;
        } else if (option == 'l') {
            print_lists();
            exit(0);
        } else {
            bench_fail("--help lists the options");
        }
    }
    memmove(plan->settings + strlen(presets), plan->settings, strlen(plan->settings) + 1);
    memcpy(plan->settings, presets, strlen(presets));
}

void plan_read(int argc, char **argv, bench_plan *plan)
{
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h")) {
            fputs(usage, stdout);
            exit(0);
        }
    }
    shim_initialize(&argc, argv);
    plan->seconds = 0.02;
    plan->rivals = true;
    read_options(argc, argv, plan);

    const bool unnamed = optind == argc, own = plan->settings[0];
    by_default(&sizes, unnamed && !plan->targets ? "32000,128256,262144" : "128256");
    by_default(&types, "f32");
    by_default(&caches, "warm");
    by_default(&backends, lk_backend());
    list patterns = {0};
    for (int i = optind; i < argc; i++)
        add_words(&patterns, argv[i]);
    by_default(&patterns, own             ? "custom"
                          : plan->targets ? "*"
                                          : "greedy,chat,penalties_8k,top_p,draw");
    for (size_t i = 0; i < patterns.count; i++)
        add_matching(plan, patterns.words[i], unnamed && plan->targets && !own);
}
