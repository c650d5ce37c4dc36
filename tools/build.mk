# Each folder named here is the tool gyre-FOLDER, and each C file or folder in examples/ is a program.

ALL_TOOLS := echo probe serve
TOOLS := $(ALL_TOOLS:%=$(BUILD)/bin/gyre-%)
MAN_PAGES := $(ALL_TOOLS:%=$(BUILD)/obj/tools/gyre-%.1)
# An example that needs a package of pkg-config is built only where that is installed. One named with-PACKAGE needs that.
service_PACKAGE := jansson
# websocket builds without hiredis too, and then refuses --redis.
websocket_PACKAGE := $(if $(call has,hiredis),hiredis)
websocket_UNUSED := tools/examples/websocket/$(if $(websocket_PACKAGE),no_bridge,bridge).c
package_of = $(or $($(1)_PACKAGE),$(patsubst with-%,%,$(filter with-%,$(1))))
lacks = $(if $(1),$(if $(call has,$(1)),,yes))
sources_of = $(filter-out $($(1)_UNUSED),$(wildcard tools/examples/$(1).c tools/examples/$(1)/*.c))
left_out = $(or $(call lacks,$(call package_of,$(1))),$(filter-out $(call buildable,$(call sources_of,$(1))),$(call sources_of,$(1))))
ALL_EXAMPLES := $(notdir $(basename $(wildcard tools/examples/*.c)) $(patsubst %/,%,$(sort $(dir $(wildcard tools/examples/*/*.c)))))
EXAMPLES := $(foreach name,$(ALL_EXAMPLES),$(if $(call left_out,$(name)),,$(BUILD)/examples/$(name)))
example_objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(call sources_of,$(1)))

$(BUILD)/obj/tools/%: private LOCAL_FLAGS = -iquote tools

$(TOOLS): $(BUILD)/bin/gyre-%: $$(call objects,tools/$$*) $(ARCHIVES)
	$(LINK_PROGRAM)

$(BUILD)/examples/%: private LIBS = $(call package_flags,--libs,$(call package_of,$(@F)))
$(EXAMPLES): $(BUILD)/examples/%: $$(call example_objects,$$*) $(ARCHIVES)
	$(LINK_PROGRAM)

$(BUILD)/obj/tools/gyre-%.1: $(BUILD)/bin/gyre-% tools/man/page.sh tools/man/%.man
	rm -f $@
	$(call say,write  )tools/man/page.sh $< tools/man/$*.man >$@

.PHONY: demo
demo: all
	echo 'Open the address below. Ctrl-C stops the server.'
	$(BUILD)/bin/gyre-serve "$(or $(DIR),lib/docs)" --list --port $(or $(PORT),0)

-include tools/*/build.mk
