# For C++, rename job.c to job.cpp.
JOB := $(wildcard job.c job.cpp)
LANGUAGE := $(if $(filter %.cpp,$(JOB)),c++,cc)
FLAGS := -O2 -g -Wall -Wextra $(if $(filter %.cpp,$(JOB)),-std=c++20 -fno-exceptions)

# Zig is a C and C++ compiler that carries WASI's libraries. If it is not installed, pip installs it in this folder.
ZIG := $(if $(shell command -v zig),zig,.venv/bin/python-zig)

{{name}}.wasm: $(JOB) $(wildcard *.h) | $(filter .venv/%,$(ZIG))
	$(ZIG) $(LANGUAGE) --target=wasm32-wasi -mexec-model=reactor -msimd128 $(FLAGS) $(JOB) -o $@

# The test runs natively, with this machine's own compiler.
.PHONY: test
test:
	$(LANGUAGE) $(FLAGS) $(JOB) test.c -o {{name}}-test
	./{{name}}-test

.venv/bin/python-zig:
	python3 -m venv .venv
	.venv/bin/pip install ziglang==0.17.1
