# The same tree with another compiler, and with newer dependencies. A warning fails each.

STRICT := -O3 -g -Werror
NEWER := $(abspath $(BUILD))/newer-packages
NEWER_SUITES = $(filter ring dns crypto tls http h1 h2 http-over-h2 files client,$(SUITES))

.PHONY: test-clang test-newer
test-clang:
	@$(MAKE) BUILD=$(BUILD)/clang CC=clang CFLAGS='$(STRICT)' test-plain

$(NEWER)/only/stamp: tests/platform/builds/newer.sh
	$< $(NEWER)
	touch $@

test-newer: $(NEWER)/only/stamp
	@PKG_CONFIG_PATH=$(<D) $(MAKE) BUILD=$(BUILD)/newer CFLAGS='$(STRICT)' SUITES='$(NEWER_SUITES)' test-plain
