# Each test that needs a server unpacks this. It is made again when PostgreSQL is upgraded.
ifeq ($(filter postgres,$(MISSING)),)
$(BUILD)/tests/database.tar: tests/support/empty-database.sh $(wildcard $(shell pg_config --bindir)/initdb)
	@mkdir -p $(@D)
	$< $@
$(BUILD)/tests/postgres $(BUILD)/tests/examples: | $(BUILD)/tests/database.tar
endif
