// Package wasmilltest runs a job in this process, for go test: no WebAssembly, no grid and no limits.
//
//	outcome, err := wasmilltest.Run(job, wasmilltest.Input("to be or not to be"))
package wasmilltest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing/fstest"
	"time"

	"wasmill"
	"wasmill/internal/abi"
	"wasmill/internal/tagged"
)

// An Outcome is what a job made.
type Outcome struct {
	// Output is the text of all the parts, one after another. Without a Partition there is one.
	Output string
	// Named is the text of each named output.
	Named map[string]string
	// Counters is the total of each counter.
	Counters map[string]int64
	// Log is all that was given to [wasmill.Logf].
	Log string
}

// An Option gives a job its input, or what a flag would.
type Option func(*test)

type test struct {
	host
	job    func() wasmill.Job
	inputs []file
}

// A job's parameters, side files and counters belong to the whole process.
var running sync.Mutex

// Input adds an input of one text file, as another --input does.
func Input(content string) Option { return InputNamed("input.txt", content) }

// InputNamed adds an input of one text file with this path.
func InputNamed(path, content string) Option {
	return func(t *test) {
		input := file{input: len(t.inputs), path: path}
		unmarked := strings.TrimPrefix(content, "\ufeff")
		for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(unmarked)) {
			input.records = append(input.records, record{key: text(strings.TrimSuffix(line, "\n"))})
		}
		t.inputs = append(t.inputs, input)
	}
}

// Rows adds an input of rows, as --format makes them of a file. Each is a [wasmill.Object], a struct or a map. As in
// a table, to ask for a field that one lacks is an error.
func Rows(rows ...any) Option { return RowsNamed("input", rows...) }

// RowsNamed adds an input of rows with this path. If that ends in .jsonl, a field that a row lacks is a null.
func RowsNamed(path string, rows ...any) Option {
	return func(t *test) {
		encoded, _ := t.call(func() wasmill.Job {
			return wasmill.Job{FinishMap: func(out *wasmill.Emitter) error {
				for _, row := range rows {
					out.Emit(nil, wasmill.Named(row))
				}
				return nil
			}}
		}, "map")
		t.inputs = append(t.inputs, file{input: len(t.inputs), path: path, records: encoded, hasRows: true})
	}
}

// Param is --param name=value.
func Param(name string, value any) Option {
	return func(t *test) { t.variables[name] = fmt.Sprint(value) }
}

// SideFile is --file.
func SideFile(path, content string) Option {
	return func(t *test) { t.files[path] = &fstest.MapFile{Data: []byte(content)} }
}

// Time is --time, for [wasmill.Now]. The default is the start of 1970.
func Time(now time.Time) Option {
	return func(t *test) { t.now = now }
}

// Run runs a job, with one map task. It returns the error that would end the job, but a panic is the test's.
func Run(job func() wasmill.Job, options ...Option) (outcome Outcome, err error) {
	running.Lock()
	defer running.Unlock()
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case abi.Failure:
			err = cause
		default:
			panic(cause)
		}
	}()
	t := &test{job: job, host: host{variables: map[string]string{}, files: fstest.MapFS{}, now: time.Unix(0, 0)}}
	t.outcome.Named, t.outcome.Counters = map[string]string{}, map[string]int64{}
	for _, option := range options {
		option(t)
	}
	err = t.run()
	return t.outcome, err
}

func (t *test) run() error {
	var job wasmill.Job
	if _, err := t.call(func() wasmill.Job { job = t.job(); return job }, "describe"); err != nil {
		return err
	}
	if slices.ContainsFunc(t.inputs, func(input file) bool { return input.hasRows != (job.MapRows != nil) }) {
		return errors.New("give a job with MapRows Rows, and one with Map Input")
	}
	if job.MapOnly {
		t.variables[abi.PartsVariable] = "0"
	}
	records, err := t.call(t.job, "map", t.inputs...)
	if err != nil || job.MapOnly {
		t.outcome.Output = lines(records)
		return err
	}
	switch {
	case job.Combiner != "":
		records, err = t.call(func() wasmill.Job { return wasmill.Job{Combine: fold(job.Combiner)} }, "combine", group(records))
	case job.Combine != nil:
		records, err = t.call(t.job, "combine", group(records))
	}
	parts := [][]record{records}
	if err == nil && job.Partition != nil {
		parts, err = t.partition(records, max(job.Reducers, 1))
	}
	for i := 0; err == nil && i < len(parts); i++ {
		groups := group(parts[i])
		if records = groups.records; job.Reduce != nil {
			records, err = t.call(t.job, "reduce", groups)
		}
		t.outcome.Output += lines(records)
	}
	return err
}

func (t *test) partition(records []record, count int) ([][]record, error) {
	t.variables[abi.PartsVariable] = strconv.Itoa(count)
	chosen, err := t.call(t.job, "partition", file{records: records})
	parts := make([][]record, count)
	for i, choice := range chosen {
		part := tagged.Open(choice.key).Bits
		parts[part] = append(parts[part], records[i])
	}
	return parts, err
}

func group(records []record) file {
	secondary := func(r record) string {
		if r.value.Kind != abi.Sorted {
			return ""
		}
		key, _ := tagged.SplitSorted(r.value.Data)
		return key.Data
	}
	slices.SortStableFunc(records, func(a, b record) int {
		return cmp.Or(
			cmp.Compare(a.key.Data, b.key.Data), cmp.Compare(a.key.Kind, b.key.Kind), cmp.Compare(secondary(a), secondary(b)))
	})
	for i := range records {
		records[i].continues = i > 0 && records[i].key == records[i-1].key
	}
	return file{records: records}
}

func lines(records []record) string {
	var b []byte
	for _, record := range records {
		if b = tagged.AppendText(b, record.key); record.value.Kind != abi.Absent {
			b = tagged.AppendText(append(b, '\t'), record.value)
		}
		b = append(b, '\n')
	}
	return string(b)
}
