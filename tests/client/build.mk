# Calls and samples name only their first fields.
$(BUILD)/obj/tests/client/%: private WARNINGS += -Wno-missing-field-initializers
