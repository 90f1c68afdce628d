// The conformance suite's jobs in Go. ../README.md says what each does.
package main

import (
	"errors"
	"math"

	. "wasmill"
)

func init() { Register(choose) }

func main() {}

func choose() Job {
	switch name, _ := Param("case", ""); name {
	case "words":
		return Job{Map: words, Combiner: Sum}
	case "combine":
		return Job{Map: words, Combine: countedSum, Reduce: sum}
	case "stream":
		return Job{Map: numbered, Reduce: firstOrAll}
	case "pairs":
		return Job{Map: pairs, Reduce: pairsAsKeys}
	case "secondary":
		return Job{Map: clicks, Reduce: eachValue}
	case "keys":
		return Job{Map: keys}
	case "values":
		return Job{Map: values, Reduce: changedValues}
	case "stages":
		s, t := &sieve{}, &totals{}
		return Job{
			SetUpMap: s.setUp, Map: s.sift, FinishMap: s.finish,
			SetUpReduce: t.setUp, Reduce: t.add, FinishReduce: t.finish,
		}
	case "origin":
		return Job{Map: origin, MapOnly: true}
	case "fields":
		return Job{MapRows: fields, MapOnly: true}
	case "rows":
		return Job{MapRows: wholeRow, MapOnly: true}
	case "partition":
		return Job{Map: number, Reducers: 3, Partition: modulo}
	case "total":
		return Job{Map: number, Reducers: 3, Order: TotalOrder}
	case "fail":
		return Job{Map: failingMap, Reduce: failingReduce}
	default:
		return ownCases[name]
	}
}

func words(line Line, out *Emitter) error {
	for word := range line.Words() {
		out.Emit(word, 1)
	}
	return nil
}

func sum(key Item, values *Values, out *Emitter) error {
	total := 0
	for n := range Each[int](values) {
		total += n
	}
	out.Emit(key, total)
	return nil
}

func countedSum(key Item, values *Values, out *Emitter) error {
	Count("combined", 1)
	return sum(key, values, out)
}

func numbered(line Line, out *Emitter) error {
	var key string
	var n int
	err := line.Scan('\t', &key, &n)
	out.Emit(key, n)
	return err
}

func firstOrAll(key Item, values *Values, out *Emitter) error {
	if key.String() == "first" {
		first, _ := values.Next()
		out.Emit(key, first)
		return nil
	}
	var all struct{ count, sum int }
	for n := range Each[int](values) {
		all.count++
		all.sum += n
	}
	out.Emit(key, all)
	return nil
}

func pairs(line Line, out *Emitter) error {
	var key, value string
	if line.Scan('\t', &key, &value) == nil {
		out.Emit(key, value)
	} else {
		out.Emit(line, nil)
	}
	return nil
}

func pairsAsKeys(key Item, values *Values, out *Emitter) error {
	for value := range values.All() {
		if value.IsNull() {
			out.Emit(key, nil)
		} else {
			out.Emit(Tuple{key, value}, nil)
		}
	}
	return nil
}

func clicks(line Line, out *Emitter) error {
	var user, page string
	var time int64
	err := line.Scan('\t', &user, &time, &page)
	out.Emit(user, SortedBy(Reverse(time), page))
	out.Emit("times", Sorted(time))
	return err
}

func eachValue(key Item, values *Values, out *Emitter) error {
	for value := range values.All() {
		out.Emit(key, value)
	}
	return nil
}

func keys(_ Line, out *Emitter) error {
	for n, key := range []any{
		"b", Reverse(1), uint64(math.MaxUint64), 10, 9, math.MinInt64, 0.5, -1.5, true, false,
		Tuple{"a", 10}, Tuple{"a", 9}, Tuple{"a", Tuple{1, nil}}, Object{"n", 1, "s", "x"},
		Reverse(2), nil, -1, Tuple{Reverse("a"), 1},
	} {
		out.Emit(key, n)
	}
	return nil
}

func values(_ Line, out *Emitter) error {
	out.Emit(Tuple{"k", -3}, Tuple{-math.MaxInt64, uint64(math.MaxUint64), 0.25, true, nil, "é", Tuple{1, 2}, Object{"n", 7}})
	return nil
}

func changedValues(key Item, values *Values, out *Emitter) error {
	type value struct {
		low     int64
		high    uint64
		float   float64
		flag    bool
		nothing *int
		text    string
		pair    [2]int
		object  struct{ N int }
	}
	var name string
	var n int
	err := key.Scan(&name, &n)
	for v := range Each[value](values) {
		object := Object{"m", v.object.N + 1}
		changed := Tuple{v.low - 1, v.high - 1, v.float * 3, !v.flag, v.nothing == nil, v.text, v.pair[0] + v.pair[1], object}
		out.Emit(Tuple{n - 1, name}, changed)
	}
	return err
}

type sieve struct {
	prefix, unwanted string
	lines            int
}

func (s *sieve) setUp() error {
	Logf("map is set up")
	s.prefix, _ = Param("prefix", "")
	unwanted, err := SideFile("unwanted.txt")
	s.unwanted = string(unwanted)
	return err
}

func (s *sieve) sift(line Line, out *Emitter) error {
	s.lines++
	if line.Text == s.unwanted {
		Count("unwanted", 2)
		out.EmitTo("rejects", line, nil)
	} else {
		out.Emit(s.prefix+line.Text, 1)
	}
	return nil
}

func (s *sieve) finish(out *Emitter) error {
	out.Emit("~lines", s.lines)
	return nil
}

type totals struct {
	unset  string
	groups int
}

func (t *totals) setUp() (err error) {
	t.unset, err = Param("unset", "none")
	return err
}

func (t *totals) add(key Item, values *Values, out *Emitter) error {
	t.groups++
	return sum(key, values, out)
}

func (t *totals) finish(out *Emitter) error {
	out.EmitTo("totals", "groups", Tuple{t.groups, t.unset})
	Count("unwanted", -1)
	Logf("reduce is finished")
	return nil
}

func origin(line Line, out *Emitter) error {
	var day any
	if value, found := line.Partition("day"); found {
		day = value
	}
	out.Emit(line, Tuple{line.Input(), line.Path(), day, line.IsFirst()})
	return nil
}

func fields(row Row, out *Emitter) error {
	var person struct {
		Name string
		City *string
	}
	age, err := Get[*int](row, "age")
	if age != nil {
		*age++
	}
	err = errors.Join(err, row.Decode(&person))
	out.Emit(person.Name, Tuple{age, person.City})
	return err
}

func wholeRow(row Row, out *Emitter) error {
	out.Emit(row, nil)
	return nil
}

func number(line Line, out *Emitter) error {
	var n int
	err := line.Scan('\t', &n)
	out.Emit(n, nil)
	return err
}

func modulo(key Item, parts int) (int, error) {
	n, err := As[int](key)
	return n % parts, err
}

func failingMap(line Line, out *Emitter) error {
	if line.Text == "map" {
		return errors.New("no maps today")
	}
	out.Emit(line, nil)
	return nil
}

func failingReduce(key Item, _ *Values, out *Emitter) error {
	if key.String() == "reduce" {
		return errors.New("no reduces today")
	}
	out.Emit(key, nil)
	return nil
}
