# Each folder named here is the tool gyre-FOLDER, and each C file in examples/ is a program.

ALL_TOOLS := echo probe serve
TOOL_NAMES := $(notdir $(wildcard $(addprefix tools/,$(filter-out $(if $(filter http,$(MISSING)),serve),$(ALL_TOOLS)))))
TOOLS := $(TOOL_NAMES:%=$(BUILD)/bin/gyre-%)
MAN_PAGES := $(TOOL_NAMES:%=$(BUILD)/obj/tools/gyre-%.1)
EXAMPLES := $(patsubst tools/%.c,$(BUILD)/%,$(call buildable,$(wildcard tools/examples/*.c)))
TOOLS_COMMON := $(BUILD)/obj/tools/common.a

$(BUILD)/obj/tools/%: private LOCAL_FLAGS = -iquote tools

$(TOOLS_COMMON): $(call objects,tools/common)
	rm -f $@ && $(AR) qcs $@ $^

$(TOOLS): $(BUILD)/bin/gyre-%: $$(call objects,tools/$$*) $(TOOLS_COMMON) $(ARCHIVES)
	$(LINK_PROGRAM)

$(EXAMPLES): $(BUILD)/examples/%: $(BUILD)/obj/tools/examples/%.o $(ARCHIVES)
	$(LINK_PROGRAM)

$(BUILD)/obj/tools/gyre-%.1: $(BUILD)/bin/gyre-% tools/man/page.sh tools/man/%.man
	rm -f $@
	$(call say,write  )tools/man/page.sh $< tools/man/$*.man >$@

.PHONY: demo
demo: all
	$(if $(filter http,$(MISSING)),$(error gyre-serve needs $(http_NEEDS): run `make deps demo`))
	echo 'Open the address below. Ctrl-C stops the server.'
	$(BUILD)/bin/gyre-serve "$(or $(DIR),lib/docs)" --list --port $(or $(PORT),0)

-include tools/*/build.mk
