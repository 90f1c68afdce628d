JS_SDK := guest-sdk/js
JS_BUILD := $(JS_SDK)/interpreter/build.py

.PHONY: lint-js test-js bare

examples: $(TARGET)/guests/wordcount.js
lint: lint-js
test: test-js
bare: $(TARGET)/bare/wordcount-js.wasm

# eslint sees all of the repository. The glue's C is built with warnings as errors whenever the interpreter is.
lint-js:
	$(TOOL) eslint --max-warnings 0 .
	$(TOOL) tsc --project $(JS_SDK)
	$(TOOL) mypy --strict --cache-dir $(TARGET)/mypy $(JS_BUILD)

test-js:
	$(TOOL) languages node --test $(JS_SDK)/package/test/*.js

$(TARGET)/bare/wordcount-js.wasm: $(addprefix tests/bench/bare/,quickjs.c wordcount.js abi.h) $(JS_BUILD)
	python3 -m venv $(TARGET)/bare/venv
	$(TARGET)/bare/venv/bin/pip install --quiet --requirement $(JS_SDK)/interpreter/requirements.txt
	$(TARGET)/bare/venv/bin/python $(JS_BUILD) $@ $<

$(TARGET)/guests/wordcount.js: guest-sdk/examples/wordcount.js
	mkdir -p $(@D)
	cp $< $@
