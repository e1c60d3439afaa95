# libmatmul and the matmul command.
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
CLIENT_LIBS := -lcurl -lcjson
CLIENT_SONAME := libmatmul.so.0
LIBRARY_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard client/lib/*.c))
CLI_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard client/cli/*.c))

.PHONY: clients

all: clients
clients: $(BUILD)/matmul $(BUILD)/libmatmul.so $(BUILD)/libmatmul.a $(BUILD)/matmul.pc

$(BUILD)/obj/client/%.o: PROJECT_CPPFLAGS += -Iclient -fPIC

$(BUILD)/libmatmul.a: $(LIBRARY_OBJECTS)
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/$(CLIENT_SONAME): $(LIBRARY_OBJECTS)
	$(CC) $(LDFLAGS) $(SANITIZE) -shared -Wl,-soname,$(CLIENT_SONAME) -o $@ $^ $(CLIENT_LIBS)

$(BUILD)/libmatmul.so: $(BUILD)/$(CLIENT_SONAME)
	@ln -sf $(CLIENT_SONAME) $@

$(BUILD)/matmul: $(CLI_OBJECTS) $(BUILD)/libmatmul.a
	$(CC) $(LDFLAGS) $(SANITIZE) -o $@ $^ $(CLIENT_LIBS) -lm

# Written afresh each time, since PREFIX may have changed.
.PHONY: $(BUILD)/matmul.pc
$(BUILD)/matmul.pc: client/matmul.pc.in
	@mkdir -p $(@D)
	@sed 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|' $< >$@

TEST_PACKAGES += groff-base pkgconf
CLIENT_TESTS := $(patsubst %.c,$(BUILD)/%,$(sort $(wildcard tests/client/test_*.c)))
CLIENT_TEST_HELPERS := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out tests/client/test_%,$(wildcard tests/client/*.c)))
TEST_PROGRAMS += $(CLIENT_TESTS)

.PHONY: test-clients

$(BUILD)/obj/tests/client/%.o: PROJECT_CPPFLAGS += -Iclient

$(CLIENT_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(CLIENT_TEST_HELPERS) $(BUILD)/tests/libsupport.a $(BUILD)/libmatmul.a \
		| $(BUILD)/matmuld clients
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(SUPPORT_LIBS) -lutil

test-clients: $(CLIENT_TESTS)
	@$(RUN_TESTS) $^
