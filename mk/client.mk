# libmatmul, the matmul command, and the stand-in for BLAS that `matmul run` preloads.
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
CLIENT_LIBS := -lcurl -lcjson -pthread
CLIENT_SONAME := libmatmul.so.0
LIBRARY_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard client/lib/*.c))
CLI_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard client/cli/*.c))

.PHONY: clients always

all: clients
clients: $(BUILD)/matmul $(BUILD)/libmatmul.so $(BUILD)/libmatmul.a $(BUILD)/libmatmul_blas.so $(BUILD)/matmul.pc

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

# The command finds the stand-in by this path, so an installed tree may be moved. The file changes only when that does.
LIBRARIES_FROM_COMMAND := $(shell realpath -ms --relative-to='$(PREFIX)/bin' '$(LIBDIR)')
PROJECT_CPPFLAGS += -DLIBRARIES_FROM_COMMAND='"$(LIBRARIES_FROM_COMMAND)"'

$(BUILD)/obj/client/cli/run.o: $(BUILD)/libraries-from-command

$(BUILD)/libraries-from-command: always
	@mkdir -p $(@D)
	@echo '$(LIBRARIES_FROM_COMMAND)' | cmp -s - $@ || echo '$(LIBRARIES_FROM_COMMAND)' >$@

# Never instrumented, since it is preloaded into programs that are not.
$(BUILD)/obj/client/blas/%.o: override SANITIZE :=

$(BUILD)/libmatmul_blas.so: $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard client/blas/*.c)) | $(BUILD)/$(CLIENT_SONAME)
	$(CC) $(LDFLAGS) -shared -Wl,--no-undefined -o $@ $^ -pthread -ldl -lm

# Written afresh each time, since PREFIX may have changed.
.PHONY: $(BUILD)/matmul.pc
$(BUILD)/matmul.pc: client/matmul.pc.in
	@mkdir -p $(@D)
	@sed 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|' $< >$@

TEST_PACKAGES += groff-base pkgconf python3-minimal
CLIENT_TESTS := $(patsubst %.c,$(BUILD)/%,$(sort $(wildcard tests/client/test_*.c)))
CLIENT_TEST_HELPERS := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out tests/client/test_%,$(wildcard tests/client/*.c)))
TEST_PROGRAMS += $(CLIENT_TESTS)

.PHONY: test-clients

$(BUILD)/obj/tests/client/%.o: PROJECT_CPPFLAGS += -Iclient

$(CLIENT_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(CLIENT_TEST_HELPERS) $(BUILD)/tests/libsupport.a $(BUILD)/libmatmul.a \
		| $(BUILD)/matmuld clients
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(SUPPORT_LIBS) -lutil

$(BUILD)/tests/client/test_choice: $(BUILD)/obj/client/blas/choice.o

test-clients: $(CLIENT_TESTS)
	@$(RUN_TESTS) $^
