# `make coverage` counts the lines of lib/ that the suites, their children and the tools that they start have run.

ifdef COUNTING
$(BUILD)/obj/lib/%: private BASE_FLAGS += --coverage -fprofile-update=atomic
$(BUILD)/obj/tests/%: private BASE_FLAGS += -include tests/coverage/dump.h
endif

.PHONY: coverage
coverage:
	@rm -f $(BUILD)/coverage/obj/lib/*/*.gcda
	@GCOV_ERROR_FILE=/dev/null $(MAKE) BUILD=$(BUILD)/coverage CFLAGS=-O0 LDFLAGS=--coverage COUNTING=1 test-plain
	@tests/coverage/report.sh $(BUILD)/coverage 90
