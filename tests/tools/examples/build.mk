# This test compiles the manual's programs, with the flags of the libraries that they link.
$(addprefix $(BUILD)/obj/tests/tools/examples/manual_test,.o .tidy): private LOCAL_FLAGS += \
	-DCOMPILER='"$(CC) $(CFLAGS) $(LDFLAGS)"'
