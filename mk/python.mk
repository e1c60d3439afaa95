# The Python client in client/python, and its Dask extra.
PYTHON_TOOLS += dask[array,distributed]==2026.11.0 ml_dtypes pandas scipy setuptools==84.2.1

.PHONY: test-python test-dask

test-python test-dask: export PYTHONPATH := $(abspath client/python):$(abspath tests/support)

test-python: $(BUILD)/matmuld venv
	@$(RUN_PYTEST) tests/client/test_python*.py

test-dask: $(BUILD)/matmuld venv
	@$(RUN_PYTEST) tests/client/test_dask.py

# The examples in the docs use every client, and Dask.
test-docs: RUN_NUMPY_PYTHON = $(RUN_VENV_PYTHON)
test-docs: clients venv
