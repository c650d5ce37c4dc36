# `make profile WORKLOAD=echo-64` profiles one row of the benchmarks. The results go to build/profile.

.PHONY: profile
profile: all $(BENCH_OWN)
	@tools/profile/profile.sh "$(BENCH)" "$(BUILD)/profile" "$(or $(WORKLOAD),serve-1k)" "$(or $(CONTESTANT),gyre)" \
		"$(or $(DURATION),5)"

$(BUILD)/tests/deploy: | $(BENCH_OWN)
