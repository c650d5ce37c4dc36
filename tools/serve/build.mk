# gyre-serve speaks TLS where libgyre-crypto is built. That library's arrival compiles the file again.
ifneq ($(filter crypto,$(BUILT)),)
$(BUILD)/obj/tools/serve/tls.%: private LOCAL_FLAGS = -iquote tools -DWITH_TLS
$(BUILD)/obj/tools/serve/tls.o: $(BUILD)/lib/libgyre-crypto.a
endif
