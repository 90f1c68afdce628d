.PHONY: build test

build:
	@echo "There is nothing to build: wasmill run job.py --input README.md --output counts"

test:
	python3 -m unittest
