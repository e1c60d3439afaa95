# The Open Inference Protocol, as NVIDIA's tritonclient speaks it.
PYTHON_TOOLS += tritonclient[http]==2.75.0 ml_dtypes

.PHONY: test-inference

test-inference: $(BUILD)/matmuld venv
	@$(RUN_VENV_PYTHON) tests/inference/check_tritonclient.py
