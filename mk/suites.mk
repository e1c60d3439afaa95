# The daemon against outside references (the BLAS testers and NumPy), and the examples in the docs.
CI_PACKAGES += libblas-test python3-numpy
# Debian's own, which is the one that sees python3-numpy.
NUMPY_PYTHON ?= /usr/bin/python3
CASES ?= 2000
SEED ?= 1

.PHONY: test-blas test-numpy test-docs numpy-packages

# Never instrumented, since it is preloaded into a program that is not.
$(BUILD)/tests/blas/shim.so: tests/blas/shim.c
	@mkdir -p $(@D)
	$(CC) -std=c11 -D_GNU_SOURCE $(WARNINGS) -O2 -fPIC -shared -o $@ $< -lcurl

$(BUILD)/tests/blas/test_blas: $(BUILD)/obj/tests/blas/test_blas.o $(BUILD)/tests/libsupport.a \
		| $(BUILD)/matmuld $(BUILD)/tests/blas/shim.so
	$(LINK) -o $@ $^ $(SUPPORT_LIBS)

test-blas: $(BUILD)/tests/blas/test_blas
	@scripts/install-packages.sh libblas-test
	@$(RUN_TESTS) $<

numpy-packages:
	@$(NUMPY_PYTHON) -c 'import numpy' 2>/dev/null || scripts/install-packages.sh python3-numpy

RUN_NUMPY_PYTHON = $(WITH_DAEMON) $(NUMPY_PYTHON) -B

test-numpy: $(BUILD)/matmuld numpy-packages
	@$(RUN_NUMPY_PYTHON) tests/numpy/compare.py --cases $(CASES) --seed $(SEED) $(NUMPY_FLAGS)

test-docs: $(BUILD)/matmuld numpy-packages
	@$(RUN_NUMPY_PYTHON) tests/docs/run_examples.py $(or $(PAGES),$(wildcard README.md docs/*.md))
