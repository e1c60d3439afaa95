# Unit tests: each tests/unit/test_*.c is one cmocka program, linked against the daemon's code.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(sort $(wildcard tests/unit/test_*.c)))
UNIT_HELPERS := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)) \
	tests/support/exact_cases.c)

$(BUILD)/obj/tests/%.o: PROJECT_CPPFLAGS += -Itests

$(BUILD)/tests/unit/libhelpers.a: $(UNIT_HELPERS)
	@mkdir -p $(@D)
	@rm -f $@
	@$(AR) qcs $@ $^

$(UNIT_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/tests/unit/libhelpers.a $(SERVER_ARCHIVE)
	$(LINK) -o $@ $^ -lcmocka $(SERVER_LIBS)
