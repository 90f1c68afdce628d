# The wheel is built from a copy under $(TARGET), so that nothing generated lands in the checkout.

PYTHON_CLIENT := $(TARGET)/client-builds/python
PYTHON_CLIENT_NEEDS := $(shell sed -En 's/", "/" "/g; s/^(requires|dependencies) = \[(.*)\]/\2/p' web/clients/python/pyproject.toml)

.PHONY: clients python-client lint-python-client
clients test-guests: python-client
lint: lint-python-client

# Tools and the wheel are made again only when the content of their sources differs, since a fresh clone is all new.
python-client:
	cmp -s web/clients/python/pyproject.toml $(PYTHON_CLIENT)/venv/pyproject.toml || { \
		python3 -m venv --clear $(PYTHON_CLIENT)/venv && \
		$(PYTHON_CLIENT)/venv/bin/pip install --quiet --disable-pip-version-check $(PYTHON_CLIENT_NEEDS) && \
		cp web/clients/python/pyproject.toml $(PYTHON_CLIENT)/venv/; }
	web/clients/pack $(PYTHON_CLIENT) python $(TARGET)/clients 'wasmill_client-*.whl' \
		$(PYTHON_CLIENT)/venv/bin/hatchling build --target wheel --directory $(TARGET)/clients

# The rule for all Python runs ruff.
lint-python-client: python-client
	cd $(PYTHON_CLIENT)/web/clients/python && $(TOOL) mypy --strict --python-version 3.10 \
		--python-executable $(PYTHON_CLIENT)/venv/bin/python --cache-dir $(PYTHON_CLIENT)/mypy src generate.py
	$(TOOL) shellcheck web/clients/pack
