.PHONY: conformance-rust

test-guests: conformance-rust

conformance-rust:
	$(call wasm_cargo,build,tests/guests)
	mkdir -p $(TARGET)/test-guests
	cp $(TARGET)/wasm/$(WASM)/release/conformance.wasm $(TARGET)/test-guests/conformance-rust.wasm
