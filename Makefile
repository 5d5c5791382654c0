# make demo    set the machine up, build, and run the SVM example
# make test    set the machine up, build, lint, and run every test
# make build   only build, in release mode

CARGO ?= cargo
CARGO_TARGET_DIR ?= target
export CARGO_TARGET_DIR
OUT := $(CARGO_TARGET_DIR)/release

CFLAGS ?= -O2 -g
WARNINGS := -std=c11 -Wall -Wextra

.PHONY: build demo test lint examples clean
# Each step needs the packages that the set-up before it installs.
.NOTPARALLEL:

build:
	$(CARGO) build --release --locked

examples:
	mkdir -p "$(OUT)/examples"
	$(CC) $(WARNINGS) $(CFLAGS) -o "$(OUT)/examples/svm_tree" examples/svm_tree.c -lOpenCL

demo:
	scripts/setup demo
	$(MAKE) --no-print-directory build examples
	scripts/demo "$(OUT)"

test:
	scripts/setup test
	$(MAKE) --no-print-directory build lint
	$(CARGO) test --release --locked --workspace --no-fail-fast

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --release --locked --workspace --all-targets -- -D warnings
	shellcheck scripts/* .ci/run
	$(CC) $(WARNINGS) -Werror -O2 -S -o /dev/null examples/svm_tree.c

clean:
	$(CARGO) clean
