# The linker sends these calls through inject.c, in the two suites that inject faults.

WRAPPED := malloc calloc realloc reallocarray aligned_alloc posix_memalign strdup strndup mmap usleep sched_yield \
	io_uring_enter2 gyre__buffer_take gyre__ring_start

$(BUILD)/tests/faults $(BUILD)/tests/model: private LINK += $(WRAPPED:%=-Wl,--wrap=%)
$(BUILD)/tests/model: $(BUILD)/obj/tests/stress/faults/inject.o
$(BUILD)/tests/faults $(BUILD)/tests/model: $(if $(filter crypto,$(BUILT)),$(BUILD)/obj/tests/lib/tls/certificates.o)
