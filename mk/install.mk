# `make install`, `make uninstall` and `make deb`. PREFIX and LIBDIR come from the Makefile.
SYSCONFDIR ?= $(if $(filter /usr /usr/,$(PREFIX)),/etc,$(PREFIX)/etc)
UNITDIR ?= $(PREFIX)/lib/systemd/system
INSTALL_ROOT = $(DESTDIR)$(PREFIX)
INSTALL_LIBDIR = $(DESTDIR)$(LIBDIR)
INSTALLED_SETTINGS = $(DESTDIR)$(SYSCONFDIR)/matmuld/matmuld.ini

# $(call install_filled,SOURCE,TARGET)
install_filled = sed 's|@VERSION@|$(VERSION)|; s|@PREFIX@|$(PREFIX)|; s|@SYSCONFDIR@|$(SYSCONFDIR)|' $1 | \
	install -D -m 644 /dev/stdin '$2'
# A staged install must leave this machine alone.
REFRESH_LIBRARIES = $(if $(DESTDIR),,[ "$$(id -u)" != 0 ] || ldconfig)

.PHONY: install uninstall deb

## installs the daemon and the clients under PREFIX
install:
	@$(if $(DESTDIR),,scripts/install-packages.sh $(DAEMON_PACKAGES))
	+@$(SUBMAKE) all
	@install -D -t '$(INSTALL_ROOT)/bin' $(BUILD)/matmuld $(BUILD)/matmul
	@install -D -m 644 -t '$(INSTALL_ROOT)/include' client/matmul.h
	@install -D -m 644 -t '$(INSTALL_LIBDIR)' $(addprefix $(BUILD)/,$(CLIENT_SONAME) libmatmul.a libmatmul_blas.so)
	@ln -sf $(CLIENT_SONAME) '$(INSTALL_LIBDIR)/libmatmul.so'
	@install -D -m 644 -t '$(INSTALL_LIBDIR)/pkgconfig' $(BUILD)/matmul.pc
	@$(call install_filled,docs/man/matmul.1,$(INSTALL_ROOT)/share/man/man1/matmul.1)
	@$(call install_filled,docs/man/matmuld.8,$(INSTALL_ROOT)/share/man/man8/matmuld.8)
	@$(call install_filled,deploy/systemd/matmuld.service.in,$(DESTDIR)$(UNITDIR)/matmuld.service)
	@install -D -m 644 deploy/systemd/sysusers.conf '$(INSTALL_ROOT)/lib/sysusers.d/matmuld.conf'
	@test -e '$(INSTALLED_SETTINGS)' || install -D -m 644 config/matmuld.ini '$(INSTALLED_SETTINGS)'
	@$(REFRESH_LIBRARIES)
	@echo 'Installed matmuld $(VERSION) in $(INSTALL_ROOT)'

# Settings that were edited stay.
## removes them, and keeps settings that were edited
uninstall:
	@rm -f '$(INSTALL_ROOT)'/bin/matmuld '$(INSTALL_ROOT)'/bin/matmul '$(INSTALL_ROOT)'/include/matmul.h \
		$(addprefix '$(INSTALL_LIBDIR)'/,$(CLIENT_SONAME) libmatmul.so libmatmul.a libmatmul_blas.so pkgconfig/matmul.pc) \
		$(addprefix '$(INSTALL_ROOT)'/,share/man/man1/matmul.1 share/man/man8/matmuld.8 lib/sysusers.d/matmuld.conf) \
		'$(DESTDIR)$(UNITDIR)/matmuld.service'
	@! cmp -s config/matmuld.ini '$(INSTALLED_SETTINGS)' || rm '$(INSTALLED_SETTINGS)'
	@$(REFRESH_LIBRARIES)

# The package has its own objects, compiled with Debian's hardening flags.
DEB_FOLDER := $(BUILD)/deb/package
DEB_OBJECTS ?= $(BUILD)/deb/objects

## a Debian package
deb:
	@scripts/install-packages.sh $(DAEMON_PACKAGES) debhelper
	@rm -rf $(DEB_FOLDER) $(BUILD)/matmuld_*.deb
	@mkdir -p $(DEB_FOLDER)
	@cp -r deploy/debian $(DEB_FOLDER)
	@cp LICENSE $(DEB_FOLDER)/debian/copyright
	@sed -i "s|@VERSION@|$(VERSION)|; s|@DATE@|$$(date -R -d "@$${SOURCE_DATE_EPOCH:-$$(date +%s)}")|" \
		$(DEB_FOLDER)/debian/changelog
	@name=$${DEBFULLNAME:-$$(git config user.name 2>/dev/null || id -un)}; \
		email=$${DEBEMAIL:-$$(git config user.email 2>/dev/null || echo "$$(id -un)@$$(uname -n)")}; \
		MAINTAINER="$$name <$$email>" perl -pi -e 's/\@MAINTAINER\@/$$ENV{MAINTAINER}/' \
		$(DEB_FOLDER)/debian/control $(DEB_FOLDER)/debian/changelog
	+@cd $(DEB_FOLDER) && PROJECT='$(CURDIR)' OBJECTS=$(DEB_OBJECTS) DH_QUIET=1 debian/rules binary
	@mv $(BUILD)/deb/matmuld_*.deb $(BUILD)
	@echo Wrote $(BUILD)/matmuld_*.deb
