# `make lint` checks every file that git knows or would add; `make format` rewrites them.
LINT_FILES := $(wildcard $(shell git ls-files --cached --others --exclude-standard 2>/dev/null))
FORMATTED_FILES := $(filter %.c %.h %.cpp %.cl %.clh,$(LINT_FILES))
PYTHON_FILES := $(filter %.py,$(LINT_FILES))
TYPED_PYTHON_FILES := $(foreach file,$(PYTHON_FILES),$(if $(findstring /tests/,/$(file)),,$(file)))
SHELL_FILES := $(filter %.sh .ci/run %/postinst %/prerm %/postrm,$(LINT_FILES))
TIDY_STAMPS := $(patsubst %,$(BUILD)/lint/%.ok,$(filter %.c %.cpp,$(LINT_FILES)))
TIDY_FLAGS += $(PROJECT_CPPFLAGS) $(WARNINGS) -Itests -Iclient
# A fifth of the analyzer's default budget for each function finds the same faults in short functions.
TIDY_FLAGS += -Xclang -analyzer-config -Xclang max-nodes=45000

.PHONY: lint lint-format lint-tidy lint-python lint-shell lint-structure format

## every check of the source
lint: lint-format lint-structure lint-shell lint-python lint-tidy

## clang-format's check
lint-format:
	@scripts/install-packages.sh clang-format
	@clang-format --dry-run -Werror $(FORMATTED_FILES)

# Calls are read from the objects. Each of the clients' programs is checked by itself, since their names may coincide.
CHECK_CIRCLES = scripts/check-circles.sh $(BUILD)/obj

## the direction of includes, circles between files, and where operations and vendors are named
lint-structure: deps
	@scripts/check-includes.sh
	@scripts/check-operations.sh
	+@$(SUBMAKE) $(CLI_OBJECTS) $(LIBRARY_OBJECTS) $(BLAS_OBJECTS) $(SERVER_OBJECTS)
	@$(CHECK_CIRCLES) $(CLI_OBJECTS) $(LIBRARY_OBJECTS)
	@$(CHECK_CIRCLES) $(BLAS_OBJECTS)
	@$(CHECK_CIRCLES) $(SERVER_OBJECTS)

## shellcheck
lint-shell:
	@scripts/install-packages.sh shellcheck
	@shellcheck --external-sources $(SHELL_FILES)

## ruff and mypy
lint-python: venv-lint
	@$(VENV)/bin/ruff format --quiet --diff $(PYTHON_FILES) ruff.toml
	@$(VENV)/bin/ruff check --quiet $(PYTHON_FILES) ruff.toml
	@$(if $(TYPED_PYTHON_FILES),$(VENV)/bin/mypy --no-error-summary $(TYPED_PYTHON_FILES))

## clang-tidy
lint-tidy: deps-test
	@scripts/install-packages.sh clang-tidy
	+@$(SUBMAKE) $(TIDY_STAMPS)

$(BUILD)/lint/%.ok: % $(filter %.h %.clang-tidy,$(LINT_FILES))
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(if $(filter %.c,$<),-std=c11,-std=c++17) $(TIDY_FLAGS) -fno-caret-diagnostics
	@touch $@

## rewrites C, OpenCL C and Python in the project's layout
format: venv-lint
	@scripts/install-packages.sh clang-format
	clang-format -i $(FORMATTED_FILES)
	$(VENV)/bin/ruff format --quiet $(PYTHON_FILES) ruff.toml
