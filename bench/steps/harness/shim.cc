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

void shim_register(const char *name, shim_function *function, const void *argument, double seconds)
{
    auto run = [=](benchmark::State &state) {
        shim_report report{state};
        function(&report, argument);
    };
    benchmark::RegisterBenchmark(name, run)->UseManualTime()->MinTime(seconds)->Unit(
        benchmark::kMicrosecond);
}

size_t shim_run(void)
{
    // report.c prints the table. --benchmark_out still gets Google's own report.
    struct : benchmark::BenchmarkReporter {
        bool ReportContext(const Context &) override
        {
            return true;
        }
        void ReportRuns(const std::vector<Run> &) override
        {
        }
    } silent;
    size_t matched = benchmark::RunSpecifiedBenchmarks(&silent);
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

void shim_time(shim_report *report, double seconds)
{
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
