.PHONY: build test

build:
	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -trimpath -buildvcs=false -o {{name}}.wasm

test:
	go test -trimpath ./...
