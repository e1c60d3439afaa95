# Benchmarks: see docs/performance.md. Their peers are loaded at run time, so they build without them.
BENCH_PROGRAMS := $(addprefix $(BUILD)/tests/bench/,bench crowd sink) $(BUILD)/recipe-bench
BENCH_MAINS := $(addprefix tests/bench/,bench_main.c crowd.c recipe_bench.c sink.c test_tools.c)
BENCH_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out $(BENCH_MAINS),$(wildcard tests/bench/*.c)))
BENCH_ARCHIVE := $(BUILD)/tests/bench/libbench.a
BENCH_PACKAGES := libopenblas0-pthread libclblast1
BENCH_PYTHON ?= $(VENV)/bin/python
ONEDNN_DIR := $(abspath $(DEPS_DIR))/onednn

.PHONY: bench bench-programs

bench-programs: $(BENCH_PROGRAMS) $(BUILD)/matmuld clients

# Debian 12's oneDNN has an older interface. Without micromamba, the benchmark looks for the system's libdnnl.so.3.
$(ONEDNN_DIR):
	@! command -v micromamba >/dev/null || micromamba create --quiet --yes --prefix $@ -c conda-forge 'onednn=3.13.4=omp*'

# The chart is drawn even when a row has failed.
bench: export LD_LIBRARY_PATH := $(ONEDNN_DIR)/lib$(LD_LIBRARY_PATH:%=:%)
## the benchmarks beside their peers, with a chart
bench: deps-test venv-bench | $(ONEDNN_DIR)
	@scripts/install-packages.sh $(BENCH_PACKAGES)
	+@$(SUBMAKE) bench-programs
	@$(BUILD)/tests/bench/bench --python $(BENCH_PYTHON) --figures $(BUILD)/bench.tsv $(BENCH_FLAGS); status=$$?; \
		test ! -s $(BUILD)/bench.tsv || $(BENCH_PYTHON) tests/bench/chart.py $(BUILD)/bench.tsv >$(BUILD)/bench.svg; \
		exit $$status
	@echo; echo 'Figures: $(BUILD)/bench.tsv. Chart: $(BUILD)/bench.svg.'

$(BENCH_ARCHIVE): $(BENCH_OBJECTS)
	@mkdir -p $(@D)
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/recipe-bench: $(BUILD)/obj/tests/bench/recipe_bench.o $(BENCH_ARCHIVE) $(SERVER_ARCHIVE)
	$(LINK) -o $@ $^ $(SERVER_LIBS) -ldl

$(BUILD)/tests/bench/bench: $(BUILD)/obj/tests/bench/bench_main.o $(BENCH_ARCHIVE) $(BUILD)/tests/libsupport.a \
		$(SERVER_ARCHIVE)
	$(LINK) -o $@ $^ $(SUPPORT_LIBS) $(SERVER_LIBS) -ldl

$(BUILD)/tests/bench/crowd: $(BUILD)/obj/tests/bench/crowd.o $(BENCH_ARCHIVE) $(BUILD)/tests/libsupport.a $(SERVER_ARCHIVE)
	$(LINK) -o $@ $^ $(SUPPORT_LIBS) $(SERVER_LIBS)

$(BUILD)/tests/bench/sink: $(BUILD)/obj/tests/bench/sink.o
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -lmicrohttpd

# Not among the API tests, which run many times over: a whole --tune compiles every recipe in every type.
TEST_PROGRAMS += $(BUILD)/tests/bench/test_tools

$(BUILD)/tests/bench/test_tools: $(BUILD)/obj/tests/bench/test_tools.o $(BUILD)/tests/libsupport.a | bench-programs
	$(LINK) -o $@ $^ $(SUPPORT_LIBS)
