# Each folder named here is the tool gyre-FOLDER, and each C file in examples/ is a program.

TOOL_NAMES := $(notdir $(wildcard $(addprefix tools/,echo probe $(if $(filter http,$(BUILT)),serve))))
TOOLS := $(TOOL_NAMES:%=$(BUILD)/bin/gyre-%)
EXAMPLES := $(patsubst tools/%.c,$(BUILD)/%,$(call buildable,$(wildcard tools/examples/*.c)))
TOOLS_COMMON := $(BUILD)/obj/tools/common.a

$(BUILD)/obj/tools/%: private LOCAL_FLAGS = -iquote tools

$(TOOLS_COMMON): $(call objects,tools/common)
	rm -f $@ && $(AR) qcs $@ $^

$(TOOLS): $(BUILD)/bin/gyre-%: $$(call objects,tools/$$*) $(TOOLS_COMMON) $(ARCHIVES)
	$(LINK_PROGRAM)

$(EXAMPLES): $(BUILD)/examples/%: $(BUILD)/obj/tools/examples/%.o $(ARCHIVES)
	$(LINK_PROGRAM)

.PHONY: demo
demo: all
	$(BUILD)/bin/gyre-serve $(or $(DIR),lib/docs) --list --port $(or $(PORT),0)

-include tools/*/build.mk
