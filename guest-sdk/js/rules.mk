JS_SDK := guest-sdk/js
JS_BUILD := $(JS_SDK)/interpreter/build.py
QUICKJS := $(TARGET)/quickjs

.PHONY: lint-js test-js bare

examples: $(TARGET)/guests/wordcount.js
lint: lint-js
test: test-js
bare: $(TARGET)/bare/wordcount-js.wasm

# eslint sees all of the repository.
lint-js: $(QUICKJS)/quickjs.h
	for glue in $(JS_SDK)/interpreter/*.c; do \
		$(TOOL) zig cc --target=wasm32-wasi -msimd128 -D_GNU_SOURCE -std=gnu23 -Wall -Wextra -Wshadow -Werror \
			-isystem $(QUICKJS) -Iguest-sdk/c -c $$glue -o $(QUICKJS)/glue.o || exit; \
	done
	$(TOOL) eslint --max-warnings 0 .
	$(TOOL) tsc --project $(JS_SDK)
	$(TOOL) mypy --strict --cache-dir $(TARGET)/mypy $(JS_BUILD)

$(QUICKJS)/quickjs.h: $(JS_BUILD)
	mkdir -p $(@D)
	PYTHONPATH=$(<D) python3 -B -c 'import build; build.fetch_engine(build.Path("$(@D)"))'

test-js:
	$(TOOL) languages node --test $(JS_SDK)/package/test/*.js

$(TARGET)/bare/wordcount-js.wasm: $(addprefix tests/bench/bare/,quickjs.c wordcount.js abi.h) $(JS_BUILD)
	python3 -m venv $(TARGET)/bare/venv
	$(TARGET)/bare/venv/bin/pip install --quiet --requirement $(JS_SDK)/interpreter/requirements.txt
	$(TARGET)/bare/venv/bin/python $(JS_BUILD) $@ $<

$(TARGET)/guests/wordcount.js: guest-sdk/examples/wordcount.js
	mkdir -p $(@D)
	cp $< $@
