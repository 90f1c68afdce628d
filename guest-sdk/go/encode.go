package wasmill

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"wasmill/internal/abi"
	"wasmill/internal/tagged"
)

// A Tuple is a key or a value of several items, which have tabs between them in a text output. Read it back with
// [Item.Scan], or as a struct.
//
//	out.Emit(wasmill.Tuple{user, day}, 1)
type Tuple []any

// An Object is names and values in turn. Its names are the columns of CSV, JSON Lines and Parquet.
//
//	out.Emit(wasmill.Object{"user", user, "clicks", 3}, nil)
type Object []any

// A SortedValue is what [Sorted] and [SortedBy] return. It can only be the whole of a value.
type SortedValue struct{ key, value any }

// A Reversed is what [Reverse] returns.
type Reversed struct{ item any }

// A NamedStruct is what [Named] returns.
type NamedStruct struct{ item any }

// Sorted makes a value reach the reducer in its own order: a secondary sort.
func Sorted(value any) SortedValue { return SortedValue{value, nil} }

// SortedBy makes a value reach the reducer in the order of a secondary key. Ties keep the order of the input.
func SortedBy(key, value any) SortedValue { return SortedValue{key, value} }

// Reverse makes a key, a secondary key or a part of one sort backwards. It is read back as what it holds.
func Reverse(item any) Reversed { return Reversed{item} }

// Named emits a struct, and the structs within it, as an [Object] with the names of its fields. Without this, a struct
// is a [Tuple]. The tag `wasmill:"name"` renames a field, and `wasmill:"-"` leaves it out either way.
func Named(item any) NamedStruct { return NamedStruct{item} }

const (
	misplacedSort abi.Failure = "Sorted and SortedBy can only be the whole of a value"
	tooDeep       abi.Failure = "a key or a value is nested more than 128 deep, or points to itself"
	// timeLayout has a fixed width, so that times sort.
	timeLayout = "2006-01-02T15:04:05.000000000Z"
)

// An encoder writes tagged items. Nothing that it is given may escape to the heap, or each Emit would allocate.
type encoder struct {
	// ordered says that the item must sort, as a key does.
	ordered bool
	named   bool
	depth   int
}

func (e encoder) append(b []byte, v any) []byte {
	switch v := v.(type) {
	case nil:
		return append(b, tagged.Null)
	case string:
		return tagged.AppendString(b, v, e.ordered)
	case int:
		return tagged.AppendInt(b, int64(v))
	case int64:
		return tagged.AppendInt(b, v)
	case float64:
		return tagged.AppendFloat(b, v, e.ordered)
	case Item:
		return tagged.AppendField(b, v.field, e.ordered)
	case Tuple:
		b = append(b, tagged.List)
		for _, item := range v {
			b = e.deeper().append(b, item)
		}
		return append(b, tagged.End)
	case Object:
		return e.deeper().appendObject(b, v)
	case Reversed:
		if twice, is := v.item.(Reversed); is {
			return e.append(b, twice.item)
		}
		e.ordered = true
		return tagged.Reverse(e.append(b, v.item), len(b))
	case NamedStruct:
		e.named = true
		return e.append(b, v.item)
	case Line:
		return tagged.AppendString(b, v.Text, e.ordered)
	case Row:
		return appendRow(b, v, e.ordered)
	case SortedValue:
		panic(misplacedSort)
	}
	l, at := layoutOf(v), dataOf(v)
	if l.isDirect {
		word := at
		return e.appendAt(b, l, hide(unsafe.Pointer(&word)))
	}
	return e.appendAt(b, l, hide(at))
}

func (e encoder) appendObject(b []byte, object Object) []byte {
	b = append(b, tagged.Object)
	for ; len(object) > 0; object = object[2:] {
		name, isText := textOf(object[0])
		if !isText || len(object) == 1 {
			panic(abi.Failure("an Object must have a string and then a value for each of its fields"))
		}
		b = e.append(tagged.AppendString(b, name, e.ordered), object[1])
	}
	return append(b, tagged.End)
}

// appendAt appends the variable at this address.
func (e encoder) appendAt(b []byte, l *layout, at unsafe.Pointer) []byte {
	switch l.form {
	case formBool:
		return tagged.AppendBool(b, *(*bool)(at))
	case formInt:
		unused := 64 - 8*l.size
		return tagged.AppendInt(b, int64(loadBits(at, l.size)<<unused)>>unused)
	case formUint:
		return tagged.AppendUint(b, loadBits(at, l.size))
	case formFloat:
		return tagged.AppendFloat(b, loadFloat(at, l.size), e.ordered)
	case formString:
		return tagged.AppendString(b, *(*string)(at), e.ordered)
	case formBytes:
		start, count := l.elements(at)
		return tagged.AppendString(b, unsafe.String((*byte)(start), count), e.ordered)
	case formTime:
		var text [len(timeLayout)]byte
		return tagged.AppendString(b, view((*time.Time)(at).UTC().AppendFormat(text[:0], timeLayout)), e.ordered)
	case formAny:
		return e.append(b, *(*any)(at))
	case formOwn, formItem:
		return e.append(b, l.box(at))
	case formPointer:
		if to := *(*unsafe.Pointer)(at); to != nil {
			return e.deeper().appendAt(b, l.element, to)
		}
		return append(b, tagged.Null)
	case formList:
		b = append(b, tagged.List)
		start, count := l.elements(at)
		for i := range count {
			b = e.deeper().appendAt(b, l.element, l.element.index(start, i))
		}
	case formStruct:
		if b = append(b, tagged.List); e.named {
			b[len(b)-1] = tagged.Object
		}
		for _, field := range l.fields {
			if e.named {
				b = tagged.AppendString(b, field.name, e.ordered)
			}
			b = e.deeper().appendAt(b, field.layout, unsafe.Add(at, field.offset))
		}
	case formMap:
		b = e.deeper().appendEntries(append(b, tagged.Object), l, at)
	default:
		panic(abi.Failure("cannot emit " + l.refusal()))
	}
	return append(b, tagged.End)
}

// appendEntries appends a map's entries in the order of their names, so that equal maps are equal keys.
func (e encoder) appendEntries(b []byte, l *layout, at unsafe.Pointer) []byte {
	entries, keys := reflect.NewAt(l.of, at).Elem(), map[string]reflect.Value{}
	for _, key := range entries.MapKeys() {
		switch l.key.form {
		case formInt:
			keys[strconv.FormatInt(key.Int(), 10)] = key
		case formUint:
			keys[strconv.FormatUint(key.Uint(), 10)] = key
		default:
			keys[key.String()] = key
		}
	}
	value := reflect.New(l.element.of)
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		value.Elem().Set(entries.MapIndex(keys[name]))
		b = e.appendAt(tagged.AppendString(b, name, e.ordered), l.element, value.UnsafePointer())
	}
	return b
}

func (e encoder) deeper() encoder {
	if e.depth++; e.depth > tagged.MaxDepth {
		panic(tooDeep)
	}
	return e
}

func loadBits(at unsafe.Pointer, size uintptr) uint64 {
	switch size {
	case 1:
		return uint64(*(*uint8)(at))
	case 2:
		return uint64(*(*uint16)(at))
	case 4:
		return uint64(*(*uint32)(at))
	}
	return *(*uint64)(at)
}

// loadFloat widens a float32 to the float64 with the same shortest decimal, so that 0.1 is printed as 0.1.
func loadFloat(at unsafe.Pointer, size uintptr) float64 {
	if size == 8 {
		return *(*float64)(at)
	}
	var text [32]byte
	wide, _ := strconv.ParseFloat(view(strconv.AppendFloat(text[:0], float64(*(*float32)(at)), 'g', -1, 32)), 64)
	return wide
}
