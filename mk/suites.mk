# The daemon against NumPy and under unkind drivers, and the examples in the docs.
CI_PACKAGES += python3-numpy
# Debian's own, which is the one that sees python3-numpy.
NUMPY_PYTHON ?= /usr/bin/python3
CASES ?= 4000
SEED ?= 1

.PHONY: test-numpy test-million test-drivers test-docs numpy-packages

numpy-packages:
	@$(NUMPY_PYTHON) -c 'import numpy' 2>/dev/null || scripts/install-packages.sh python3-numpy

RUN_NUMPY_PYTHON = $(WITH_DAEMON) $(NUMPY_PYTHON) -B

# It takes its driver's ways from TEST_DRIVER.
UNKIND_DAEMON := $(BUILD)/tests/faults/matmuld
COMPARE = TEST_DAEMON=$${TEST_DAEMON:-$(UNKIND_DAEMON)} $(NUMPY_PYTHON) -B tests/numpy/compare.py --seed $(SEED)

test-numpy: $(UNKIND_DAEMON) numpy-packages
	@$(COMPARE) --cases $(CASES) $(NUMPY_FLAGS)

# A GPU is quickest with one process, and a CPU with one for every two cores.
test-million: $(UNKIND_DAEMON) numpy-packages
	@$(COMPARE) --cases 1000000 --daemons $(if $(filter gpu,$(TEST_DEVICE)),1,$$((($$(nproc) + 1) / 2))) $(NUMPY_FLAGS)

UNKIND_DRIVERS := gpu,copies,no-f64 integrated,copies-large
# The API's tests of what is computed, and where it is kept.
DRIVER_TESTS := $(addprefix $(BUILD)/tests/api/test_,bodies contractions growth matrices operations out pitfalls)

test-drivers: $(UNKIND_DAEMON) $(DRIVER_TESTS)
	@status=0; for driver in $(UNKIND_DRIVERS); do echo "With $$driver:"; \
		TEST_DAEMON=$(abspath $<) TEST_DRIVER=poison,small-buffers,small-local,$$driver TEST_TWICE=1 \
		$(RUN_TESTS) $(DRIVER_TESTS) || status=1; \
	done; exit $$status

test-docs: $(BUILD)/matmuld numpy-packages
	@$(RUN_NUMPY_PYTHON) tests/docs/run_examples.py $(or $(PAGES),$(wildcard README.md docs/*.md))
