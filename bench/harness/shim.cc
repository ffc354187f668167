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
    benchmark::RegisterBenchmark(name, run)->UseManualTime()->Unit(benchmark::kMicrosecond);
}

size_t shim_run(void)
{
    size_t matched = benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
    return matched;
}

size_t shim_iterations(const shim_report *report)
{
    return static_cast<size_t>(report->state.max_iterations);
}

bool shim_next(shim_report *report)
{
    return report->state.KeepRunning();
}

void shim_pause(shim_report *report, double seconds)
{
    report->state.PauseTiming();
    report->state.SetIterationTime(seconds);
}

void shim_resume(shim_report *report)
{
    report->state.ResumeTiming();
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
