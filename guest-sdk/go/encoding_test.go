package wasmill

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"wasmill/internal/abi"
)

func asKey(v any) Item {
	b, kind := appendField(nil, v, true)
	return Item{abi.Field{Data: string(b), Kind: kind}}
}

func asValue(v any) Item {
	b, kind := appendField(nil, v, false)
	return Item{abi.Field{Data: string(b), Kind: kind}}
}

// fromVector turns the JSON of vectors.tsv into what a job would emit.
func fromVector(v any) any {
	switch v := v.(type) {
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n
		}
		n, _ := strconv.ParseUint(string(v), 10, 64)
		return n
	case []any:
		tuple := Tuple{}
		for _, item := range v {
			tuple = append(tuple, fromVector(item))
		}
		return tuple
	case map[string]any:
		if text, is := v["f"].(string); is {
			f, _ := strconv.ParseFloat(strings.TrimPrefix(text, "-"), 64)
			if text[0] == '-' {
				f = math.Copysign(f, -1)
			}
			return f
		}
		if item, is := v["r"]; is {
			return Reverse(fromVector(item))
		}
		return Object{"o", fromVector(v["o"])}
	}
	return v
}

func TestKeysAgreeWithTheVectors(t *testing.T) {
	vectors, err := os.ReadFile("../abi/vectors.tsv")
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for line := range strings.Lines(string(vectors)) {
		if line[0] == '#' {
			continue
		}
		columns := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		var parsed any
		decoder := json.NewDecoder(strings.NewReader(columns[0]))
		decoder.UseNumber()
		if err := decoder.Decode(&parsed); err != nil {
			t.Fatal(err)
		}
		b := encoder{ordered: true}.append(nil, fromVector(parsed))
		item := Item{abi.Field{Data: string(b), Kind: abi.Tagged}}
		text := strings.NewReplacer(`\t`, "\t", `\0`, "\x00").Replace(columns[2])
		if hex.EncodeToString(b) != columns[1] || item.String() != text {
			t.Errorf("%s: got %x and %q, want %s and %q", columns[0], b, item, columns[1], text)
		}
		read, err := As[any](item)
		if strings.HasPrefix(columns[0], `{"r"`) {
			read = Reverse(read)
		}
		if again := (encoder{ordered: true}).append(nil, read); err != nil || string(again) != string(b) {
			t.Errorf("%s is read back as %#v, %v", columns[0], read, err)
		}
		checked++
	}
	if checked < 30 {
		t.Errorf("only %d vectors", checked)
	}
}

type visit struct {
	page  string
	Rank  int16
	score float64
	at    time.Time
}

func randomVisit(r *rand.Rand) visit {
	page := make([]byte, r.IntN(3))
	for i := range page {
		page[i] = []byte{0, 1, 'a', 0xff}[r.IntN(4)]
	}
	at := time.Unix(r.Int64N(3), r.Int64N(3)*1e8).UTC()
	return visit{string(page), int16(r.Uint32()) >> r.IntN(20), float64(r.IntN(5)-2) / 2, at}
}

func TestStructsSortFieldByFieldAndAreReadBack(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		a, b := randomVisit(r), randomVisit(r)
		want := cmp.Or(cmp.Compare(a.page, b.page), cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.score, b.score), a.at.Compare(b.at))
		if cmp.Compare(asKey(a).field.Data, asKey(b).field.Data) != want {
			t.Fatalf("%v and %v are out of order", a, b)
		}
		if cmp.Compare(asKey(Tuple{Reverse(b), 1}).field.Data, asKey(Tuple{Reverse(a), 1}).field.Data) != want {
			t.Fatalf("%v and %v are out of order when reversed", a, b)
		}
		if asKey(asValue(a)) != asKey(a) {
			t.Fatalf("%v is another key once it has been a value", a)
		}
		for _, item := range []Item{asKey(a), asValue(&a), asKey(Reverse(a)), asValue(Named(a))} {
			if read, err := As[visit](item); read != a || err != nil {
				t.Fatalf("%v is read back as %v, %v", a, read, err)
			}
		}
	}
}

type (
	label string
	tree  struct {
		Name     label `wasmill:"name"`
		Children []tree
		cache    func() `wasmill:"-"`
	}
	onePointer struct{ n *int }
)

func TestEachTypeIsPrintedAndReadBack(t *testing.T) {
	seven := 7
	for _, c := range []struct {
		value any
		text  string
	}{
		{int8(-128), "-128"},
		{uint32(math.MaxUint32), "4294967295"},
		{float32(0.1), "0.1"},
		{label("a"), "a"},
		{[]byte("a\x00b"), "a\x00b"},
		{[2]byte{'a', 'b'}, "ab"},
		{[]bool{true, false}, "true\tfalse"},
		{[1]*int{&seven}, "7"},
		{onePointer{&seven}, "7"},
		{onePointer{}, ""},
		{(*string)(nil), ""},
		{[][]string{{"a", "b"}, {}, {"c"}}, "a,b\t\tc"},
		{map[string]int{"b": 2, "a": 1}, `{"a":1,"b":2}`},
		{map[int][]string{-1: {"\"\n\xff"}}, `{"-1":["\"\n\udcff"]}`},
		{tree{"a", []tree{{"b", []tree{}, nil}}, nil}, "a\tb,"},
		{Tuple{int64(1), Object{"a", nil}}, "1\t{\"a\":null}"},
		{struct{ Inner Object }{Object{"a", 0.5}}, `{"a":0.5}`},
		{time.Second, "1000000000"},
		{time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC), "2030-01-02T03:04:05.000000006Z"},
	} {
		for _, item := range []Item{asKey(c.value), asValue(c.value)} {
			read := reflect.New(reflect.TypeOf(c.value))
			err := item.Decode(read.Interface())
			if item.String() != c.text || err != nil || !reflect.DeepEqual(read.Elem().Interface(), c.value) {
				t.Errorf("%#v is printed as %q, and read as %#v, %v", c.value, item, read.Elem(), err)
			}
		}
	}
	if got := asValue(Named(tree{Name: "a"})).String(); got != `{"name":"a","Children":[]}` {
		t.Errorf("a named struct is %s", got)
	}
}

func TestTextIsOneKeyWhateverItsType(t *testing.T) {
	text := "a\x00"
	for _, key := range []any{&text, label(text), []byte(text), Line{Text: text}, asValue(text)} {
		if asKey(key) != asKey(text) {
			t.Errorf("%#v is another key", key)
		}
	}
}

func read[T any](v any) string {
	value, err := As[T](asValue(v))
	if err != nil {
		return err.Error()
	}
	return asValue(Tuple{value}).String()
}

func TestReadingConvertsOrSaysWhyNot(t *testing.T) {
	type person struct {
		Age  int
		City *string
	}
	for _, c := range [][2]string{
		{read[int](" -12 "), "-12"},
		{read[int]("9223372036854775807"), "9223372036854775807"},
		{read[int]("9223372036854775808"), `"9223372036854775808" is not a valid int`},
		{read[int](uint64(1 << 63)), "expected int, and found the integer 9223372036854775808"},
		{read[int](""), `"" is not a valid int`},
		{read[*int](" "), ""},
		{read[*string](" "), " "},
		{read[int](nil), "expected int, and found no value"},
		{read[int](1.0), "expected int, and found the float 1"},
		{read[uint8](256), "expected uint8, and found the integer 256"},
		{read[uint](-1), "expected uint, and found the integer -1"},
		{read[int8](-129), "expected int8, and found the integer -129"},
		{read[float64](-3), "-3.0"},
		{read[float32](1e300), "expected float32, and found the float 1e+300"},
		{read[[]float32](Tuple{-3.4028236e38}), "expected float32, and found the float -3.4028236e+38"},
		{read[float32]("1e300"), `"1e300" is not a valid float32`},
		{read[float32](3.4028235e38), "3.4028235e+38"},
		{read[float32](math.Inf(-1)), "-inf"},
		{read[float64]("1_0"), `"1_0" is not a valid float64`},
		{read[bool]("TRUE"), "true"},
		{read[bool]("1"), `"1" is not a valid bool`},
		{read[string](1), "expected string, and found the integer 1"},
		{read[time.Duration]("5"), `"5" is not a valid time.Duration`},
		{read[time.Duration]("1s"), "1000000000"},
		{read[time.Time]("2030-01-02T03:04:05+01:00"), "2030-01-02T02:04:05.000000000Z"},
		{read[[2]int](Tuple{1}), "expected 2 items, and found 1"},
		{read[person](Tuple{1, nil, 3}), "expected 2 items, and found 3"},
		{read[person](Object{"Age", 1, "age", 2, "other", 3}), "1,"},
		{read[person](Object{"city", "Oslo"}), `the object has no field "Age"`},
		{read[person](Object{"age", "x"}), `the field "Age": "x" is not a valid int`},
		{read[chan int](1), "cannot read the type chan int"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestWhatCannotBeEmittedIsRefused(t *testing.T) {
	type ring struct{ next *ring }
	endless := &ring{}
	endless.next = endless
	var itself any
	itself = &itself
	for _, c := range []struct {
		value any
		want  string
	}{
		{func() {}, "cannot emit the type func()"},
		{big.NewInt(1), "cannot emit the type big.Int; use its text"},
		{map[bool]int{}, "keys must be strings or integers"},
		{Object{"a"}, "a string and then a value"},
		{Tuple{Sorted(1)}, "the whole of a value"},
		{SortedBy(1, Sorted(1)), "the whole of a value"},
		{endless, "points to itself"},
		{itself, "points to itself"},
	} {
		func() {
			defer func() {
				if failure, _ := recover().(abi.Failure); !strings.Contains(string(failure), c.want) {
					t.Errorf("%T: got %q, want %q", c.value, failure, c.want)
				}
			}()
			asValue(c.value)
		}()
	}
}
