# The SDK is built into the interpreter, so it stays out of the bundle. The source map lets a failure name your lines.
BUNDLE := node_modules/.bin/esbuild --bundle --format=esm --external:wasmill --sourcemap=inline --sources-content=false \
	--log-level=warning

{{name}}.js: $(shell find src -type f) node_modules/.package-lock.json
	$(BUNDLE) src/job.ts --target=es2023 --outfile=$@

.PHONY: test
test: node_modules/.package-lock.json
	node_modules/.bin/tsc
	rm -rf build
	$(BUNDLE) src/*.test.ts --platform=node --packages=external --outdir=build
	node --enable-source-maps --test build/*.js

node_modules/.package-lock.json: package.json
	npm install --prefer-offline --no-audit --no-fund
	touch $@
