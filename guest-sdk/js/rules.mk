.PHONY: lint-js

lint: lint-js

# All of the repository's JavaScript and TypeScript.
lint-js:
	$(TOOL) eslint --max-warnings 0 .
