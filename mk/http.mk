# What the tests of the HTTP side need from outside.
TEST_PACKAGES += openssl

# The metrics test uses it when it is here. Unpacked rather than installed, since the package starts a service.
export PROMTOOL ?= $(abspath $(DEPS_DIR))/promtool/usr/bin/promtool

.PHONY: promtool

promtool:
	@test -x $(PROMTOOL) || { mkdir -p $(DEPS_DIR)/promtool && cd $(DEPS_DIR)/promtool && \
		apt-get download prometheus && dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool && \
		rm prometheus_*.deb; }

# Debian 12 has libmicrohttpd 0.9.75 and conda-forge 1.0. They share a soname, so a binary may meet either.
NEWER_MHD = $(abspath $(DEPS_DIR))/libmicrohttpd
MHD_BUILD = $(BUILD)/libmicrohttpd
MHD_OBJECTS = $(patsubst server/http/%.c,$(MHD_BUILD)/%.o,$(wildcard server/http/*.c server/http/*/*.c))
MHD_TESTS = $(addprefix $(BUILD)/tests/api/,test_protocol test_routing)

.PHONY: newer-libmicrohttpd test-libmicrohttpd

newer-libmicrohttpd:
	@test -d $(NEWER_MHD) || ! command -v micromamba >/dev/null || \
		micromamba create --quiet --yes --prefix $(NEWER_MHD) --channel conda-forge 'libmicrohttpd>=1'

$(MHD_BUILD)/%.o: server/http/%.c
	@mkdir -p $(@D)
	$(COMPILE.c) -O0 -include $(NEWER_MHD)/include/microhttpd.h -o $@ $<

-include $(wildcard $(MHD_BUILD)/*.d $(MHD_BUILD)/*/*.d)

$(MHD_BUILD)/built-on-newer: $(BUILD)/obj/server/main.o $(MHD_OBJECTS) $(SERVER_ARCHIVE)
	$(LINK) -o $@ $^ $(SERVER_LIBS)

# The search path written into the program wins over the system's library.
$(MHD_BUILD)/run-on-newer: $(BUILD)/obj/server/main.o $(SERVER_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(SERVER_LIBS) -Wl,-rpath,$(NEWER_MHD)/lib
	@ldd $@ | grep -qF $(NEWER_MHD)/lib/libmicrohttpd

test-libmicrohttpd: newer-libmicrohttpd
	+@if ! test -d $(NEWER_MHD); then printf 'skipped: this needs micromamba\n0 passed, 0 failed, 1 skipped\n'; else \
		$(SUBMAKE) $(MHD_BUILD)/run-on-newer $(MHD_BUILD)/built-on-newer $(MHD_TESTS) && \
		TEST_DAEMON=$(MHD_BUILD)/run-on-newer $(RUN_TESTS) $(MHD_TESTS) && \
		TEST_DAEMON=$(MHD_BUILD)/built-on-newer $(RUN_TESTS) $(MHD_TESTS); fi
