# gyre. `make` builds, `make deps` installs what that needs, and README.md lists the other targets.
# A C file is built because of the folder that it is in, so a new one needs no line here.

VERSION := $(shell sed -n 's/^\#define GYRE_VERSION "\(.*\)"/\1/p' include/gyre/result.h)
MAJOR := $(firstword $(subst ., ,$(VERSION)))

BUILD ?= build
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
MAKEFLAGS += --no-builtin-rules --no-print-directory

# What gets built depends on what is installed, so the goals that follow `deps` go to a make of their own.
ifneq ($(filter deps,$(MAKECMDGOALS)),)

LATER_GOALS := $(filter-out deps,$(MAKECMDGOALS))
.PHONY: deps $(LATER_GOALS)
deps:
	tools/deps.sh $(LATER_GOALS)
	$(if $(LATER_GOALS),$(MAKE) $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) $(LATER_GOALS))
$(LATER_GOALS): deps
	@:

else

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wundef -Wvla \
	-Wwrite-strings -Wpointer-arith
BASE_FLAGS = -std=gnu11 -D_GNU_SOURCE -Iinclude -pthread -fPIC -fno-semantic-interposition -fno-omit-frame-pointer
COMPILE = $(CC) $(BASE_FLAGS) $(WARNINGS) $(LOCAL_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) -pthread $(CFLAGS) $(LDFLAGS)

has = $(shell $(PKG_CONFIG) --exists $(1) 2>/dev/null && echo yes)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(addsuffix /*.c,$(1))))

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

include lib/build.mk tools/build.mk tests/build.mk

.PHONY: all clean install lint format
all: $(LIBRARY_FILES) $(TOOLS) $(EXAMPLES)
	@$(foreach name,$(MISSING),echo 'libgyre-$(name) and its programs are left out: $($(name)_NEEDS) is missing.';)

clean:
	rm -rf $(BUILD)

install: all $(PC_FILES)
	install -d "$(DESTDIR)$(PREFIX)/bin" "$(DESTDIR)$(PREFIX)/include/gyre" "$(DESTDIR)$(LIBDIR)/pkgconfig"
	install -m 644 include/gyre.h "$(DESTDIR)$(PREFIX)/include"
	install -m 644 include/gyre/*.h "$(DESTDIR)$(PREFIX)/include/gyre"
	cp -P --remove-destination $(LIBRARY_FILES) "$(DESTDIR)$(LIBDIR)"
	install -m 644 $(PC_FILES) "$(DESTDIR)$(LIBDIR)/pkgconfig"
	install $(TOOLS) "$(DESTDIR)$(PREFIX)/bin"

C_FILES = $(shell find include lib tools tests -name '*.[ch]')
SCRIPTS = $(shell find lib tools tests -name '*.sh') .ci/run
TIDY_STAMPS = $(patsubst %.c,$(BUILD)/obj/%.tidy,$(filter %.c,$(C_FILES)))

format:
	clang-format -i $(C_FILES)

lint: $(TIDY_STAMPS) $(LINTS)
	clang-format --dry-run --Werror $(C_FILES)
	shellcheck $(SCRIPTS)

# A stamp shares its object's flags, and through the object its headers.
$(BUILD)/obj/%.tidy: %.c $(BUILD)/obj/%.o .clang-tidy
	clang-tidy --quiet $< -- $(BASE_FLAGS) $(LOCAL_FLAGS) $(CPPFLAGS) >$@ 2>&1 || { cat $@; exit 1; }

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

endif
