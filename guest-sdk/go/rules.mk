GO := $(TOOL) go
GO_MODULES := guest-sdk/go guest-sdk/examples/wordcount-go tests/conformance/go tests/bench/bare/go
GO_WASM := GOOS=wasip1 GOARCH=wasm

# Builds the Go module in the folder $(1) as $(2). The same source gives the same bytes, so the native code is reused.
go_guest = $(GO_WASM) $(GO) build -C $(1) -buildmode=c-shared -trimpath -buildvcs=false -o $(2)

.PHONY: examples-go conformance-go bare-go test-go lint-go

examples: examples-go
test-guests: conformance-go
bare: bare-go
test: test-go
lint: lint-go

examples-go:
	$(call go_guest,guest-sdk/examples/wordcount-go,$(TARGET)/guests/wordcount-go.wasm)

conformance-go:
	$(call go_guest,tests/conformance/go,$(TARGET)/test-guests/conformance-go.wasm)

bare-go:
	$(call go_guest,tests/bench/bare/go,$(TARGET)/bare/wordcount-go.wasm)

test-go:
	$(GO) test -C guest-sdk/go -trimpath ./...
	$(GO) test -C guest-sdk/examples/wordcount-go -trimpath

lint-go:
	$(TOOL) gofmt -d $(GO_MODULES)
	for module in $(GO_MODULES); do $(GO_WASM) $(GO) vet -C $$module -trimpath ./... || exit; done
