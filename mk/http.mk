# What the tests of the HTTP side need from outside.
TEST_PACKAGES += openssl

# The metrics test uses it when it is here. Unpacked rather than installed, since the package starts a service.
export PROMTOOL ?= $(abspath $(DEPS_DIR))/promtool/usr/bin/promtool

.PHONY: promtool

promtool:
	@test -x $(PROMTOOL) || { mkdir -p $(DEPS_DIR)/promtool && cd $(DEPS_DIR)/promtool && \
		apt-get download prometheus && dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool && \
		rm prometheus_*.deb; }
