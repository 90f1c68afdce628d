# Each target installs what it lacks, through .ci/tool.

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
TOOL := $(CURDIR)/.ci/tool
CARGO := $(TOOL) cargo
WASMILL := $(TARGET)/release/wasmill
# The tests have the same cache, so each is built once.
INTERPRETERS := WASMILL_CACHE=$(TARGET)/tmp $(WASMILL) interpreters --into
WASM := wasm32-unknown-unknown
EXAMPLES := $(notdir $(patsubst %/Cargo.toml,%,$(wildcard guest-sdk/examples/*/Cargo.toml)))
GUEST_WORKSPACES := guest-sdk/examples tests/guests
C_GUESTS := $(patsubst tests/guests/%.c,$(TARGET)/test-guests/%.wasm,$(wildcard tests/guests/*.c))
SCRIPTS := $(wildcard tests/e2e/*/*.cjs tests/bench/*.cjs web/server/assets/*.js web/server/assets/*.css)
RELEASE = wasmill-$(lastword $(shell $(WASMILL) --version))-$(shell uname -sm | tr 'A-Z ' 'a-z-')

# Cargo for the guests in the workspace $(2), with the command $(1).
wasm_cargo = CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUSTFLAGS=-Ctarget-feature=+simd128 $(TOOL) wasm-cargo $(1) \
	--locked --release --target $(WASM) --target-dir $(TARGET)/wasm --manifest-path $(2)/Cargo.toml

.PHONY: build examples test-guests demo test lint fuzz bench dist
.NOTPARALLEL:
.DEFAULT_GOAL := build

# Each language's part adds what it has to `examples`, `test-guests`, `lint` and `test`.
include $(wildcard guest-sdk/*/rules.mk web/clients/*/rules.mk tests/*/rules.mk)

# The whole workspace, because one package alone would build wasmtime again with other features.
build: examples
	$(CARGO) build --locked --release --workspace
	$(INTERPRETERS) $(dir $(WASMILL))interpreters

examples:
	$(call wasm_cargo,build,guest-sdk/examples)
	mkdir -p $(TARGET)/guests
	cp $(EXAMPLES:%=$(TARGET)/wasm/$(WASM)/release/%.wasm) $(TARGET)/guests/

test-guests: $(C_GUESTS)
	$(call wasm_cargo,build,tests/guests)
	cp $(TARGET)/wasm/$(WASM)/release/probe.wasm $(TARGET)/test-guests/

$(TARGET)/test-guests/%.wasm: tests/guests/%.c
	mkdir -p $(@D)
	$(TOOL) zig cc --target=wasm32-wasi -O2 -g -Wall -Wextra -Werror $< -o $@

demo: build
	tests/demo.sh $(TARGET)

# Many tests wait on a timer or a daemon, so one more than the cores keeps those busy.
test: export RUST_TEST_THREADS ?= $(shell echo $$(($$(getconf _NPROCESSORS_ONLN) + 1)))
test: examples test-guests
	$(TOOL) testbed $(TOOL) languages cargo test --locked --release --workspace
	$(CARGO) test --locked --manifest-path guest-sdk/examples/Cargo.toml --target-dir $(TARGET)/examples

lint:
	for workspace in . $(GUEST_WORKSPACES); do $(CARGO) fmt --all --check --manifest-path $$workspace/Cargo.toml || exit; done
	$(CARGO) clippy --locked --release --workspace --all-targets -- -D warnings
	$(CARGO) clippy --locked --all-targets --manifest-path guest-sdk/examples/Cargo.toml \
		--target-dir $(TARGET)/examples -- -D warnings
	$(call wasm_cargo,clippy,tests/guests) -- -D warnings
	$(call wasm_cargo,clippy,.) --package wasmill-sdk -- -D warnings
	$(TOOL) mypy --strict --ignore-missing-imports --cache-dir $(TARGET)/mypy tests/bench
	$(TOOL) biome ci --error-on-warnings --indent-style=space --line-width=120 $(SCRIPTS)
	$(TOOL) shellcheck tests/demo.sh .ci/run .ci/tool

# The tests that damage files, batches, segments and blocks at random, with a new seed and many more cases.
fuzz: CASES ?= 300000
fuzz:
	PROPTEST_CASES=$(CASES) PROPTEST_RNG_SEED=$$(date +%s) $(CARGO) test --locked --release --workspace --tests -- fuzz

# All of it, or some parts: make bench PART='workloads native'
# To time only Wasmill, on some workloads: make bench PART='submit --alone --workloads tiny sort'
bench: build test-guests bare
	$(TOOL) bench-python tests/bench/run.py $(TARGET) $(PART)

dist: build clients
	rm -rf $(TARGET)/dist
	mkdir -p $(TARGET)/dist/$(RELEASE)
	cp -R $(WASMILL) $(TARGET)/guests $(TARGET)/clients README.md CHANGELOG.md LICENSE docs screenshots $(TARGET)/dist/$(RELEASE)/
	$(INTERPRETERS) $(TARGET)/dist/$(RELEASE)/interpreters
	tar -C $(TARGET)/dist -czf $(TARGET)/dist/$(RELEASE).tar.gz $(RELEASE)
	@echo "Packed $(TARGET)/dist/$(RELEASE).tar.gz"
