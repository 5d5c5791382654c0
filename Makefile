# make demo            set the machine up, build, and run the SVM example
# make test            set the machine up, build, lint, and run every test
# make conformance     set the machine up, build, and run Debian's outside suites in full
# make test-every-gpu  the same for the driver's tests and piglit, on each simulated GPU
# make test-check      the same for those suites under --check and --check=all
# make test-images     set the machine up, build, and run ffmpeg, darktable, pyclesperanto and OpenCV
# make bench           set the machine up, build, and measure; BENCH=... holds bench/run.py's arguments
# make fuzz-compiler   set the machine up, build, and compare random kernels with the host; takes FUZZ=...
# make test-spirv      set the machine up, build, and run the long tests of SPIR-V, with Khronos's translators 15 and 19
# make test-sycl       set the machine up, build, and run SYCL programs that DPC++ has compiled; takes TESTS=...
# make test-toolchains set the machine up, build, and try clang 17 to 23 from newer Debian suites
# make peers           unpack Rusticl, ROCm, HIP and a newer RADV into target/peers; installs nothing
# make test-peers      set the machine up, build, and run those drivers on the simulator; takes TESTS=...
# make test-radv       the same for RADV 25 alone, from Debian 12's backports; CI runs it after make test
# make vm              build, and prepare the virtual machine of `rescl run --vm` in target/vm
# make test-vm         the same, and run its tests; takes TESTS=...
# make bench-vm        count a launch's system calls there, beside ROCm's and Rusticl's
# make soak            set the machine up, build, and run the long random and fault tests
# make build           only build, in release mode
# make install         set the machine up, build, and install; takes PREFIX, ICDDIR and DESTDIR
# make uninstall       remove what that installed
# make deb             set the machine up, build, and write a Debian package to target/

CARGO ?= cargo
CARGO_TARGET_DIR ?= target
export CARGO_TARGET_DIR
OUT := $(CARGO_TARGET_DIR)/release

RUFF_VERSION := 0.17.8
RUFF_HOME := $(CARGO_TARGET_DIR)/ruff-$(RUFF_VERSION)
RUFF := $(RUFF_HOME)/bin/ruff

KERNEL_SOURCE ?= /usr/src/linux-source-6.12.tar.xz
HEADERS := $(CARGO_TARGET_DIR)/amdgpu-headers

GPUS ?= gfx900 gfx90a gfx942 gfx950 gfx1010 gfx1030 gfx1100 gfx1151 gfx1153 gfx1201

CFLAGS ?= -O2 -g
WARNINGS := -std=c11 -Wall -Wextra

.PHONY: bench bench-programs fuzz-compiler test-spirv test-sycl test-toolchains peers test-peers test-radv
.PHONY: install uninstall deb soak vm test-vm bench-vm
.PHONY: build demo test conformance test-every-gpu test-check test-images lint examples headers clean
# Each step needs the packages that the set-up before it installs.
.NOTPARALLEL:

build:
	@scripts/setup build
	$(CARGO) build --release --locked $(BUILD_TARGETS)

examples:
	mkdir -p "$(OUT)/examples"
	$(CC) $(WARNINGS) $(CFLAGS) -o "$(OUT)/examples/svm_tree" examples/svm_tree.c -lOpenCL
	$(CC) $(WARNINGS) $(CFLAGS) -o "$(OUT)/examples/system_svm" examples/system_svm.c -lOpenCL

# Under sudo nothing is built: root would take over the build directory, and may have no cargo.
# A packager who stages into DESTDIR has set the machine up already.
install:
ifneq ($(and $(SUDO_USER),$(filter 0,$(shell id -u))),)
	@echo "Under sudo this installs what 'make build' last built."
else
	$(if $(DESTDIR),,scripts/setup demo)
	$(MAKE) --no-print-directory build
endif
	scripts/install "$(OUT)"

uninstall:
	scripts/install --remove

deb:
	scripts/setup deb
	$(MAKE) --no-print-directory build
	scripts/deb "$(OUT)" "$(CARGO_TARGET_DIR)"

demo:
	scripts/setup demo
	$(MAKE) --no-print-directory build examples
	scripts/demo "$(OUT)"

# The driver compiles on one core, so the tests are built beside it.
test:
	scripts/setup test
	$(MAKE) --no-print-directory build lint headers BUILD_TARGETS='--lib --bins --tests'
	$(CARGO) test --release --locked --no-fail-fast

conformance:
	scripts/setup conformance
	$(MAKE) --no-print-directory build headers
	RESCL_TEST_ALL=1 $(CARGO) test --release --locked --test outside --test mesa -- --nocapture --skip checked::
	"$(OUT)/rescl" run --sim gfx1100 -- clpeak --kernel-latency | grep 'latency.* us'

test-check:
	scripts/setup conformance
	$(MAKE) --no-print-directory build
	RESCL_TEST_ALL=1 $(CARGO) test --release --locked --test outside -- --include-ignored --nocapture checked::

soak:
	scripts/setup demo
	$(MAKE) --no-print-directory build
	RESCL_TEST_ALL=1 $(CARGO) test --release --locked --test soak -- --include-ignored --show-output \
		--skip on_this_machine

test-every-gpu:
	scripts/setup conformance
	$(MAKE) --no-print-directory build
	for gpu in $(GPUS); do \
		RESCL_TEST_GPU=$$gpu RESCL_TEST_ALL=1 $(CARGO) test --release --locked \
			--test opencl --test outside -- --nocapture --skip ::a_sample_ --skip other_gpus:: --skip applications:: \
			--skip checked:: || exit; \
	done

IMAGE_APPLICATIONS := $(CARGO_TARGET_DIR)/image-applications

test-images:
	scripts/setup images
	$(MAKE) --no-print-directory build "$(IMAGE_APPLICATIONS)/requirements.txt"
	scripts/peers "$(PEERS)" rusticl
	$(CARGO) test --release --locked --test outside -- image_applications:: --include-ignored --nocapture

FUZZ ?= --expressions 100000
FUZZ_GPUS ?= gfx900 gfx90a gfx1030 gfx1100 gfx1201
PEERS := $(CARGO_TARGET_DIR)/peers

fuzz-compiler:
	scripts/setup demo
	$(MAKE) --no-print-directory build
	for gpu in $(FUZZ_GPUS); do \
		RESCL_CACHE=off "$(OUT)/rescl" run --sim $$gpu -- "$(OUT)/rescl-fuzz" $(FUZZ) || exit; \
	done

TRANSLATOR := $(abspath $(CARGO_TARGET_DIR))/llvm-spirv-19
SPIRV_TESTS := RESCL_TEST_ALL=1 $(CARGO) test --release --locked -- --include-ignored --nocapture spirv

test-spirv:
	scripts/setup conformance
	$(MAKE) --no-print-directory build "$(TRANSLATOR)"
	$(SPIRV_TESTS)
	SPIRV_CLANG=clang-19 SPIRV_TRANSLATOR="$(TRANSLATOR)/bin/llvm-spirv-19" $(SPIRV_TESTS)

# Debian 12 has no newer translator than 15.
$(TRANSLATOR):
	micromamba create --yes --prefix "$@" --override-channels --channel conda-forge llvm-spirv-19

DPCPP := $(abspath $(CARGO_TARGET_DIR))/dpcpp-2025.3.2

test-sycl:
	scripts/setup sycl
	$(MAKE) --no-print-directory build "$(DPCPP)/bin/icpx"
	DPCPP="$(DPCPP)" $(CARGO) test --release --locked --test sycl -- --nocapture $(TESTS)

$(DPCPP)/bin/icpx:
	micromamba create --yes --prefix "$(DPCPP)" --override-channels --channel conda-forge dpcpp_impl_linux-64=2025.3.2

test-toolchains:
	scripts/setup toolchains
	$(MAKE) --no-print-directory build
	scripts/peers "$(PEERS)" clang-17 clang-21 clang-23
	scripts/toolchains "$(OUT)" "$(PEERS)"

peers:
	scripts/peers "$(PEERS)" rusticl rocm hip radv

test-peers:
	scripts/setup peers
	$(MAKE) --no-print-directory build headers peers
	$(CARGO) test --release --locked --test peers -- --nocapture $(TESTS)

test-radv:
	scripts/setup peers
	$(MAKE) --no-print-directory build
	scripts/peers "$(PEERS)" radv
	$(CARGO) test --release --locked --test peers -- radv::

VM := $(CARGO_TARGET_DIR)/vm

vm:
	scripts/setup vm
	$(MAKE) --no-print-directory build "$(VM)/initramfs"
	$(CARGO) build --release --locked -p rescl-vm-gpu

$(VM)/initramfs: scripts/vm tools/vm/guest/init
	scripts/vm "$(VM)"

test-vm: vm
	$(CARGO) test --release --locked -p rescl-vm-gpu
	$(CARGO) test --release --locked --test vm -- $(TESTS)
	$(CARGO) test --release --locked --test preloaded -- --ignored --nocapture $(or $(TESTS),linux::)

BENCH_PROGRAMS := $(patsubst %.c,$(OUT)/%,$(filter-out bench/harness.c bench/usm.c,$(wildcard bench/*.c)))
BENCH_CC = $(CC) $(WARNINGS) -Werror -O2 -g
HARNESS := bench/harness.c bench/harness.h
APPLICATIONS := $(CARGO_TARGET_DIR)/applications

bench:
	scripts/setup bench
	$(MAKE) --no-print-directory build bench-programs "$(APPLICATIONS)/requirements.txt"
	scripts/peers "$(PEERS)" rusticl rocm hashcat
	bench/run.py --build "$(OUT)" --peers "$(PEERS)" --applications "$(APPLICATIONS)" $(BENCH)

bench-vm: vm
	scripts/setup bench
	$(MAKE) --no-print-directory "$(OUT)/bench/launch"
	scripts/peers "$(PEERS)" rusticl rocm
	bench/system_calls.py --build "$(OUT)" --peers "$(PEERS)"

$(APPLICATIONS)/requirements.txt: bench/applications/requirements.txt
$(IMAGE_APPLICATIONS)/requirements.txt: tests/outside/image-requirements.txt
$(APPLICATIONS)/requirements.txt $(IMAGE_APPLICATIONS)/requirements.txt:
	python3 -m venv --clear "$(@D)"
	"$(@D)/bin/pip" install --quiet --only-binary :all: --requirement $<
	cp $< "$@"

bench-programs: $(BENCH_PROGRAMS) $(addprefix $(OUT)/bench/,calls recorder.so replay.o)

$(OUT)/bench/calls $(OUT)/bench/indirect: bench/usm.c bench/usm.h

$(OUT)/bench/calls: $(wildcard bench/calls/*) $(HARNESS)
	mkdir -p "$(@D)"
	$(BENCH_CC) -rdynamic -o "$@" $(filter %.c,$^) -lOpenCL

# It is loaded before any driver, so the harness's OpenCL calls and its ioctl must be left out.
$(OUT)/bench/recorder.so: bench/replay/recorder.c bench/replay/transcript.c bench/replay/transcript.h $(HARNESS)
	mkdir -p "$(@D)"
	$(BENCH_CC) -shared -fPIC -fvisibility=hidden -ffunction-sections -Wl,--gc-sections -o "$@" $(filter %.c,$^)

$(OUT)/bench/replay.o: bench/replay/replay.c bench/replay/replay.h $(HARNESS)
	mkdir -p "$(@D)"
	$(BENCH_CC) -r -o "$@" $(filter %.c,$^)

$(OUT)/bench/%: bench/%.c $(HARNESS)
	mkdir -p "$(@D)"
	$(BENCH_CC) -rdynamic -o "$@" $(filter %.c,$^) -lOpenCL

lint: $(RUFF) bench-programs
	mypy --strict --config-file bench/mypy.ini --cache-dir=/dev/null bench
	"$(RUFF)" format --no-cache --check tests bench
	"$(RUFF)" check --no-cache tests bench
	$(CARGO) fmt --all --check
	$(CARGO) clippy --release --locked --workspace --all-targets --test peers --test sycl --test vm --test experiments -- -D warnings
	shellcheck scripts/* .ci/run tests/cts/stand-in.sh tools/vm/guest/init tests/vm/*.sh
	for source in examples/*.c; do $(CC) $(WARNINGS) -Werror -O2 -S -o /dev/null $$source || exit; done

# Debian 12 has no ruff.
$(RUFF):
	python3 -m venv "$(RUFF_HOME)"
	"$(RUFF_HOME)/bin/pip" install --quiet ruff==$(RUFF_VERSION)

# Tests check registers and packets against these, which no header package has.
headers: $(HEADERS)

$(HEADERS):
	mkdir -p "$@.part"
	tar --extract --file "$(KERNEL_SOURCE)" --directory "$@.part" --strip-components=5 --wildcards \
		'*/drm/amd/amdgpu/*.h' '*/drm/amd/include/asic_reg/gc/*' \
		'*/drm/amd/include/*_ip_offset.h' '*/drm/amd/include/*_enum.h'
	mv "$@.part" "$@"

clean:
	$(CARGO) clean
