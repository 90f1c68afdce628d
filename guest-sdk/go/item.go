package wasmill

import (
	"fmt"
	"unsafe"

	"wasmill/internal/abi"
	"wasmill/internal/tagged"
)

// An Item is a key, a value or a row's field, of whatever type it has. Emit it as it is, or read it with [As].
type Item struct{ field abi.Field }

// As returns an item as a T, which is the type that it was emitted as, or another that can hold it:
//
//   - Text can be read as a number, a bool or, if it is RFC 3339, a [time.Time].
//   - A pointer is nil for a null, and for blank text in place of anything but text. So is a slice or a map for a
//     null. Reading a null as anything else is an error.
//   - A struct is read from a tuple by position, and from an object or a row by name, in any letter case. A field
//     that an object lacks is read as a null, and one that a table lacks is an error.
//   - An any gets nil, a bool, an int64, a uint64 if that is too small, a float64, a string, a [Tuple] or an [Object].
func As[T any](item Item) (T, error) {
	var value T
	err := item.Decode(&value)
	return value, err
}

// Decode reads the item into the variable that into points to, in the way of [As]. Given nil, it does nothing.
func (i Item) Decode(into any) error {
	// The usual types need no look-up.
	switch into := into.(type) {
	case nil:
		return nil
	case *string:
		if i.field.Kind == abi.Bytes {
			*into = i.field.Data
			return nil
		}
	case *int:
		if n, isPlain := plainInt(i.field); isPlain {
			*into = int(n)
			return nil
		}
	case *int64:
		if n, isPlain := plainInt(i.field); isPlain {
			*into = n
			return nil
		}
	}
	l, at := target(into)
	return l.decode(at, i.field)
}

// Scan reads the items of a [Tuple] into the variables that these point to, one for each.
func (i Item) Scan(into ...any) error {
	token := tagged.Open(i.field)
	if token.Tag != tagged.List {
		return mismatch("a tuple", token)
	}
	count := 0
	for field := range tagged.Items(token.Text) {
		if count < len(into) {
			if err := (Item{field}).Decode(into[count]); err != nil {
				return fmt.Errorf("item %d: %w", count+1, err)
			}
		}
		count++
	}
	return checkCount(len(into), count)
}

// IsNull reports whether the item is a null, or is the value of a record that has only a key.
func (i Item) IsNull() bool { return tagged.Open(i.field).Tag == tagged.Null }

// String returns the item as a text output would have it. For text, that copies nothing.
func (i Item) String() string {
	if i.field.Kind == abi.Bytes {
		return i.field.Data
	}
	return view(tagged.AppendText(nil, i.field))
}

func textItem(text string) Item { return Item{abi.Field{Data: text, Kind: abi.Bytes}} }

// plainInt reads an integer that is not negative, cannot overflow and, as text, is nothing but digits.
func plainInt(field abi.Field) (n int64, isPlain bool) {
	data := field.Data
	switch {
	case field.Kind == abi.Tagged && len(data) > 0 && data[0]-tagged.Unsigned < 8:
		for i := 1; i < len(data); i++ {
			n = n<<8 | int64(data[i])
		}
		return n, true
	case field.Kind == abi.Bytes && uint(len(data)-1) < 18:
		for i := range len(data) {
			digit := int64(data[i]) - '0'
			if uint64(digit) > 9 {
				return 0, false
			}
			n = 10*n + digit
		}
		return n, true
	}
	return 0, false
}

// target returns the variable that into points to.
func target(into any) (*layout, unsafe.Pointer) {
	if into != nil {
		if l, at := layoutOf(into), dataOf(into); l.form == formPointer && at != nil {
			return l.element, at
		}
	}
	panic(abi.Failure("to be read into, a variable must be given as a pointer to it: write &x"))
}
