# Builds the daemon. Tests, benchmarks, clients and packaging add their targets from mk/.
VERSION := 0.1.0
BUILD ?= build

CFLAGS ?= -O2 -g
CXXFLAGS ?= $(CFLAGS)
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wvla
PROJECT_CPPFLAGS := -Iserver -Ikernels -D_GNU_SOURCE -DCL_TARGET_OPENCL_VERSION=300 -DMATMULD_VERSION='"$(VERSION)"'
# SANITIZE holds the -fsanitize flags of an instrumented build, which also sets its own BUILD folder.
COMPILE.c = $(CC) -std=c11 $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(WARNINGS) $(CFLAGS) $(SANITIZE) -pthread -MMD -MP -c
COMPILE.cpp = $(CXX) -std=c++17 $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(WARNINGS) $(CXXFLAGS) $(SANITIZE) -MMD -MP -c
# A shared libstdc++ would shadow the newer one that Intel's OpenCL runtime brings.
LINK = $(CXX) $(LDFLAGS) $(SANITIZE) -static-libstdc++ -pthread -Wl,--as-needed
WIRE_LIBS := -lcjson -lcsv -lzip -lz
SERVER_LIBS := -lmicrohttpd $(WIRE_LIBS) -linih -lOpenCL -lm

SERVER_SOURCES := $(filter-out server/main.c,$(sort $(shell find server -name '*.c' -o -name '*.cpp')))
SERVER_OBJECTS := $(patsubst %,$(BUILD)/obj/%.o,$(basename $(SERVER_SOURCES))) $(BUILD)/obj/embedded.o
SERVER_ARCHIVE := $(BUILD)/libserver.a
EMBEDDED_FILES := $(sort $(wildcard kernels/*/*.cl kernels/*/*.clh config/tuning/*.ini server/http/assets/*))

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/matmuld

$(BUILD)/matmuld: $(BUILD)/obj/server/main.o $(SERVER_ARCHIVE)
	$(LINK) -o $@ $^ $(SERVER_LIBS)

$(SERVER_ARCHIVE): $(SERVER_OBJECTS)
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE.c) -o $@ $<

$(BUILD)/obj/%.o: %.cpp
	@mkdir -p $(@D)
	$(COMPILE.cpp) -o $@ $<

$(BUILD)/obj/embedded.o: $(BUILD)/embedded.c
	@mkdir -p $(@D)
	$(COMPILE.c) -o $@ $<

$(BUILD)/embedded.c: scripts/embed.sh $(EMBEDDED_FILES)
	@mkdir -p $(@D)
	@scripts/embed.sh $(filter-out %.clh,$(EMBEDDED_FILES)) >$@

clean:
	rm -rf $(BUILD)

include $(sort $(wildcard mk/*.mk))
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
