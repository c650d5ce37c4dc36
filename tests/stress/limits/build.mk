# `make test-unprivileged` runs the suites with no rights and under caps on memory and time. Root becomes nobody for it.

AS_NOBODY = $(if $(filter 0,$(shell id -u)),setpriv --reuid=65534 --regid=65534 --clear-groups \
	env HOME=/nonexistent TMPDIR=/tmp PATH=/usr/local/bin:/usr/sbin:/usr/bin)

# The cap counts stacks that are only reserved, and the suite `flow` has a hundred thousand. `diag` and `examples` have
# ten thousand, which take 5 GiB.
.PHONY: test-unprivileged
test-unprivileged: test-programs
	@$(AS_NOBODY) test -x $(abspath $(BUILD))/tests || { echo "Move the tree to where all users can read it." >&2; exit 1; }
	$(call run_suites,$(AS_NOBODY) timeout 600 \
		sh -c 'exec prlimit --data=$$(($$(case SUITE in (flow) echo 128;; (diag | examples) echo 8;; (*) echo 4;; esac) << 30)) "$$@"' -, unprivileged)

# Millions of names need a tmpfs with no limit on them, which a user namespace allows.
.PHONY: test-vast
test-vast: $(BUILD)/tests/limits
	@mkdir -p $(BUILD)/vast
	@VAST_FOLDER=$(abspath $(BUILD))/vast unshare --map-root-user --mount sh -c \
		'mount -t tmpfs -o nr_inodes=0 vast "$$VAST_FOLDER" && exec $< --jobs 1 --filter "vast/*" $(TEST_FLAGS)'
