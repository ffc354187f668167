#include "shim.h"

#include <benchmark/benchmark.h>

struct shim_report {
    benchmark::State &state;
};

void shim_initialize(int *argc, char **argv)
{
    benchmark::Initialize(argc, argv);
}

void shim_context(const char *key, const char *value)
{
    benchmark::AddCustomContext(key, value);
}

void shim_register(const char *name, shim_function *function, const void *argument)
{
    auto run = [=](benchmark::State &state) {
        shim_report report{state};
        function(&report, argument);
    };
    // One call is a whole measurement, so Google Benchmark must not search for a count.
    benchmark::RegisterBenchmark(name, run)->Iterations(1)->UseManualTime()->Unit(
        benchmark::kMicrosecond);
}

size_t shim_run(void)
{
    size_t matched = benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
    return matched;
}

void shim_time(shim_report *report, double seconds)
{
    while (report->state.KeepRunning())
        report->state.SetIterationTime(seconds);
}

void shim_error(shim_report *report, const char *message)
{
    report->state.SkipWithError(message);
}

void shim_counter(shim_report *report, const char *name, double value)
{
    report->state.counters[name] = value;
}

void shim_label(shim_report *report, const char *label)
{
    report->state.SetLabel(label);
}
