# libFuzzer targets for the parsers, under ASan and UBSan: each tests/fuzz/fuzz_NAME.c is `make fuzz-NAME`.
# `make fuzz` runs all briefly from a fixed seed. With FUZZ_SECONDS each runs that long, and keeps what it learns.
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(sort $(wildcard tests/fuzz/fuzz_*.c)))
FUZZ_SANITIZE := -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
FUZZ_HELPERS := $(BUILD)/obj/tests/fuzz/harness.o $(BUILD)/obj/tests/unit/decoding.o
FUZZ_RUNS := 40000
fuzz-csv fuzz-archives: FUZZ_RUNS := 15000
FUZZ_LENGTH = $(if $(FUZZ_SECONDS),-max_total_time=$(FUZZ_SECONDS),-seed=1 -runs=$(FUZZ_RUNS))
FUZZ_CORPUS := $(FUZZ_BUILD)/$(if $(FUZZ_SECONDS),corpus,brief)

CI_PACKAGES += clang libclang-rt-dev

.PHONY: fuzz fuzzers $(FUZZ_NAMES:%=fuzz-%)

# The parsers reach the operations, and those the planner, but nothing that needs a device or a socket.
$(BUILD)/fuzzed.a: $(filter $(foreach folder,base array graph launch check recipes plan ops request wire, \
		$(BUILD)/obj/server/$(folder)/%),$(SERVER_OBJECTS))
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(FUZZ_HELPERS) $(BUILD)/fuzzed.a
	$(LINK) -fsanitize=fuzzer -o $@ $^ $(WIRE_LIBS) -lm

fuzzers:
	+@$(MAKE) -s --no-print-directory BUILD=$(FUZZ_BUILD) CC=clang CXX=clang++ CFLAGS='-O1 -g' \
		SANITIZE='$(FUZZ_SANITIZE)' $(FUZZ_NAMES:%=$(FUZZ_BUILD)/fuzz_%)
	@rm -rf $(FUZZ_BUILD)/brief
	@tests/fuzz/write-seeds.sh $(FUZZ_CORPUS)

fuzz: $(FUZZ_NAMES:%=fuzz-%)

$(FUZZ_NAMES:%=fuzz-%): fuzz-%: fuzzers
	@$(FUZZ_BUILD)/fuzz_$* $(FUZZ_LENGTH) -timeout=20 -dict=tests/fuzz/words.dict -artifact_prefix=$(FUZZ_BUILD)/$*- \
		$(FUZZ_CORPUS)/$* >$(FUZZ_BUILD)/$*.log 2>&1 || { tail -n 60 $(FUZZ_BUILD)/$*.log; exit 1; }
	@echo "fuzz $*: $$(tail -n 1 $(FUZZ_BUILD)/$*.log)"
