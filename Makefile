# gyre. `make` builds, `make deps` installs what that needs, and README.md lists the other targets.
# A C file is built because of the folder that it is in, so a new one needs no line here.

VERSION := $(shell sed -n 's/^\#define GYRE_VERSION "\(.*\)"/\1/p' include/gyre/result.h)
# Options structs grow before 1.0, so until then the soname carries the minor version too.
SO_VERSION := $(if $(filter 0.%,$(VERSION)),$(basename $(VERSION)),$(firstword $(subst ., ,$(VERSION))))

BUILD ?= build
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
CFLAGS ?= -O3 -g
PKG_CONFIG ?= pkg-config
LDCONFIG ?= /sbin/ldconfig

# A step prints one short line. V=1 shows the commands, and -s nothing.
ifneq ($(V),1)
.SILENT:
ifeq ($(findstring s,$(firstword -$(MAKEFLAGS))),)
say = $(info $(1) $@)
endif
endif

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
BASE_FLAGS = -std=gnu11 -D_GNU_SOURCE -Iinclude -pthread -fPIC -fno-plt -fno-semantic-interposition -fno-omit-frame-pointer
# Without this, the speed of the hot paths moves by 4% with changes to unrelated code.
BASE_FLAGS += -falign-functions=32 -falign-loops=32
# gcc clears and copies structs with `rep stos` and `rep movs` on x86, which take longer to start than a call to libc.
BUILD_FLAGS := $(shell $(CC) -mstringop-strategy=libcall -Werror -E -x c /dev/null >/dev/null 2>&1 && echo -mstringop-strategy=libcall)
COMPILE = $(call say,compile)$(CC) $(BASE_FLAGS) $(BUILD_FLAGS) $(WARNINGS) $(LOCAL_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(call say,link   )$(CC) -pthread $(CFLAGS) $(LDFLAGS)

has = $(shell $(PKG_CONFIG) --exists $(1) 2>/dev/null && echo yes)
objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(wildcard $(addsuffix /*.[cS],$(1)))))

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/obj/%.o: %.S
	@mkdir -p $(@D)
	$(call say,compile)$(CC) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

# Only tests are in C++.
CXX_FLAGS = -std=c++20 -Iinclude -pthread -Wall -Wextra
$(BUILD)/obj/%.o: %.cc
	@mkdir -p $(@D)
	$(call say,compile)$(CC) $(CXX_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

include lib/build.mk tools/build.mk tests/build.mk

.PHONY: all clean install install-libraries uninstall dist lint format
all: $(LIBRARY_FILES) $(TOOLS) $(EXAMPLES)
	@$(foreach name,$(MISSING),echo 'libgyre-$(name) and its programs are left out: $(call needs_of,$(name)) is missing.';)
	@$(foreach name,$(filter-out $(OPTIONAL_FOUND),$(OPTIONAL)),echo 'What needs $(name) is turned off: it is missing.';)

clean:
	rm -rf $(BUILD)

ifneq ($(filter install uninstall,$(MAKECMDGOALS)),)
ifneq ($(filter-out /%,$(firstword $(PREFIX)) $(firstword $(LIBDIR))),)
$(error PREFIX and LIBDIR must be absolute paths, such as $$HOME/.local)
endif
endif

TO_PREFIX = "$(DESTDIR)$(PREFIX)"
TO_LIBDIR = "$(DESTDIR)$(LIBDIR)"
HEADERS = $(filter-out $(MISSING_HEADERS:%=include/%),$(wildcard include/gyre/*.h))
ALL_LIBRARIES = gyre $(ADD_ONS:%=gyre-%)
UPDATE_LOADER = if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" = 0 ]; then $(LDCONFIG); fi

install-libraries: libraries
	install -d $(TO_LIBDIR)/pkgconfig
	install -m 644 $(filter %.a %.$(VERSION),$(LIBRARY_FILES)) $(TO_LIBDIR)
	cp -Pf $(filter-out %.a %.$(VERSION),$(LIBRARY_FILES)) $(TO_LIBDIR)
	install -m 644 $(PC_FILES) $(TO_LIBDIR)/pkgconfig

install: all install-libraries $(MAN_PAGES)
	$(MAKE) BUILD=$(BUILD)/debug VARIANT=-debug install-libraries
	install -d $(addprefix $(TO_PREFIX)/,bin include/gyre share/gyre share/man/man1)
	install -m 644 include/gyre.h include/gyre.hpp $(TO_PREFIX)/include
	install -m 644 $(HEADERS) $(TO_PREFIX)/include/gyre
	install -m 644 lib/diag/gyre-gdb.py $(TO_PREFIX)/share/gyre
	install $(TOOLS) $(TO_PREFIX)/bin
	$(if $(MAN_PAGES),install -m 644 $(MAN_PAGES) $(TO_PREFIX)/share/man/man1)
	$(UPDATE_LOADER)
	echo "Installed gyre $(VERSION) in $(DESTDIR)$(PREFIX)."

# It names everything that could have been installed, since what is buildable may have changed.
uninstall:
	rm -f $(addprefix $(TO_PREFIX)/,include/gyre.h include/gyre.hpp $(wildcard include/gyre/*.h) $(ALL_TOOLS:%=bin/gyre-%) \
		$(ALL_TOOLS:%=share/man/man1/gyre-%.1) share/gyre/gyre-gdb.py)
	rm -f $(foreach name,$(ALL_LIBRARIES) $(ALL_LIBRARIES:%=%-debug),$(TO_LIBDIR)/pkgconfig/$(name).pc \
		$(addprefix $(TO_LIBDIR)/lib$(name),.a .so .so.$(SO_VERSION) .so.$(VERSION)))
	for own in $(addprefix $(TO_PREFIX)/,include/gyre share/gyre); do \
		[ ! -d "$$own" ] || rmdir --ignore-fail-on-non-empty "$$own"; done
	$(UPDATE_LOADER)

dist:
	mkdir -p $(BUILD)
	tar -czf $(BUILD)/gyre-$(VERSION).tar.gz --transform 's,^,gyre-$(VERSION)/,S' --sort=name --owner=0 --group=0 \
		--numeric-owner --exclude-backups $(wildcard Makefile README.md include lib tools tests kconfig-notes .ci \
		.clang-format .clang-tidy .gitignore)
	echo $(BUILD)/gyre-$(VERSION).tar.gz

C_FILES = $(shell find include lib tools tests -name '*.[ch]' -o -name '*.cc' -o -name '*.hpp')
SCRIPTS = $(shell find lib tools tests -name '*.sh') .ci/run
TIDY_STAMPS = $(patsubst %,$(BUILD)/obj/%.tidy,$(basename $(filter %.c %.cc,$(C_FILES))))

format:
	clang-format -i $(C_FILES)

lint: $(TIDY_STAMPS) $(LINTS)
	clang-format --dry-run --Werror $(C_FILES)
	shellcheck $(SCRIPTS)

# A stamp shares its object's flags, and through the object its headers.
$(BUILD)/obj/%.tidy: %.c $(BUILD)/obj/%.o .clang-tidy
	$(call say,lint   )clang-tidy --quiet $< -- $(BASE_FLAGS) $(LOCAL_FLAGS) $(CPPFLAGS) >$@ 2>&1 || { cat $@; exit 1; }

$(BUILD)/obj/%.tidy: %.cc $(BUILD)/obj/%.o .clang-tidy
	$(call say,lint   )clang-tidy --quiet $< -- $(CXX_FLAGS) $(CPPFLAGS) >$@ 2>&1 || { cat $@; exit 1; }

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

endif
