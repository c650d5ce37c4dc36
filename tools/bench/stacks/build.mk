bench-built: $(BUILD)/bench/bench-stacks
