package wasmill_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	. "wasmill"
	"wasmill/wasmilltest"
)

func check(t *testing.T, job Job, want string, options ...wasmilltest.Option) wasmilltest.Outcome {
	t.Helper()
	outcome, err := wasmilltest.Run(func() Job { return job }, options...)
	got := outcome.Output
	if err != nil {
		got = "error: " + err.Error()
	}
	if got != want {
		t.Errorf("got %.300q, want %.300q", got, want)
	}
	return outcome
}

func pairs(line Line, out *Emitter) error {
	key, value, _ := strings.Cut(line.Text, " ")
	out.Emit(key, value)
	return nil
}

func TestStringsFromTheInputMayBeKept(t *testing.T) {
	var kept []string
	var input strings.Builder
	for n := range 50_000 {
		fmt.Fprintf(&input, "line %d\n", n)
	}
	job := Job{
		Map: func(line Line, _ *Emitter) error {
			kept = append(kept, line.Text)
			return nil
		},
		FinishMap: func(out *Emitter) error {
			for _, line := range kept {
				out.Emit(line, nil)
			}
			return nil
		},
		MapOnly: true,
	}
	check(t, job, input.String(), wasmilltest.Input(input.String()))
}

func TestRecordsOfAnySizeKeepTheirOrderAndTheirOutput(t *testing.T) {
	var main, side strings.Builder
	job := Job{MapOnly: true, Map: func(line Line, out *Emitter) error {
		for n := range 3000 {
			out.Emit(line.Text, n)
			fmt.Fprintf(&main, "%s\t%d\n", line, n)
		}
		for n := range 400 {
			long := strings.Repeat("x", n+n*n%40_000)
			if n%3 == 0 {
				out.EmitTo("side", long, line)
				fmt.Fprintf(&side, "%s\t%s\n", long, line)
			} else {
				out.Emit(line.Text, SortedBy(long[:n], long))
				fmt.Fprintf(&main, "%s\t%s\t%s\n", line, long[:n], long)
			}
			out.Emit(line.Text, 1)
			fmt.Fprintf(&main, "%s\t1\n", line)
		}
		return nil
	}}
	outcome, err := wasmilltest.Run(func() Job { return job }, wasmilltest.Input("a\nb"))
	if err != nil || outcome.Output != main.String() || outcome.Named["side"] != side.String() {
		t.Errorf("the outputs differ: %v", err)
	}
}

func TestGroupsRunOnFromBatchToBatchAndMayBeLeftUnread(t *testing.T) {
	job := Job{Map: pairs, Reduce: func(key Item, values *Values, out *Emitter) error {
		if key.String() == "b" {
			out.Emit(key, nil)
		} else {
			out.Emit(key, Tuple{values.Count(), values.Count()})
		}
		return nil
	}}
	input := strings.Repeat("a\n", 1024) + strings.Repeat("b\nc\n", 2500)
	check(t, job, "a\t1024\t0\nb\nc\t2500\t0\n", wasmilltest.Input(input))
}

func TestAValueComesWithItsSecondaryKey(t *testing.T) {
	job := Job{
		Map: func(line Line, out *Emitter) error {
			out.Emit(nil, SortedBy(Reverse(len(line.Text)), line))
			return nil
		},
		Reduce: func(_ Item, values *Values, out *Emitter) error {
			for text := range Each[string](values) {
				out.Emit(values.SecondaryKey(), text)
			}
			return nil
		},
	}
	check(t, job, "3\tccc\n1\tb\n1\ta\n", wasmilltest.Input("b\r\nccc\ra"))
}

func TestNativeCombinersFoldAsTheHostsDo(t *testing.T) {
	input := wasmilltest.Input("a 9223372036854775807\na 1\nb 2\nb -0.5\nc NaN\nc 3")
	check(t, Job{Map: pairs, Combiner: Sum}, "a\t9223372036854775808\nb\t1.5\nc\tNaN\n", input)
	check(t, Job{Map: pairs, Combiner: Min}, "a\t1\nb\t-0.5\nc\t3\n", input)
	check(t, Job{Map: pairs, Combiner: Max}, "a\t9223372036854775807\nb\t2\nc\tNaN\n", input)
	check(t, Job{Map: pairs, Combiner: Tally}, "a\t2\nb\t2\nc\t2\n", input)
	check(t, Job{Map: pairs, Combiner: Sum}, "error: the sum overflows 64 bits", input, input)
	check(t, Job{Map: pairs, Combiner: Sum}, `error: "x" is not a number`, wasmilltest.Input("a x"))
}

func TestPartsComeInOrder(t *testing.T) {
	job := Job{Map: pairs, Reducers: 2, Partition: func(key Item, _ int) (int, error) { return len(key.String()) - 1, nil }}
	check(t, job, "b\t1\naa\t2\n", wasmilltest.Input("aa 2\nb 1"))
	check(t, job, "error: it chose part 2, and the parts are 0 to 1", wasmilltest.Input("aaa 2"))
}

func TestATaskHasItsSurroundings(t *testing.T) {
	job := Job{MapOnly: true, Map: func(line Line, out *Emitter) error {
		limit, badParam := Param("limit", 5)
		names, noFile := SideFile("lists/names")
		out.Emit(line.Path(), Tuple{line.Input(), line.IsFirst(), limit, names, Now().Year()})
		Logf("saw %s", line)
		for n := range 300 {
			Count(fmt.Sprint(n), 1)
		}
		return errors.Join(badParam, noFile)
	}}
	file, input := wasmilltest.SideFile("lists/names", "ada"), wasmilltest.InputNamed("d/f", "a\nb")
	outcome := check(t, job, "d/f\t1\ttrue\t7\tada\t2030\nd/f\t1\tfalse\t7\tada\t2030\n", wasmilltest.Input(""), input, file,
		wasmilltest.Param("limit", 7), wasmilltest.Time(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)))
	if outcome.Log != "saw a\nsaw b\n" || len(outcome.Counters) != 300 || outcome.Counters["299"] != 2 {
		t.Errorf("got %+v", outcome)
	}
	check(t, job, `error: --param limit: "x" is not a valid int`, input, file, wasmilltest.Param("limit", "x"))
	check(t, job, `error: cannot read the side file "lists/names"; add it with --file: open lists/names: file does not exist`, input)
}

func TestRowsAreReadByName(t *testing.T) {
	job := Job{MapOnly: true, MapRows: func(row Row, out *Emitter) error {
		size, err := Get[int](row, "size")
		out.Emit(row, size)
		return err
	}}
	type sized struct {
		Size string `wasmill:"size"`
	}
	check(t, job, "{\"size\":\"4\"}\t4\n{\"a\":null,\"size\":5}\t5\n", wasmilltest.Rows(sized{"4"}, Object{"a", nil, "size", 5}))
	check(t, job, `error: there is no field "size"; the row has "a", "b"`, wasmilltest.Rows(map[string]int{"a": 1, "b": 2}))
	check(t, job, `error: the field "size": expected int, and found the float +Inf`, wasmilltest.Rows(Object{"size", math.Inf(1)}))
	check(t, job, "error: give a job with MapRows Rows, and one with Map Input", wasmilltest.Input("a"))
}

func TestOnlyRowsOfJSONLinesMayLackAField(t *testing.T) {
	t.Run("pointer", lacksB[struct{ B *int }])
	t.Run("slice", lacksB[struct{ B []int }])
	t.Run("any", lacksB[struct{ B any }])
	t.Run("item", lacksB[struct{ B Item }])
	t.Run("pointer to the struct", lacksB[*struct{ B *int }])
}

func lacksB[T any](t *testing.T) {
	job := Job{MapOnly: true, MapRows: func(row Row, out *Emitter) error {
		var into T
		err := row.Decode(&into)
		out.Emit(row.Path(), into)
		return err
	}}
	const lacks = `error: there is no field "B"; the row has "a"`
	check(t, job, lacks, wasmilltest.Rows(Object{"a", 1}))
	check(t, job, lacks, wasmilltest.RowsNamed("f.csv", Object{"a", 1}))
	check(t, job, "f.csv\t\n", wasmilltest.RowsNamed("f.csv", Object{"b", nil}))
	check(t, job, "f.jsonl\t\n", wasmilltest.RowsNamed("f.jsonl", Object{"a", 1}))
}

func TestLinesEndAsInARealRun(t *testing.T) {
	job := Job{MapOnly: true, Map: func(line Line, out *Emitter) error {
		out.Emit(line, nil)
		return nil
	}}
	check(t, job, "x\ny\n\n\n\ufeffz\n", wasmilltest.Input("\ufeffx\ry\r\n\r\r\n\ufeffz\r"))
}

func TestTheLastValueOutlastsItsBatch(t *testing.T) {
	var input, want strings.Builder
	for n := range 10_000 {
		fmt.Fprintf(&input, "%05d\n", n)
		fmt.Fprintf(&want, "%05d\t%05[1]d\t%05[1]d\n", n)
	}
	job := Job{
		Map: func(line Line, out *Emitter) error {
			out.Emit(line, SortedBy(line.Text, line))
			return nil
		},
		Reduce: func(key Item, values *Values, out *Emitter) error {
			var last Item
			for last = range values.All() {
			}
			out.Emit(key, Tuple{last, values.SecondaryKey()})
			return nil
		},
	}
	check(t, job, want.String(), wasmilltest.Input(input.String()))
}

func TestMistakesAreErrors(t *testing.T) {
	input := wasmilltest.Input("a b")
	readInts := func(_ Item, values *Values, _ *Emitter) error {
		for range Each[int](values) {
		}
		return nil
	}
	check(t, Job{}, "error: a Job needs either Map or MapRows", input)
	check(t, Job{Map: pairs, Combine: readInts, Combiner: Sum}, "error: a Job cannot have both Combine and Combiner", input)
	check(t, Job{Map: pairs, Reduce: readInts}, `error: cannot read a value: "b" is not a valid int`, input)
	check(t, Job{Map: func(line Line, out *Emitter) error {
		out.EmitTo("_hidden", line, nil)
		return nil
	}}, `error: an output cannot be named "_hidden"`, input)

	own := errors.New("the job's own")
	_, err := wasmilltest.Run(func() Job { return Job{Map: pairs, SetUpMap: func() error { return own }} }, input)
	if !errors.Is(err, own) {
		t.Errorf("got %v", err)
	}
}

func TestARecordAllocatesNothing(t *testing.T) {
	type click struct {
		User string
		Time int64
		Cost float64
	}
	// The test's host allocates for each batch, which the mean rounds away.
	measure := func(name string, work func()) {
		if allocations := testing.AllocsPerRun(100, work); allocations > 0 {
			t.Errorf("%s allocates %v times", name, allocations)
		}
	}
	lines := Job{
		Map: func(line Line, out *Emitter) (err error) {
			measure("a line", func() {
				var c click
				err = line.Scan(' ', &c.User, &c.Time, &c.Cost)
				for word := range line.Words() {
					out.EmitTo("", word, Tuple{c.User, c.Time, Object{"cost", c.Cost}})
					break
				}
				out.Emit(&c, SortedBy(Reverse(c.Time), c))
				Count(c.User, 1)
			})
			return err
		},
		Reduce: func(key Item, values *Values, _ *Emitter) (err error) {
			if key.String() == "ada" {
				return nil
			}
			measure("a group", func() {
				var c click
				err = key.Scan(&c.User, &c.Time, &c.Cost)
				for c = range Each[click](values) {
					break
				}
			})
			return err
		},
	}
	check(t, lines, "", wasmilltest.Input("ada 1700000000 0.5"))
	rows := Job{MapRows: func(row Row, _ *Emitter) (err error) {
		measure("a row", func() {
			var c click
			if err = row.Decode(&c); err == nil {
				c.Cost, err = Get[float64](row, "cost")
			}
		})
		return err
	}}
	check(t, rows, "", wasmilltest.Rows(Object{"user", "ada", "time", 1700000000, "cost", "0.5"}))
}
