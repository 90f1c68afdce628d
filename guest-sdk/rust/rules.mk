.PHONY: bare bare-rust

# Word counts with no SDK, to measure each SDK against.
bare: bare-rust

bare-rust:
	$(call wasm_cargo,build,tests/guests)
	mkdir -p $(TARGET)/bare
	cp $(TARGET)/wasm/$(WASM)/release/bare.wasm $(TARGET)/bare/wordcount-rust.wasm
