# Each folder with *_test.c files is one criterion program, named for the folder. SUITES="loop fs" chooses some, and
# TEST_FLAGS go to criterion.

SUITE_FOLDERS := $(patsubst %/,%,$(sort $(dir $(wildcard tests/*/*/*_test.c tests/*/*/*/*_test.c))))
ALL_SUITES := $(filter-out $(MISSING) $(if $(filter crypto,$(MISSING)),tls bench deploy) \
	$(if $(filter http-client,$(MISSING)),client) $(if $(call has,fuse3),,mounts),$(notdir $(SUITE_FOLDERS)))
SUITES ?= $(ALL_SUITES)
TEST_SUPPORT := $(BUILD)/obj/tests/support.a
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

# Criterion's macros convert freely.
$(BUILD)/obj/tests/%: private LOCAL_FLAGS = -iquote tests -iquote lib -Wno-conversion -Wno-write-strings \
	-Wno-format-nonliteral -DBUILD_FOLDER='"$(abspath $(BUILD))"' -DSOURCE_FOLDER='"$(CURDIR)"' \
	$(call package_flags,--cflags,criterion)

# A helper's header says which add-ons it needs.
UNBUILDABLE_HELPERS := $(filter-out $(call buildable,$(wildcard tests/support/*.h)),$(wildcard tests/support/*.h))
$(TEST_SUPPORT): $(filter-out $(UNBUILDABLE_HELPERS:%.h=$(BUILD)/obj/%.o),$(call objects,tests/support))
	rm -f $@ && $(AR) qcs $@ $^

suite_objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(call buildable,$(wildcard $(filter %/$(1),$(SUITE_FOLDERS))/*.c)))
$(BUILD)/tests/%: private LIBS = $(call package_flags,--libs,criterion) -lm
$(BUILD)/tests/%: $$(call suite_objects,$$*) $(BUILD)/obj/tests/support/report.o $(TEST_SUPPORT) $(ARCHIVES)
	$(LINK_PROGRAM)

# Tests spend most of their time waiting, so several suites run at once.
SUITE_JOBS ?= 3
run_suites = @printf '%s\n' $(SUITES) | xargs -P $(SUITE_JOBS) -I SUITE tests/support/run-suite.sh 'SUITE$(2)' \
	env $(1) $(BUILD)/tests/SUITE --timeout 120 $(TEST_FLAGS)

.PHONY: test test-programs test-plain test-minimal test-sanitized
test: test-programs
	@$(MAKE) test-plain && $(MAKE) test-minimal && $(MAKE) test-sanitized && $(MAKE) test-threads

test-programs: all $(SUITES:%=$(BUILD)/tests/%)

test-plain: test-programs
	$(call run_suites)

test-minimal: test-programs
	$(call run_suites,GYRE_DISABLE=all, with optional kernel features off)

test-sanitized:
	@$(MAKE) BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZE)' test-plain

-include tests/*/*/build.mk tests/*/*/*/build.mk

UNKNOWN_SUITES := $(filter-out $(ALL_SUITES) $(notdir $(SUITE_FOLDERS)),$(SUITES))
$(if $(UNKNOWN_SUITES),$(error There is no suite named $(UNKNOWN_SUITES). The suites are: $(ALL_SUITES)))
