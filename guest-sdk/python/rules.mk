PYTHON_SDK := guest-sdk/python
MYPY := $(TOOL) mypy --strict --cache-dir $(TARGET)/mypy

.PHONY: lint-python test-python

examples: $(TARGET)/guests/wordcount.py
bare: $(TARGET)/bare/wordcount.py
lint: lint-python
test: test-python

$(TARGET)/guests/wordcount.py: guest-sdk/examples/wordcount.py
$(TARGET)/bare/wordcount.py: tests/bench/bare/wordcount.py
$(TARGET)/guests/wordcount.py $(TARGET)/bare/wordcount.py:
	mkdir -p $(@D)
	cp $< $@

# The SDK suits any Python that a user tests with, and the runtime only the interpreter's own.
lint-python:
	$(TOOL) ruff check --no-cache .
	$(TOOL) ruff format --no-cache --check .
	$(MYPY) --python-version 3.10 $(PYTHON_SDK)/wasmill guest-sdk/examples/wordcount.py guest-sdk/templates/python/job.py \
		host/cli/src/languages/wheels.py
	MYPYPATH=$(PYTHON_SDK) $(MYPY) --python-version 3.14 --ignore-missing-imports $(PYTHON_SDK)/interpreter

test-python:
	PYTHONPATH=$(PYTHON_SDK) PYTHONDONTWRITEBYTECODE=1 $(TOOL) pytest -q -p no:cacheprovider $(PYTHON_SDK)/tests
