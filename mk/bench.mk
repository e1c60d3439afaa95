# Benchmarks: see docs/performance.md. Their peers are loaded at run time, so they build without them.
BENCH_MAINS := tests/bench/recipe_bench.c
BENCH_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out $(BENCH_MAINS),$(wildcard tests/bench/*.c)))
BENCH_ARCHIVE := $(BUILD)/tests/bench/libbench.a

$(BENCH_ARCHIVE): $(BENCH_OBJECTS)
	@mkdir -p $(@D)
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/recipe-bench: $(BUILD)/obj/tests/bench/recipe_bench.o $(BENCH_ARCHIVE) $(SERVER_ARCHIVE)
	$(LINK) -o $@ $^ $(SERVER_LIBS) -ldl
