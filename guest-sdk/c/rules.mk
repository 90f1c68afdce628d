C_SDK := guest-sdk/c
C_WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror
C_REACTOR := $(TOOL) zig cc --target=wasm32-wasi -mexec-model=reactor -msimd128 -O2 -s -std=c11 $(C_WARNINGS) -I$(C_SDK)
C_NATIVE := -g -fsanitize=address,undefined -fno-sanitize-recover=all $(C_WARNINGS) -I$(C_SDK)

.PHONY: lint-c test-c bare

examples: $(TARGET)/guests/wordcount-c.wasm
test-guests: $(TARGET)/test-guests/conformance-c.wasm
bare: $(TARGET)/bare/wordcount-c.wasm
lint: lint-c
test: test-c

$(TARGET)/guests/wordcount-c.wasm: guest-sdk/examples/wordcount.c
$(TARGET)/test-guests/conformance-c.wasm: tests/conformance/job.c
$(TARGET)/bare/wordcount-c.wasm: tests/bench/bare/wordcount.c tests/bench/bare/abi.h
$(TARGET)/guests/wordcount-c.wasm $(TARGET)/test-guests/conformance-c.wasm $(TARGET)/bare/wordcount-c.wasm: $(C_SDK)/wasmill.h
	mkdir -p $(@D)
	$(C_REACTOR) $(filter %.c,$^) -o $@

# All else that is C or C++ is built with warnings as errors.
lint-c: $(TARGET)/bare/wordcount-c.wasm
	$(CC) -std=c11 $(C_WARNINGS) -I$(C_SDK) -fsyntax-only guest-sdk/templates/c/*.c
	$(TOOL) zig c++ --target=wasm32-wasi -msimd128 -fno-exceptions -std=c++20 $(C_WARNINGS) -I$(C_SDK) \
		-c -x c++ guest-sdk/templates/c/job.c -o $(TARGET)/bare/layer.o
	$(TOOL) zig cc --target=wasm32-wasi -msimd128 -Wall -Wextra -Werror -I$(C_SDK) \
		-c guest-sdk/python/interpreter/native.c -o $(TARGET)/bare/native.o

test-c:
	mkdir -p $(TARGET)/c
	$(CC) -std=c11 $(C_NATIVE) $(C_SDK)/tests/sdk.c -o $(TARGET)/c/sdk
	$(CXX) -std=c++20 $(C_WARNINGS) -I$(C_SDK) $(C_SDK)/tests/layer.cpp -o $(TARGET)/c/layer
	$(TARGET)/c/sdk guest-sdk/abi/vectors.tsv
	$(TARGET)/c/layer
