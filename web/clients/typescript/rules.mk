# The package is built from a copy under $(TARGET), so that nothing generated lands in the checkout.

NODE_CLIENT := $(TARGET)/client-builds/typescript

.PHONY: clients typescript-client test-typescript-client
# Packing it runs tsc, and the rule for all JavaScript runs eslint.
clients test-guests lint: typescript-client
test: test-typescript-client

test-typescript-client: typescript-client
	$(TOOL) languages node --test $(NODE_CLIENT)/web/clients/typescript/test/*.js

typescript-client:
	cmp -s web/clients/typescript/package.json $(NODE_CLIENT)/node_modules/.installed || { \
		mkdir -p $(NODE_CLIENT) && cp web/clients/typescript/package.json $(NODE_CLIENT)/ && \
		$(TOOL) languages npm install --prefix $(NODE_CLIENT) --ignore-scripts --no-audit --no-fund --loglevel error && \
		cp web/clients/typescript/package.json $(NODE_CLIENT)/node_modules/.installed; }
	web/clients/pack $(NODE_CLIENT) typescript $(TARGET)/clients 'wasmill-client-*.tgz' \
		$(TOOL) languages npm pack --loglevel error --pack-destination $(TARGET)/clients
