# gyre-bench and the programs that it starts. `make bench ROWS='echo-*' BENCH_FLAGS='--slices 5'` runs some rows.

BENCH := $(BUILD)/bin/gyre-bench
BENCH_SHARED := $(BUILD)/obj/tools/bench/shared.a
BENCH_SCRIPTS := $(patsubst tools/bench/scripts/%,$(BUILD)/bench/%,$(wildcard tools/bench/scripts/*.sh))
BENCH_PEERS := $(abspath $(BUILD))/peers
BENCH_LIBUV := $(wildcard $(BENCH_PEERS)/include/uv.h)

# Without the peers, the libuv program still compiles for `make lint` against the distribution's headers. A
# package's files keep their old dates, so a stamp tells when the peers came.
$(BUILD)/obj/tools/bench/libuv/%: private LOCAL_FLAGS = -iquote tools -isystem $(BENCH_PEERS)/include
$(call objects,tools/bench/libuv): $(wildcard $(BENCH_PEERS).stamp)

$(BENCH_SHARED): $(call objects,tools/bench/shared)
	rm -f $@ && $(AR) qcs $@ $^

$(BENCH): private LIBS = -lm
$(BENCH): $(call objects,tools/bench/harness tools/bench/rows) $(ARCHIVES)
	$(LINK_PROGRAM)

$(BUILD)/bench/bench-%: private LIBS = -lm $(call package_flags,--libs,openssl) $(PEER_LIBS)
$(BUILD)/bench/bench-libuv: private PEER_LIBS = $(BENCH_PEERS)/lib/libuv.so -Wl,-rpath,$(BENCH_PEERS)/lib
$(BUILD)/bench/bench-fuse: private PEER_LIBS = $(call package_flags,--libs,fuse3)
$(BUILD)/bench/bench-%: $$(call objects,tools/bench/$$*) $(BENCH_SHARED) $(ARCHIVES)
	$(LINK_PROGRAM)

$(BUILD)/bench/%.sh: tools/bench/scripts/%.sh
	install -D $< $@

# The workloads of an add-on are a program of their own, which is left out with the add-on.
BENCH_ADD_ONS := $(addprefix $(BUILD)/bench/bench-,$(filter $(BUILT),$(notdir $(wildcard tools/bench/*))))
$(BENCH_ADD_ONS): $(BUILD)/obj/tools/bench/gyre/jobs.o

BENCH_OWN := $(BENCH) $(BENCH_SCRIPTS) $(addprefix $(BUILD)/bench/bench-,load bare gyre $(if $(call has,fuse3),fuse))

$(BUILD)/tests/bench: $(addprefix $(BUILD)/obj/tools/bench/,harness/figures.o harness/judge.o shared/histogram.o) | $(BENCH_OWN)
$(BUILD)/obj/tests/tools/bench/%: private BASE_FLAGS += -iquote tools

# Whether there is a libuv program to build is known only once the peers are in place.
.PHONY: bench bench-programs bench-built bench-publish
bench-programs: all
	@tools/bench/peers.sh "$(BENCH_PEERS)" "$(PEERS)"
	@$(MAKE) bench-built

bench-built: $(BENCH_OWN) $(BENCH_ADD_ONS) $(if $(BENCH_LIBUV),$(BUILD)/bench/bench-libuv)
	@:

bench: bench-programs
	$(BENCH) $(if $(ROWS),'$(ROWS)') --json $(BUILD)/bench.json $(BENCH_FLAGS)
	@$(BENCH) --json $(BUILD)/bench.json --print chart >$(BUILD)/bench.svg
	@$(BENCH) --json $(BUILD)/bench.json --print headline-chart >$(BUILD)/headlines.svg

bench-publish: $(BENCH)
	tools/bench/publish.sh $(BENCH) $(BUILD)/bench.json

$(BUILD)/obj/tools/bench/fuse/%: private BASE_FLAGS += $(patsubst -I%,-isystem %,$(call package_flags,--cflags,fuse3))

-include tools/bench/*/build.mk
