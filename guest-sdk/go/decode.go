package wasmill

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"wasmill/internal/abi"
	"wasmill/internal/tagged"
)

// A likeness is how well a name matches that of a struct's field.
type likeness uint8

const (
	unlike likeness = iota
	alikeButForCase
	identical
)

// decode reads a field into the variable at this address.
func (l *layout) decode(at unsafe.Pointer, field abi.Field) error {
	if l.form == formString && field.Kind == abi.Bytes {
		*(*string)(at) = field.Data
		return nil
	}
	if l.form == formInt && l.size == 8 && !l.isDuration {
		if n, isPlain := plainInt(field); isPlain {
			*(*int64)(at) = n
			return nil
		}
	}
	token := tagged.Open(field)
	switch isSlice := l.length < 0; {
	case l.form == formItem:
		*(*Item)(at) = Item{field}
	case l.form == formAny:
		return decodeAny((*any)(at), token)
	case l.form == formPointer:
		return l.decodePointer(at, field, token)
	case l.form == formRefused:
		return errors.New("cannot read " + l.refusal())

	case token.Tag == tagged.String:
		return l.decodeText(at, token.Text)
	case token.Tag == tagged.List && l.form == formList:
		return l.decodeList(at, token.Text)
	case token.Tag == tagged.List && l.form == formStruct:
		return l.decodeByPosition(at, token.Text)
	case token.Tag == tagged.Object && l.form == formStruct:
		return l.decodeByName(at, token.Text)
	case token.Tag == tagged.Object && l.form == formMap:
		return l.decodeMap(at, token.Text)
	case token.Tag == tagged.Object && l.of == reflect.TypeFor[Object]():
		return decodeObject((*Object)(at), token.Text)

	case token.Tag == tagged.Null && l.form == formMap:
		*(*unsafe.Pointer)(at) = nil
	case token.Tag == tagged.Null && isSlice && (l.form == formList || l.form == formBytes):
		*(*sliceHeader)(at) = sliceHeader{}
	case !l.store(at, token):
		return mismatch(l.of.String(), token)
	}
	return nil
}

// store sets a number or a bool, if the token is one that it can hold.
func (l *layout) store(at unsafe.Pointer, token tagged.Token) bool {
	unused, signed := 64-8*l.size, int64(token.Bits)
	switch tag := token.Tag; {
	case l.form == formBool && (tag == tagged.False || tag == tagged.True):
		*(*bool)(at) = tag == tagged.True
	case l.form == formUint && tag == tagged.Unsigned && token.Bits<<unused>>unused == token.Bits,
		l.form == formInt && (tag == tagged.Negative || tag == tagged.Unsigned && signed >= 0) &&
			signed<<unused>>unused == signed:
		storeBits(at, l.size, token.Bits)
	case l.form == formFloat && tag == tagged.Float && (l.size == 8 || fitsFloat32(token.Float())):
		storeFloat(at, l.size, token.Float())
	case l.form == formFloat && tag == tagged.Unsigned:
		storeFloat(at, l.size, float64(token.Bits))
	case l.form == formFloat && tag == tagged.Negative:
		storeFloat(at, l.size, float64(signed))
	default:
		return false
	}
	return true
}

func (l *layout) decodeText(at unsafe.Pointer, text string) error {
	var err error
	switch trimmed := strings.TrimSpace(text); {
	case l.form == formString:
		*(*string)(at) = text
	case l.form == formBytes && l.length < 0:
		*(*[]byte)(at) = []byte(text)
	case l.form == formBytes && l.length == len(text):
		copy(unsafe.Slice((*byte)(at), l.length), text)
	case l.form == formTime:
		*(*time.Time)(at), err = time.Parse(time.RFC3339, trimmed)
	case l.isDuration:
		*(*time.Duration)(at), err = time.ParseDuration(trimmed)
	case l.form == formInt:
		var n int64
		n, err = strconv.ParseInt(trimmed, 10, 8*int(l.size))
		storeBits(at, l.size, uint64(n))
	case l.form == formUint:
		var n uint64
		n, err = strconv.ParseUint(strings.TrimPrefix(trimmed, "+"), 10, 8*int(l.size))
		storeBits(at, l.size, n)
	// Go alone would take 1_000 and 0x1p4 for floats.
	case l.form == formFloat && !strings.ContainsAny(trimmed, "_xX"):
		var f float64
		f, err = strconv.ParseFloat(trimmed, 8*int(l.size))
		storeFloat(at, l.size, f)
	// A spreadsheet writes TRUE, and Python True.
	case l.form == formBool && (strings.EqualFold(trimmed, "true") || strings.EqualFold(trimmed, "false")):
		*(*bool)(at) = len(trimmed) == len("true")
	default:
		err = strconv.ErrSyntax
	}
	if err != nil {
		return fmt.Errorf("%.80q is not a valid %s", text, l.of)
	}
	return nil
}

func (l *layout) decodePointer(at unsafe.Pointer, field abi.Field, token tagged.Token) error {
	// CSV has no other way to say that a number is missing.
	takesText := l.element.form == formString || l.element.form == formBytes || l.element.form == formAny
	if token.Tag == tagged.Null || token.Tag == tagged.String && !takesText && strings.Trim(token.Text, " \t") == "" {
		*(*unsafe.Pointer)(at) = nil
		return nil
	}
	to := reflect.New(l.element.of).UnsafePointer()
	*(*unsafe.Pointer)(at) = to
	return l.element.decode(to, field)
}

func (l *layout) decodeList(at unsafe.Pointer, data string) error {
	count := countItems(data)
	if l.length < 0 {
		*(*sliceHeader)(at) = sliceHeader{reflect.MakeSlice(l.of, count, count).UnsafePointer(), count, count}
	} else if err := checkCount(l.length, count); err != nil {
		return err
	}
	start, _ := l.elements(at)
	for i := range count {
		var item abi.Field
		item, data = tagged.Cut(data)
		if err := l.element.decode(l.element.index(start, i), item); err != nil {
			return err
		}
	}
	return nil
}

func (l *layout) decodeByPosition(at unsafe.Pointer, data string) error {
	count := 0
	for item := range tagged.Items(data) {
		if count < len(l.fields) {
			if err := l.fields[count].decode(at, item); err != nil {
				return err
			}
		}
		count++
	}
	return checkCount(len(l.fields), count)
}

func (l *layout) decodeByName(at unsafe.Pointer, data string) error {
	filled := l.unfilled()
	for name, item := range tagged.Members(data) {
		if err := l.fill(at, filled, name, item); err != nil {
			return err
		}
	}
	if name, lacks := l.clearRest(at, filled); lacks {
		return fmt.Errorf("the object has no field %q", name)
	}
	return nil
}

// unfilled is small enough to be inlined, so that for most structs its result lies on the caller's stack.
func (l *layout) unfilled() []likeness {
	return append(make([]likeness, 0, 32), make([]likeness, len(l.fields))...)
}

// fill reads an item into the struct's field of this name, unless a better match has filled that.
func (l *layout) fill(at unsafe.Pointer, filled []likeness, name string, item abi.Field) error {
	for i := range l.fields {
		field, match := &l.fields[i], identical
		if field.name != name {
			if len(field.name) != len(name) || !strings.EqualFold(field.name, name) {
				continue
			}
			match = alikeButForCase
		}
		if match >= filled[i] {
			filled[i] = match
			if err := field.decode(at, item); err != nil {
				return err
			}
		}
	}
	return nil
}

// clearRest reads a null into each field that was not filled, and returns the name of one that cannot take it.
func (l *layout) clearRest(at unsafe.Pointer, filled []likeness) (string, bool) {
	for i, match := range filled {
		if match == unlike && l.fields[i].decode(at, null.field) != nil {
			return l.fields[i].name, true
		}
	}
	return "", false
}

func (f *structField) decode(within unsafe.Pointer, item abi.Field) error {
	if err := f.layout.decode(unsafe.Add(within, f.offset), item); err != nil {
		return aboutField(f.name, err)
	}
	return nil
}

func (l *layout) decodeMap(at unsafe.Pointer, data string) error {
	entries, key, value := reflect.MakeMap(l.of), reflect.New(l.key.of), reflect.New(l.element.of)
	for name, item := range tagged.Members(data) {
		err := errors.Join(l.key.decodeText(key.UnsafePointer(), name), l.element.decode(value.UnsafePointer(), item))
		if err != nil {
			return aboutField(name, err)
		}
		entries.SetMapIndex(key.Elem(), value.Elem())
	}
	*(*unsafe.Pointer)(at) = entries.UnsafePointer()
	return nil
}

func decodeObject(into *Object, data string) error {
	object := Object{}
	for name, item := range tagged.Members(data) {
		object = append(object, name, nil)
		if err := decodeAny(&object[len(object)-1], tagged.Open(item)); err != nil {
			return aboutField(name, err)
		}
	}
	*into = object
	return nil
}

func decodeAny(into *any, token tagged.Token) (err error) {
	switch tag := token.Tag; {
	case tag == tagged.Null:
		*into = nil
	case tag == tagged.False || tag == tagged.True:
		*into = tag == tagged.True
	case tag == tagged.Unsigned && token.Bits > math.MaxInt64:
		*into = token.Bits
	case tag == tagged.Unsigned || tag == tagged.Negative:
		*into = int64(token.Bits)
	case tag == tagged.Float:
		*into = token.Float()
	case tag == tagged.String:
		*into = token.Text
	case tag == tagged.List:
		var tuple Tuple
		err = layoutOf(Tuple{}).decodeList(unsafe.Pointer(&tuple), token.Text)
		*into = tuple
	case tag == tagged.Object:
		var object Object
		err = decodeObject(&object, token.Text)
		*into = object
	default:
		return mismatch("a type that Go has", token)
	}
	return err
}

func storeBits(at unsafe.Pointer, size uintptr, bits uint64) {
	switch size {
	case 1:
		*(*uint8)(at) = uint8(bits)
	case 2:
		*(*uint16)(at) = uint16(bits)
	case 4:
		*(*uint32)(at) = uint32(bits)
	default:
		*(*uint64)(at) = bits
	}
}

// fitsFloat32 reports whether f is short of the midpoint past the largest float32, from which it would round to an
// infinity, or is not finite to begin with.
func fitsFloat32(f float64) bool {
	return math.Abs(f) < 0x1p128-0x1p103 || math.IsInf(f, 0) || math.IsNaN(f)
}

func storeFloat(at unsafe.Pointer, size uintptr, f float64) {
	if size == 4 {
		*(*float32)(at) = float32(f)
	} else {
		*(*float64)(at) = f
	}
}

func countItems(data string) int {
	count := 0
	for range tagged.Items(data) {
		count++
	}
	return count
}

func checkCount(wanted, found int) error {
	if wanted != found {
		return fmt.Errorf("expected %d items, and found %d", wanted, found)
	}
	return nil
}

func mismatch(wanted string, token tagged.Token) error {
	found := "an enum"
	switch token.Tag {
	case tagged.Null:
		found = "no value"
	case tagged.False, tagged.True:
		found = strconv.FormatBool(token.Tag == tagged.True)
	case tagged.Unsigned:
		found = fmt.Sprint("the integer ", token.Bits)
	case tagged.Negative:
		found = fmt.Sprint("the integer ", int64(token.Bits))
	case tagged.Float:
		found = fmt.Sprint("the float ", token.Float())
	case tagged.String:
		found = "text"
	case tagged.List:
		found = "a list or tuple"
	case tagged.Object:
		found = "an object"
	}
	return fmt.Errorf("expected %s, and found %s", wanted, found)
}
