package wasmill

import (
	"cmp"
	"encoding"
	"reflect"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// A layout is how a Go type lies in memory, and what it is as an item. Keys and values are read and written through
// these, because a reflect.Value cannot set an unexported field, and moves all that it touches to the heap.
type layout struct {
	of   reflect.Type
	form form
	size uintptr
	// isDirect says that an interface holds such a value itself, and not its address.
	isDirect bool
	// isDuration says that the integer has a unit as text.
	isDuration bool
	// length is an array's, and -1 for all else.
	length       int
	key, element *layout
	fields       []structField
}

type structField struct {
	name   string
	offset uintptr
	layout *layout
}

type form uint8

const (
	formRefused form = iota
	formBool
	formInt
	formUint
	formFloat
	formString
	formBytes
	formTime
	formAny
	formItem
	// formOwn is of this package's types that mean more than their fields.
	formOwn
	formPointer
	formList
	formStruct
	formMap
)

// words is an empty interface, as the runtime lays it out. The data of a reflect.Type is the first word of an
// interface that holds that type.
type words struct{ of, data unsafe.Pointer }

// sliceHeader is a slice, as the runtime lays it out.
type sliceHeader struct {
	data             unsafe.Pointer
	length, capacity int
}

var (
	layouts sync.Map
	// recent is a cache before that map, by the address of the type.
	recent [64]atomic.Pointer[layout]
)

// layoutOf returns the layout of v's type.
func layoutOf(v any) *layout {
	slot := &recent[uintptr(typeOf(v))/32%uintptr(len(recent))]
	if l := slot.Load(); l != nil && dataOf(l.of) == typeOf(v) {
		return l
	}
	t := reflect.TypeOf(v)
	l, isKnown := layouts.Load(t)
	if !isKnown {
		l, _ = layouts.LoadOrStore(t, newLayout(t, map[reflect.Type]*layout{}))
	}
	slot.Store(l.(*layout))
	return l.(*layout)
}

// newLayout is given those that have been begun, because a type may hold itself.
func newLayout(t reflect.Type, begun map[reflect.Type]*layout) *layout {
	if l := begun[t]; l != nil {
		return l
	}
	l := &layout{of: t, form: formOf(t), size: t.Size(), isDuration: t == reflect.TypeFor[time.Duration](), length: -1}
	l.isDirect = t.Kind() != reflect.Interface && dataOf(reflect.Zero(t).Interface()) == nil
	begun[t] = l
	switch t.Kind() {
	case reflect.Array:
		l.length = t.Len()
		fallthrough
	case reflect.Slice, reflect.Pointer:
		l.element = newLayout(t.Elem(), begun)
	case reflect.Map:
		l.key, l.element = newLayout(t.Key(), begun), newLayout(t.Elem(), begun)
	}
	for i := 0; l.form == formStruct && i < t.NumField(); i++ {
		field := t.Field(i)
		if name := cmp.Or(field.Tag.Get("wasmill"), field.Name); name != "-" && name != "_" {
			l.fields = append(l.fields, structField{name, field.Offset, newLayout(field.Type, begun)})
		}
	}
	return l
}

func formOf(t reflect.Type) form {
	switch t {
	case reflect.TypeFor[Item]():
		return formItem
	case reflect.TypeFor[Object](), reflect.TypeFor[Line](), reflect.TypeFor[Row](), reflect.TypeFor[Reversed](),
		reflect.TypeFor[NamedStruct](), reflect.TypeFor[SortedValue]():
		return formOwn
	}
	switch kind := t.Kind(); {
	case kind == reflect.Bool:
		return formBool
	case kind >= reflect.Int && kind <= reflect.Int64:
		return formInt
	case kind >= reflect.Uint && kind <= reflect.Uint64:
		return formUint
	case kind == reflect.Float32 || kind == reflect.Float64:
		return formFloat
	case kind == reflect.String:
		return formString
	case kind == reflect.Interface && t.NumMethod() == 0:
		return formAny
	case kind == reflect.Pointer:
		return formPointer
	case (kind == reflect.Slice || kind == reflect.Array) && t.Elem().Kind() == reflect.Uint8:
		return formBytes
	case kind == reflect.Slice || kind == reflect.Array:
		return formList
	case kind == reflect.Struct && t.ConvertibleTo(reflect.TypeFor[time.Time]()):
		return formTime
	case kind == reflect.Struct && !isOpaque(t):
		return formStruct
	case kind == reflect.Map:
		if key := formOf(t.Key()); key == formString || key == formInt || key == formUint {
			return formMap
		}
	}
	return formRefused
}

// isOpaque reports whether a struct has a text of its own and hides its fields, as a big.Int and a netip.Addr do.
// Such fields would neither sort nor print as the value does.
func isOpaque(t reflect.Type) bool {
	hasText := reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]())
	return hasText && t.NumField() > 0 && !t.Field(0).IsExported()
}

func (l *layout) refusal() string {
	switch l.of.Kind() {
	case reflect.Struct:
		return "the type " + l.of.String() + "; use its text"
	case reflect.Map:
		return "the type " + l.of.String() + "; a map's keys must be strings or integers"
	}
	return "the type " + l.of.String()
}

// elements returns the start and the length of the slice or the array at this address.
func (l *layout) elements(at unsafe.Pointer) (unsafe.Pointer, int) {
	if l.length >= 0 {
		return at, l.length
	}
	return (*sliceHeader)(at).data, (*sliceHeader)(at).length
}

func (l *layout) index(start unsafe.Pointer, i int) unsafe.Pointer {
	return unsafe.Add(start, uintptr(i)*l.size)
}

// box returns an interface that refers to the variable at this address, whose type must not be direct.
func (l *layout) box(at unsafe.Pointer) any {
	return *(*any)(unsafe.Pointer(&words{dataOf(l.of), at}))
}

func typeOf(v any) unsafe.Pointer { return (*words)(unsafe.Pointer(&v)).of }
func dataOf(v any) unsafe.Pointer { return (*words)(unsafe.Pointer(&v)).data }

// hide keeps the compiler from moving a variable to the heap for the sake of what reflect might do with its address.
// Nothing may store the result there. The entries of a map, which reflect does copy, never point to a stack.
func hide(at unsafe.Pointer) unsafe.Pointer {
	address := uintptr(at)
	return *(*unsafe.Pointer)(unsafe.Pointer(&address))
}
