# The libraries. An add-on is described by the build.mk in its directory, which adds its name to ADD_ONS and sets:
#   NAME_FOLDERS    its directories below lib/        NAME_HEADERS   its headers below include/gyre/, without .h
#   NAME_PACKAGES   what it needs of pkg-config       NAME_NEEDS     the same in words, for when that is missing
#   NAME_OPTIONAL   packages that it can do without   NAME_USES      the add-ons that it calls, all of them
#   NAME_OBJECTS    objects of another library, of which it has its own copy
#   NAME_STATIC_LIBS   linker flags that a static link needs and pkg-config does not give

VARIANT :=
CORE_FOLDERS := memory time ring loop mount stream fd net udp fs os cores pool flow diag
include $(wildcard lib/*/build.mk lib/*/*/build.mk)

LACKING := $(foreach name,$(ADD_ONS),$(if $($(name)_PACKAGES),$(if $(call has,'$($(name)_PACKAGES)'),,$(name))))
MISSING := $(strip $(foreach name,$(ADD_ONS),$(if $(filter $(LACKING),$(name) $($(name)_USES)),$(name))))
BUILT := $(filter-out $(MISSING),$(ADD_ONS))
MISSING_HEADERS := $(foreach name,$(MISSING),$($(name)_HEADERS:%=gyre/%.h))
needs_of = $($(firstword $(filter $(LACKING),$(1) $($(1)_USES)))_NEEDS)

# "config.h" defines HAVE_LIBNGHTTP2 and the like. It is written only when it changes, which rebuilds its users.
OPTIONAL := $(sort $(foreach name,$(BUILT),$($(name)_OPTIONAL)))
OPTIONAL_FOUND := $(foreach package,$(OPTIONAL),$(if $(call has,$(package)),$(package)))
CONFIG := $(BUILD)/obj/config/config.h
BASE_FLAGS += -iquote $(dir $(CONFIG))
$(shell text=$$(for name in $(OPTIONAL_FOUND); do echo "$$name"; done | sed 's/.*/#define HAVE_\U& 1/'); \
	mkdir -p $(dir $(CONFIG)); [ -e $(CONFIG) ] && [ "$$text" = "$$(cat $(CONFIG))" ] || echo "$$text" >$(CONFIG))

# The debug libraries are built by a make of their own, with this suffix on every name.
ifeq ($(VARIANT),-debug)
BASE_FLAGS += -DGYRE__DEBUG
override CFLAGS += -Og -g -fno-optimize-sibling-calls
endif

package_flags = $(if $(2),$(shell $(PKG_CONFIG) $(1) '$(2)' 2>/dev/null))

# $(call library,NAME,FOLDERS,PACKAGES,DESCRIPTION[,ADD-ON])
define library
LIBRARY_FILES += $(addprefix $(BUILD)/lib/lib$(1),.a .so .so.$(SO_VERSION) .so.$(VERSION))
ARCHIVES += $(BUILD)/lib/lib$(1).a
PC_FILES += $(BUILD)/lib/$(1).pc
SYSTEM_LIBS += $(call package_flags,--libs,$(3))
$(BUILD)/lib/lib$(1).a $(BUILD)/lib/lib$(1).so.$(VERSION): $(call objects,$(2)) $($(5)_OBJECTS)
$(BUILD)/lib/lib$(1).so.$(VERSION): $($(5)_USES:%=$(BUILD)/lib/libgyre-%$(VARIANT).so) $(if $(5),$(BUILD)/lib/libgyre$(VARIANT).so)
$(BUILD)/lib/lib$(1).so.$(VERSION): private LIBS := $(call package_flags,--libs,$(3))
$(BUILD)/lib/$(1).pc: PC_LINES := 'Description: $(4)' 'Requires: $(strip $($(5)_USES:%=gyre-%$(VARIANT)) $(if $(5),gyre$(VARIANT)))' \
	'Requires.private: $(3)' 'Libs.private: $(strip -pthread $($(5)_STATIC_LIBS))'
$(foreach folder,$(2),$(BUILD)/obj/$(folder)/%): private LOCAL_FLAGS := -iquote lib \
	$(call package_flags,--cflags,$(3) $(if $(5),,liburing))
endef

$(foreach name,$(BUILT),$(eval \
	$(call library,gyre-$(name)$(VARIANT),$($(name)_FOLDERS:%=lib/%),$(strip $($(name)_PACKAGES) \
	$(filter $(OPTIONAL_FOUND),$($(name)_OPTIONAL))),The $(name) add-on of gyre,$(name))))
$(eval $(call library,gyre$(VARIANT),$(addprefix lib/,$(CORE_FOLDERS)),liburing,An event loop for Linux servers on io_uring))

$(BUILD)/lib/%.a:
	@mkdir -p $(@D)
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/lib/%.so.$(VERSION): lib/exports.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$*.so.$(SO_VERSION),--version-script=$<,-Bsymbolic-functions \
		$(filter %.o %.so,$^) $(LIBS) $(LDLIBS) -o $@

$(BUILD)/lib/%.so.$(SO_VERSION): $(BUILD)/lib/%.so.$(VERSION)
	ln -sf $(<F) $@

$(BUILD)/lib/%.so: $(BUILD)/lib/%.so.$(SO_VERSION)
	ln -sf $(<F) $@

escape_spaces = $(subst $() ,\ ,$(1))

# Always written anew, since it holds PREFIX. Without -fstack-clash-protection, a frame that is larger than a fiber's
# stack can step over its guard, and into the stack of another fiber.
.PHONY: $(PC_FILES)
$(PC_FILES): $(BUILD)/lib/%.pc:
	@mkdir -p $(@D)
	rm -f $@
	printf '%s\n' 'prefix=$(call escape_spaces,$(PREFIX))' 'libdir=$(call escape_spaces,$(LIBDIR))' \
		'' 'Name: $*' 'Version: $(VERSION)' $(PC_LINES) \
		'Cflags: -I$${prefix}/include -fstack-clash-protection' 'Libs: -L$${libdir} -l$*' >$@

.PHONY: libraries debug
libraries: $(LIBRARY_FILES) $(PC_FILES)
debug:
	$(MAKE) BUILD=$(BUILD)/debug VARIANT=-debug libraries

# Programs link every archive, and take from them and from the system's libraries only what they use.
LINK_PROGRAM = mkdir -p $(@D) && $(LINK) $(filter %.o,$^) -Wl,--start-group $(filter %.a,$^) -Wl,--end-group \
	-Wl,--as-needed $(LIBS) $(SYSTEM_LIBS) $(LDLIBS) -o $@

# $(call buildable,FILES): those that include the header of no missing add-on.
buildable = $(if $(and $(MISSING),$(1)),$(shell grep -L $(MISSING_HEADERS:%=-e '<%>') $(1)),$(1))
