# free_test.c sees which thread frees a huge block.

$(BUILD)/tests/fs: private LINK += -Wl,--wrap=free
