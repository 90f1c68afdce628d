// Package wasmill writes Wasmill jobs in Go.
//
//	package main
//
//	import "wasmill"
//
//	func job() wasmill.Job {
//		return wasmill.Job{Map: countWords, Combiner: wasmill.Sum}
//	}
//
//	func countWords(line wasmill.Line, out *wasmill.Emitter) error {
//		for word := range line.Words() {
//			out.Emit(word, 1)
//		}
//		return nil
//	}
//
//	func init() { wasmill.Register(job) }
//
//	func main() {}
//
// Build it with
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared
//
// and test it with [wasmill/wasmilltest]. A function that returns an error, or panics, ends the job with its message
// and the line or key in hand.
//
// Strings from the input are ordinary strings, and may be kept. Each keeps its whole batch of about 128 KiB in
// memory, so pass those that you keep from all over the input through [strings.Clone].
//
// Nothing here is safe for use by several goroutines at once. A task has one core.
package wasmill

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"

	"wasmill/internal/abi"
)

// A Job is a map and what follows it. With a map alone, its records are sorted by key and written out.
type Job struct {
	// Map is called for each line. A job has this or MapRows.
	Map func(line Line, out *Emitter) error
	// MapRows is called for each row of a --format whose records have fields.
	MapRows func(row Row, out *Emitter) error

	// Combiner has the host fold each key's values into one, which is quicker than Combine.
	Combiner Combiner
	// Combine shrinks a map's output before the shuffle. It may see any share of a key's values, or none, so it must
	// emit what the map emits.
	Combine func(key Item, values *Values, out *Emitter) error

	// Reduce is called for each key and its values.
	Reduce func(key Item, values *Values, out *Emitter) error
	// Partition chooses a key's part, from 0 to parts-1.
	Partition func(key Item, parts int) (int, error)

	// SetUpMap and SetUpReduce are called once in each task, before its first record.
	SetUpMap, SetUpReduce func() error
	// FinishMap and FinishReduce are called once in each task, after its last record.
	FinishMap, FinishReduce func(out *Emitter) error

	// Order is the default for --order.
	Order Order
	// Reducers is the default for --reducers. With 0, the engine chooses.
	Reducers int
	// MapOnly writes the map's records as they come, in the order of the input.
	MapOnly bool
}

// A Combiner is a fold that the host runs natively. It leaves each key with one value.
type Combiner string

// The native combiners.
const (
	Sum   Combiner = "sum"   // The sum of the values. Overflow is an error.
	Tally Combiner = "count" // The number of values, whatever they are.
	Min   Combiner = "min"   // The smallest number.
	Max   Combiner = "max"   // The largest number.
)

// An Order is the order of a job's output.
type Order string

// The orders.
const (
	KeyOrder   Order = "key"   // Each part is sorted by key.
	NoOrder    Order = "none"  // Keys are grouped, in no useful order.
	TotalOrder Order = "total" // Each part is sorted by key, and the parts are in order.
)

var registered func() Job

// Register makes this module run the job that the function returns. Call it from an init function, because main never
// runs. The function is called afresh in each task, so it is the place to make a task's state.
func Register(job func() Job) { registered = job }

// Call runs one of the ABI's functions for a host. It is exported for [wasmill/wasmilltest] alone.
func Call(newJob func() Job, function string, on abi.Host) error {
	defer connect(on)()
	job, in := newJob(), &input{}
	var err error
	switch out := in.open(); {
	case function == "describe":
		err = job.describe(out)
	case function == "map" && job.MapRows != nil:
		err = stage(job.SetUpMap, job.FinishMap, in, job.MapRows, (*input).eachRow)
	case function == "map":
		err = stage(job.SetUpMap, job.FinishMap, in, job.Map, (*input).eachLine)
	case function == "combine":
		err = stage(nil, nil, in, job.Combine, (*input).eachGroup)
	case function == "reduce":
		err = stage(job.SetUpReduce, job.FinishReduce, in, job.Reduce, (*input).eachGroup)
	default:
		err = stage(nil, nil, in, job.Partition, (*input).eachKey)
	}
	if err == nil {
		in.out.flush()
		flushCounters()
	}
	return err
}

func stage[F any](setUp func() error, finish func(*Emitter) error, in *input, each F, loop func(*input, F) error) error {
	if setUp != nil {
		if err := setUp(); err != nil {
			return returned{err, setUp}
		}
	}
	if err := loop(in, each); err != nil {
		return returned{err, each}
	}
	in.header.Cursor = abi.Done
	if finish != nil {
		if err := finish(&in.out); err != nil {
			return returned{err, finish}
		}
	}
	return nil
}

func (j Job) describe(out *Emitter) error {
	switch {
	case (j.Map == nil) == (j.MapRows == nil):
		return errors.New("a Job needs either Map or MapRows")
	case j.Combine != nil && j.Combiner != "":
		return errors.New("a Job cannot have both Combine and Combiner")
	case j.Reduce == nil && (j.SetUpReduce != nil || j.FinishReduce != nil):
		return errors.New("a Job with SetUpReduce or FinishReduce needs Reduce")
	case j.Reducers < 0 || j.MapOnly && j.Reducers > 0:
		return fmt.Errorf("this Job cannot have %d Reducers", j.Reducers)
	}
	declare := func(is bool, key string, value any) {
		if is {
			out.Emit(key, value)
		}
	}
	declare(true, "function", "map")
	declare(j.Combine != nil, "function", "combine")
	declare(j.Reduce != nil, "function", "reduce")
	declare(j.Partition != nil, "function", "partition")
	declare(j.MapRows != nil, "input", "rows")
	declare(j.Combiner != "", "combiner", j.Combiner)
	declare(j.Order != "", "order", j.Order)
	declare(j.MapOnly || j.Reducers > 0, "reducers", j.Reducers)
	return nil
}

// returned is an error, and the job's function that returned it.
type returned struct {
	error
	function any
}

func (r returned) Unwrap() error { return r.error }

func (r returned) functionName() string {
	// The compiler gives this ending to a method that is bound to its receiver.
	return strings.TrimSuffix(runtime.FuncForPC(reflect.ValueOf(r.function).Pointer()).Name(), "-fm")
}
