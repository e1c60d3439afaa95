# Intel's CPU runtime, from Intel's own PyPI packages: a second platform, with a device-side queue.
INTEL_DIR ?= $(DEPS_DIR)/intel
INTEL_PACKAGES := intel-opencl-rt==2026.2.1 intel-cmplr-lib-rt==2026.2.1
# Folders for OCL_ICD_VENDORS.
INTEL_ALONE = $(abspath $(INTEL_DIR))/alone
INTEL_BESIDE_POCL = $(abspath $(INTEL_DIR))/beside

.PHONY: intel-runtime test-intel

$(INTEL_DIR)/lib/libintelocl.so: | $(VENV)/bin/pip
	@echo 'Installing into $(INTEL_DIR): $(INTEL_PACKAGES)'
	@$(VENV)/bin/pip install --quiet --disable-pip-version-check --no-compile --prefix $(INTEL_DIR) $(INTEL_PACKAGES)

intel-runtime: $(INTEL_DIR)/lib/libintelocl.so
	@mkdir -p $(INTEL_ALONE) $(INTEL_BESIDE_POCL)
	@echo $(abspath $<) | tee $(INTEL_ALONE)/intel.icd >$(INTEL_BESIDE_POCL)/intel.icd
	@cp /etc/OpenCL/vendors/pocl.icd $(INTEL_BESIDE_POCL)
	@echo 'Use it with OCL_ICD_VENDORS=$(INTEL_ALONE), or $(INTEL_BESIDE_POCL) to keep PoCL too.'

test-intel: deps intel-runtime
	+@OCL_ICD_VENDORS=$(INTEL_ALONE) TEST_TWO_PLATFORMS=$(INTEL_BESIDE_POCL) $(SUBMAKE) test-api
