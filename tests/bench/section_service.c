/* What a service meets: many callers at once, teams that compete, and first calls. The scripts time them and print the
 * tables. */
#include "bench/bench.h"

void run_crowds_section(struct bench *bench)
{
    bench_run_standalone(bench, "crowds", "tests/bench/crowds.py");
}

void run_fairness_section(struct bench *bench)
{
    bench_run_standalone(bench, "fairness", "tests/bench/fairness.py");
}

void run_first_calls_section(struct bench *bench)
{
    bench_run_standalone(bench, "first-calls", "tests/bench/first_calls.py");
}
