package wasmill

import (
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"wasmill/internal/abi"
	"wasmill/internal/tagged"
)

// A Row is one record of CSV, JSON Lines, Parquet or another format whose records have fields. Emitted whole, it
// keeps its names.
type Row struct {
	*batch
	entry abi.Entry
}

var null = Item{abi.Field{Data: string(rune(tagged.Null)), Kind: abi.Tagged}}

// Get returns the row's field of this name as a T, in the way of [As]. With a pointer for T, it returns nil for a
// null, for empty text in place of a number, and for a field that a JSON object lacks.
func Get[T any](row Row, name string) (T, error) {
	var value T
	cell, isThere := row.find(name)
	if !isThere && !row.isOpen() {
		return value, row.lacks(name)
	}
	err := cell.Decode(&value)
	if err != nil && !isThere {
		return value, row.lacks(name)
	}
	return value, aboutField(name, err)
}

// Cell returns the field of this name, with the type that its file gives it.
func (r Row) Cell(name string) (Item, error) {
	cell, isThere := r.find(name)
	if !isThere && !r.isOpen() {
		return cell, r.lacks(name)
	}
	return cell, nil
}

// Cells yields each field, with its name.
func (r Row) Cells() iter.Seq2[string, Item] {
	return func(yield func(string, Item) bool) {
		names := r.entry.Value.In(r.bytes).Data
		for at := 0; at < len(names) && yield(r.field(names, at).Data, r.cell(at)); at += abi.SpanBytes {
		}
	}
}

// Decode reads the row into the struct that into points to, by the names of its fields, in the way of [As]. Only a JSON
// object may lack one of them.
func (r Row) Decode(into any) error {
	l, at := target(into)
	// A pointer to a struct is held to the row's fields as the struct is.
	if l.form == formPointer && l.element.form == formStruct {
		to := reflect.New(l.element.of).UnsafePointer()
		*(*unsafe.Pointer)(at) = to
		l, at = l.element, to
	}
	if l.form != formStruct {
		return Item{abi.Field{Data: string(appendRow(nil, r, false)), Kind: abi.Tagged}}.Decode(into)
	}
	filled := l.unfilled()
	for name, cell := range r.Cells() {
		if err := l.fill(at, filled, name, cell.field); err != nil {
			return err
		}
	}
	if i := slices.Index(filled, unlike); i >= 0 && !r.isOpen() {
		return r.lacks(l.fields[i].name)
	}
	if name, lacks := l.clearRest(at, filled); lacks {
		return r.lacks(name)
	}
	return nil
}

// isOpen reports whether the file's rows differ in their fields, so that it is no mistake to ask for one it lacks.
func (r Row) isOpen() bool { return r.entry.Key&abi.Continues != 0 }

// find returns the last field of this name, as in JSON, or a null.
func (r Row) find(name string) (Item, bool) {
	names := r.entry.Value.In(r.bytes).Data
	for at := len(names) - abi.SpanBytes; at >= 0; at -= abi.SpanBytes {
		if r.field(names, at).Data == name {
			return r.cell(at), true
		}
	}
	// People retype a header in another letter case. In JSON that makes another field.
	cell, alike := null, 0
	for at := 0; at < len(names) && !r.isOpen(); at += abi.SpanBytes {
		if strings.EqualFold(r.field(names, at).Data, name) {
			cell, alike = r.cell(at), alike+1
		}
	}
	return cell, alike == 1
}

func (r Row) cell(at int) Item {
	if field := r.field(r.entry.Key.In(r.bytes).Data, at); field.Kind != abi.Absent {
		return Item{field}
	}
	return null
}

func (r Row) field(spans string, at int) abi.Field { return spanAt(spans, at).In(r.bytes) }

func spanAt(spans string, at int) abi.Span {
	return abi.Span(load(unsafe.Add(unsafe.Pointer(unsafe.StringData(spans)), at)))
}

func (r Row) lacks(name string) error {
	const mostNames = 50
	var names []string
	for name := range r.Cells() {
		names = append(names, strconv.Quote(name))
	}
	if names == nil {
		names = []string{"none"}
	}
	list := strings.Join(names[:min(len(names), mostNames)], ", ")
	return errors.New("there is no field " + strconv.Quote(name) + "; the row has " + list)
}

func aboutField(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the field %s: %w", strconv.Quote(name), err)
}

func appendRow(b []byte, row Row, ordered bool) []byte {
	b = append(b, tagged.Object)
	// Not with Cells, which would make all that is emitted escape to the heap.
	names := row.entry.Value.In(row.bytes).Data
	for at := 0; at < len(names); at += abi.SpanBytes {
		b = tagged.AppendField(tagged.AppendString(b, row.field(names, at).Data, ordered), row.cell(at).field, ordered)
	}
	return append(b, tagged.End)
}
