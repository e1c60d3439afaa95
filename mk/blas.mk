# `matmul run` under the reference BLAS testers, NumPy, SciPy and R.
BLAS_TEST_PACKAGES := libblas-test python3-numpy r-base-core
CI_PACKAGES += $(BLAS_TEST_PACKAGES)
PYTHON_TOOLS += numpy scipy hypothesis

.PHONY: test-blas test-blas-suites

test-blas test-blas-suites: export PYTHONPATH := $(abspath tests/support)
test-blas: $(BUILD)/matmuld clients venv
	@scripts/install-packages.sh $(BLAS_TEST_PACKAGES)
	@NUMPY_PYTHON=$(NUMPY_PYTHON) MATMUL=$(BUILD)/matmul $(RUN_PYTEST) tests/blas --ignore tests/blas/test_their_suites.py

test-blas-suites: $(BUILD)/matmuld clients venv
	@MATMUL=$(BUILD)/matmul $(RUN_PYTEST) -s tests/blas/test_their_suites.py
