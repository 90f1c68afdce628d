WASM := wasm32-unknown-unknown

.PHONY: build test

build:
	@test -d "$$(rustc --print target-libdir --target $(WASM))" || rustup target add $(WASM) || { \
		echo "error: this needs Rust with the target $(WASM). Install Rust from rustup.rs," \
			"or rust and rust-std-$(WASM) from conda-forge." >&2; exit 1; }
	cargo build --release --target $(WASM)
	cp "$${CARGO_TARGET_DIR:-target}/$(WASM)/release/$(subst -,_,{{name}}).wasm" {{name}}.wasm

test:
	cargo test
