package main

import (
	"testing"

	"wasmill/wasmilltest"
)

func TestCountsWords(t *testing.T) {
	outcome, err := wasmilltest.Run(job, wasmilltest.Input("to be or\nnot\tto  be"))
	if err != nil {
		t.Fatal(err)
	}
	if want := "be\t2\nnot\t1\nor\t1\nto\t2\n"; outcome.Output != want {
		t.Errorf("got %q, want %q", outcome.Output, want)
	}
}
