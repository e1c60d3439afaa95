# `make soak` sends REQUESTS mixed requests to a daemon on loopback.
REQUESTS ?= 1000000

.PHONY: soak

$(BUILD)/tests/soak/soak: $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/soak/*.c)) $(BUILD)/tests/libsupport.a
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(SUPPORT_LIBS)

soak: deps
	+@$(SUBMAKE) $(BUILD)/matmuld $(BUILD)/tests/soak/soak
	@$(BUILD)/tests/soak/soak $(REQUESTS)
