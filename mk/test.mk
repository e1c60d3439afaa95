# Tests against a real daemon: each tests/api/test_*.c is one cmocka program. docs/testing.md lists the targets.
SUPPORT_ARCHIVE := $(BUILD)/tests/libsupport.a
SUPPORT_LIBS := -lcmocka -lcurl -lcjson -lm
API_TESTS := $(patsubst %.c,$(BUILD)/%,$(sort $(wildcard tests/api/test_*.c)))
API_HELPERS := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out tests/api/test_%,$(wildcard tests/api/*.c)))
RUN_TESTS := scripts/run-tests.sh
# For tests in Python, which cannot find the daemon beside themselves.
WITH_DAEMON = TEST_DAEMON=$${TEST_DAEMON:-$(BUILD)/matmuld}
RUN_VENV_PYTHON = $(WITH_DAEMON) $(VENV)/bin/python -B

export TEST_CACHE_DIR ?= $(abspath $(BUILD))/test-cache

.PHONY: test test-programs test-unit test-api test-gpu

$(SUPPORT_ARCHIVE): $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/support/*.c)) $(API_HELPERS)
	@mkdir -p $(@D)
	@rm -f $@
	@$(AR) qcs $@ $^

$(API_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(SUPPORT_ARCHIVE) | $(BUILD)/matmuld
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(SUPPORT_LIBS)

# Other files in mk/ add cmocka programs to `make test` with TEST_PROGRAMS +=.
TEST_PROGRAMS += $(API_TESTS) $(UNIT_TESTS)

# Every recipe in every type takes PoCL many minutes to compile. The API tests cover the types that it really uses.
ifndef TEST_EXHAUSTIVE
test test-unit: export DTYPES ?= f32
endif

CHOSEN_TESTS = $(filter-out $(addprefix %/,$(TEST_EXCEPT)),$(TEST_PROGRAMS))

test-programs:
	+@$(SUBMAKE) $(CHOSEN_TESTS)

test: deps
	+@$(SUBMAKE) test-programs
	@$(RUN_TESTS) $(CHOSEN_TESTS)

test-unit:
	+@$(SUBMAKE) $(UNIT_TESTS)
	@$(RUN_TESTS) $(UNIT_TESTS)

test-api: $(API_TESTS)
	@$(RUN_TESTS) $(API_TESTS)

GPU_TESTS = $(API_TESTS) $(filter %/test_elementwise %/test_rates %/test_recipes %/test_tensor_ranges,$(UNIT_TESTS))

test-gpu: deps
	+@$(SUBMAKE) $(GPU_TESTS)
	@TEST_DEVICE=gpu $(RUN_TESTS) $(GPU_TESTS)
	+@TEST_DEVICE=gpu $(SUBMAKE) -j1 test-search test-steps
