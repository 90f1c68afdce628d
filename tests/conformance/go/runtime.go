package main

import (
	"math/rand/v2"
	"strconv"
	"time"

	"wasmill"
)

// ownCases try Go's runtime in the sandbox, for tests/e2e/go.rs.
var ownCases = map[string]wasmill.Job{
	"panic":  {Map: thirdByte},
	"chance": {Map: chance, MapOnly: true},
	"zone":   {Map: inParis, MapOnly: true},
	"print":  {MapRows: printCells, MapOnly: true},
}

func thirdByte(line wasmill.Line, out *wasmill.Emitter) error {
	for word := range line.Words() {
		out.Emit(word[2], nil)
	}
	return nil
}

// chance shows all that differs from run to run outside the sandbox, and makes garbage to be collected.
func chance(line wasmill.Line, out *wasmill.Emitter) error {
	sizes, arrivals := map[string]int{}, make(chan string)
	for word := range line.Words() {
		sizes[word] = len(strconv.AppendQuote(make([]byte, rand.N(1<<20)), word))
	}
	for word := range sizes {
		go func() {
			time.Sleep(rand.N(time.Hour))
			arrivals <- word
		}()
	}
	for word, size := range sizes {
		out.Emit(word, wasmill.Tuple{size, <-arrivals, time.Now()})
	}
	return nil
}

func inParis(line wasmill.Line, out *wasmill.Emitter) error {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		return err
	}
	moment, err := time.ParseInLocation(time.DateTime, line.Text, paris)
	out.Emit(moment, nil)
	return err
}

// printCells has the host and the SDK print the same items.
func printCells(row wasmill.Row, out *wasmill.Emitter) error {
	for _, cell := range row.Cells() {
		out.Emit("", cell)
		out.Emit("", cell.String())
	}
	return nil
}
