// Package tagged writes, reads and prints the ABI's tagged items, whose bytes sort as their values do.
package tagged

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strings"

	"wasmill/internal/abi"
)

// A Tag opens an item.
type Tag = byte

// The tags. In a [Token], Negative and Unsigned stand for integers of any length, and String for both its forms.
const (
	End      Tag = 0x00
	Null     Tag = 0x01
	False    Tag = 0x02
	True     Tag = 0x03
	Negative Tag = 0x0c
	Unsigned Tag = 0x14
	Float    Tag = 0x21
	String   Tag = 0x30
	Sized    Tag = 0x31
	List     Tag = 0x40
	Object   Tag = 0x41
	Variant  Tag = 0x50
	Reversed Tag = 0x60
)

// MaxDepth is the host's bound on nesting.
const MaxDepth = 128

const sign = 1 << 63

// AppendUint appends an integer.
func AppendUint(b []byte, n uint64) []byte { return appendInteger(b, n, 0) }

// AppendInt appends an integer.
func AppendInt(b []byte, n int64) []byte { return appendInteger(b, uint64(n), uint64(n>>63)) }

// AppendBool appends false or true.
func AppendBool(b []byte, value bool) []byte {
	if value {
		return append(b, True)
	}
	return append(b, False)
}

// AppendFloat appends a float. There is one NaN, which sorts last, and in what is ordered there is one zero.
func AppendFloat(b []byte, f float64, ordered bool) []byte {
	n := math.Float64bits(f)
	switch {
	case math.IsNaN(f):
		n = 0x7ff8<<48 | sign
	case n&sign == 0 || f == 0 && ordered:
		n |= sign
	default:
		n = ^n
	}
	return appendNumber(b, Float, n, 8)
}

// AppendString appends a string. One that need not be ordered is quicker to write and to read.
func AppendString(b []byte, s string, ordered bool) []byte {
	if !ordered {
		return append(binary.AppendUvarint(append(b, Sized), uint64(len(s))), s...)
	}
	return append(appendEscaped(append(b, String), s), End)
}

// Reverse makes the ordered item at b[start:] sort backwards.
func Reverse(b []byte, start int) []byte {
	end := len(b)
	b = append(b, Reversed)
	for _, c := range b[start:end] {
		if b = append(b, ^c); c == 0 {
			b = append(b, 0)
		}
	}
	b = append(b, 0xff, 0xff)
	return append(b[:start], b[end:]...)
}

// AppendField appends a field as one item. What was read from a value may have to change, to be ordered.
func AppendField(b []byte, field abi.Field, ordered bool) []byte {
	switch {
	case field.Kind == abi.Absent:
		return append(b, Null)
	case field.Kind == abi.Bytes:
		return AppendString(b, field.Data, ordered)
	case !ordered:
		return append(b, field.Data...)
	}
	for data := field.Data; data != ""; {
		token, rest := Next(data)
		switch token.Tag {
		case String:
			b = AppendString(b, token.Text, true)
		case Float:
			b = AppendFloat(b, token.Float(), true)
		default:
			b = append(b, data[:len(data)-len(rest)]...)
		}
		data = rest
	}
	return b
}

// appendInteger is given all ones in negative for a negative integer, and else 0.
func appendInteger(b []byte, n, negative uint64) []byte {
	size := uint64(bits.Len64((n^negative)-negative)+7) >> 3
	return appendNumber(b, Unsigned+Tag((size^negative)-negative), n+negative, int(size))
}

// appendNumber appends a tag and the low bytes of n. Writing all eight is quicker than a loop.
func appendNumber(b []byte, tag Tag, n uint64, size int) []byte {
	n <<= (64 - 8*size) & 63
	b = append(b, tag, byte(n>>56), byte(n>>48), byte(n>>40), byte(n>>32), byte(n>>24), byte(n>>16), byte(n>>8), byte(n))
	return b[:len(b)-8+size]
}

func appendEscaped(b []byte, s string) []byte {
	for {
		zero := strings.IndexByte(s, 0)
		if zero < 0 {
			return append(b, s...)
		}
		b, s = append(append(b, s[:zero]...), 0, 0xff), s[zero+1:]
	}
}
