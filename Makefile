.PHONY: all packages demo test unit e2e e2e-vm e2e-agents e2e-clients conformance-vm conformance-page
.PHONY: e2e-sanitized hosts pristine fuzz faults lint bench picture install deb dist e2e-dist apparmor format clean
.NOTPARALLEL:
MAKEFLAGS += --no-print-directory

PREFIX ?= /usr/local
INSTALL_PACKAGES = scripts/install-packages build run
# The tests run the programs as other users, who must be able to read them.
MESON = umask 022 && meson
NINJA = umask 022 && ninja
NEEDS_APT = [ -e /etc/debian_version ] || { echo "The end-to-end tests need Debian or Ubuntu, since they build their images \
	from apt's sources. 'make unit' and 'make demo' run here." >&2; exit 1; }

all: build/build.ninja
	@$(NINJA) -C build

build/build.ninja:
	@$(MESON) setup build || { echo "'make packages' installs what the build needs." >&2; exit 1; }

build/sanitized/build.ninja:
	@$(MESON) setup build/sanitized -Dtests=enabled -Dwerror=true -Db_sanitize=address,undefined -Db_lundef=false -Doptimization=0

build/fuzz/build.ninja:
	@export CC=clang CXX=clang++ && $(MESON) setup build/fuzz -Dfuzzers=true -Db_sanitize=address,undefined \
		-Db_lundef=false -Doptimization=1 -Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all'

build/lint/build.ninja:
	@$(MESON) setup build/lint -Dtests=enabled -Dwerror=true >/dev/null

packages:
	@$(INSTALL_PACKAGES)

demo:
	@$(INSTALL_PACKAGES) world
	@$(MAKE) all
	@scripts/world /usr/bin/python3 -m world.demo

test:
	@$(INSTALL_PACKAGES) unit
	@$(MAKE) unit
	@$(NEEDS_APT)
	@$(INSTALL_PACKAGES) world test clients vm dist
	@scripts/install-tools
	@$(MAKE) e2e-sanitized e2e

unit: build/sanitized/build.ninja
	@$(NINJA) -C build/sanitized
	scripts/allow-userns env ASAN_OPTIONS=detect_leaks=1 UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
		meson test -C build/sanitized --print-errorlogs

e2e: all
	@$(NEEDS_APT)
	@scripts/fetch-agents claude
	@scripts/build-releases
	scripts/e2e --parallel

e2e-vm: all
	@scripts/build-releases
	KITBOX_TEST_ISOLATION=vm scripts/e2e --parallel

e2e-dist:
	@$(INSTALL_PACKAGES) world test dist
	@$(MAKE) all
	@scripts/fetch-bare-roots
	scripts/e2e tests/hosts/test_dist.py

# make hosts ONLY="arm64-guest dist" runs only those parts.
hosts:
	@$(NEEDS_APT)
	@$(INSTALL_PACKAGES) world test vm
	@$(MAKE) all
	@scripts/hosts $(ONLY)

e2e-agents: all
	@scripts/install-tools
	@scripts/fetch-agents claude codex copilot gemini
	scripts/e2e tests/e2e/test_agents.py --all-agents

e2e-clients: all
	@$(INSTALL_PACKAGES) world test clients more-clients vm
	@scripts/install-tools clients
	scripts/e2e --all-clients -m all_clients

SANITIZED_TESTS = main_job proxy_http2 proxy_tunnel
e2e-sanitized: build/sanitized/build.ninja
	@$(NINJA) -C build/sanitized
	KITBOX_BUILD=build/sanitized scripts/e2e tests/e2e/check_sanitizer.py $(SANITIZED_TESTS:%=tests/e2e/test_%.py)

pristine:
	@scripts/install-packages world test
	scripts/pristine demo test

# make fuzz TARGET="dns layer" SECONDS=60 runs only those, for a minute each.
SECONDS = 600
fuzz:
	@$(INSTALL_PACKAGES) fuzz
	@$(MAKE) -s build/fuzz/build.ninja
	@$(NINJA) -C build/fuzz fuzzers
	@scripts/allow-userns scripts/fuzz $(SECONDS) $(TARGET)

conformance-vm:
	@$(INSTALL_PACKAGES) world test vm
	@$(MAKE) all
	KITBOX_TEST_ISOLATION=vm scripts/e2e tests/e2e/test_conformance_runtime.py -k whole_suite

conformance-page:
	scripts/requirements.py

# make faults SEED=7 SCALE=3 takes other points, and three times as many.
faults:
	@$(INSTALL_PACKAGES) world test vm
	@$(MAKE) all
	KITBOX_FAULT_SEED=$(or $(SEED),1) KITBOX_FAULT_SCALE=$(or $(SCALE),1) scripts/e2e -v tests/e2e/test_faults.py \
		tests/e2e/test_apply_properties.py tests/e2e/test_fork.py tests/e2e/test_jobs.py --all-faults

# make lint FILES="src/base tests/e2e/test_world.py" checks only those.
lint:
	@$(INSTALL_PACKAGES) world test lint
	@$(MAKE) -s build/lint/build.ninja
	@ninja -C build/lint build.ninja >/dev/null
	@scripts/lint.py $(FILES)

# make bench ONLY="proxy start" runs only bench/bench_proxy.py and bench/bench_start.py.
BEFORE_JOBS = aa8dbfe
bench:
	@$(INSTALL_PACKAGES) world test bench vm
	@scripts/install-peers
	@scripts/build-releases $(BEFORE_JOBS)
	@$(MAKE) all
	@ninja -C build bench/bench-matcher
	@scripts/world --debian env BEFORE_JOBS=$(BEFORE_JOBS) /usr/bin/python3 bench/harness.py $(ONLY)

picture:
	@$(INSTALL_PACKAGES) world clients
	@$(MAKE) all
	@scripts/world /usr/bin/python3 -m world.picture >build/top.svg
	cp build/top.svg docs/top.svg

install: all
	packaging/install "$(PREFIX)" "$(DESTDIR)"

deb: all
	@packaging/deb build

dist:
	@$(INSTALL_PACKAGES) dist
	@$(MAKE) all
	@packaging/dist build

apparmor: all
	sudo build/kitbox-apparmor load

format:
	find src tests bench -name '*.[ch]' -o -name '*.cc' | xargs clang-format -i

clean:
	rm -rf build
