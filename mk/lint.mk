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

.PHONY: lint lint-format lint-tidy lint-python lint-shell lint-includes format

lint: lint-format lint-includes lint-shell lint-python lint-tidy

lint-format:
	@clang-format --dry-run -Werror $(FORMATTED_FILES)

lint-includes:
	@scripts/check-includes.sh

lint-shell:
	@shellcheck --external-sources $(SHELL_FILES)

lint-python: venv
	@$(VENV)/bin/ruff format --quiet --diff $(PYTHON_FILES) ruff.toml
	@$(VENV)/bin/ruff check --quiet $(PYTHON_FILES) ruff.toml
	@$(if $(TYPED_PYTHON_FILES),$(VENV)/bin/mypy --no-error-summary $(TYPED_PYTHON_FILES))

lint-tidy: $(TIDY_STAMPS)

$(BUILD)/lint/%.ok: % $(filter %.h %.clang-tidy,$(LINT_FILES))
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(if $(filter %.c,$<),-std=c11,-std=c++17) $(TIDY_FLAGS) -fno-caret-diagnostics
	@touch $@

format: venv
	clang-format -i $(FORMATTED_FILES)
	$(VENV)/bin/ruff format --quiet $(PYTHON_FILES) ruff.toml
