/* Search and top_k. search.py times them beside their peers, and prints the tables. */
#include "base/arith.h"
#include "bench/bench.h"
#include "support/files.h"

static const char *const tables[] = {"search", "filters", "hard-data", "narrow", "top-k"};

void run_search_section(struct bench *bench)
{
    enum { FIXED_WORDS = 6 };
    const char *figures = file_write(text("%s/figures", temp_folder()), bytes_of(""));
    const char *words[FIXED_WORDS + COUNT_OF(tables) + 1] = {
        bench->python, "-B", "tests/bench/search.py", bench->on_cpu ? "cpu" : "gpu", text("%d", bench->rounds),
        figures};
    int count = FIXED_WORDS;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (bench_wants(bench, tables[i], true, true))
            words[count++] = tables[i];
    if (count == FIXED_WORDS)
        return;
    printf("\n## Search\n");
    bench_run_script(bench, "search", words, figures);
}
