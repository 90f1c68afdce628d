package tagged

import (
	"encoding/binary"
	"iter"
	"math"
	"strings"

	"wasmill/internal/abi"
)

// A Token is a simple item, or the start or the end of one that holds others. Were it any larger, each
// copy of it would be a call to the host.
type Token struct {
	Tag Tag
	// Bits is an integer, in two's complement, or a float.
	Bits uint64
	// Text is a string, or what a reversed item holds. For an item that holds others, it is all that follows the tag.
	Text string
}

const malformed abi.Failure = "a tagged field is malformed"

// Float returns the value of a [Float].
func (t Token) Float() float64 { return math.Float64frombits(t.Bits) }

// Open returns the first token of a field. An item that sorts backwards opens as what it holds.
func Open(field abi.Field) Token {
	switch field.Kind {
	case abi.Bytes:
		return Token{Tag: String, Text: field.Data}
	case abi.Tagged:
		token, _ := Next(field.Data)
		for token.Tag == Reversed {
			token, _ = Next(unreverse(token.Text))
		}
		return token
	}
	return Token{Tag: Null}
}

// Next returns the token that opens data, and what follows it.
func Next(data string) (Token, string) {
	tag, data := cut(data, 1)
	switch tag := tag[0]; {
	case tag >= Unsigned && tag <= Unsigned+8:
		n, rest := number(data, int(tag-Unsigned), 0)
		return Token{Tag: Unsigned, Bits: n}, rest
	case tag >= Negative && tag < Unsigned:
		n, rest := number(data, int(Unsigned-tag), math.MaxUint64)
		return Token{Tag: Negative, Bits: n + 1}, rest
	case tag == Sized:
		size, rest := varint(data)
		text, rest := cut(rest, size)
		return Token{Tag: String, Text: text}, rest
	case tag == String:
		return escaped(data)
	case tag == Float:
		n, rest := number(data, 8, 0)
		if n&sign == 0 {
			n = ^n ^ sign
		}
		return Token{Tag: Float, Bits: n ^ sign}, rest
	case tag == Reversed:
		text, rest := cut(data, strings.Index(data, "\xff\xff"))
		return Token{Tag: Reversed, Text: text}, rest[2:]
	case tag <= True || tag == List || tag == Object || tag == Variant:
		return Token{Tag: tag, Text: data}, data
	}
	panic(malformed)
}

// Items yields the items of a list, given what follows its tag.
func Items(data string) iter.Seq[abi.Field] {
	return func(yield func(abi.Field) bool) {
		for item := (abi.Field{}); !ends(data); {
			if item, data = Cut(data); !yield(item) {
				return
			}
		}
	}
}

// Members yields the names and the items of an object, given what follows its tag.
func Members(data string) iter.Seq2[string, abi.Field] {
	return func(yield func(string, abi.Field) bool) {
		for item := (abi.Field{}); !ends(data); {
			name, rest := Next(data)
			if item, data = Cut(rest); !yield(name.Text, item) {
				return
			}
		}
	}
}

// Cut returns the item that opens data, whole, and what follows it.
func Cut(data string) (abi.Field, string) {
	// A number's tag gives its size.
	if data != "" && (data[0]-Unsigned <= 8 || data[0] == Float) {
		size := 1 + min(int(data[0]-Unsigned), 8)
		return abi.Field{Data: data[:size], Kind: abi.Tagged}, data[size:]
	}
	token, rest := Next(data)
	if token.Tag == String {
		return abi.Field{Data: token.Text, Kind: abi.Bytes}, rest
	}
	if token.Tag >= List {
		rest = pass(token.Tag, rest, 0)
	}
	return abi.Field{Data: data[:len(data)-len(rest)], Kind: abi.Tagged}, rest
}

// SplitSorted returns the secondary key and the value within a field of the kind [abi.Sorted].
func SplitSorted(data string) (secondary, value abi.Field) {
	word, data := varint(data)
	key, data := cut(data, word>>2)
	return abi.Field{Data: key, Kind: abi.Tagged}, abi.Field{Data: data, Kind: abi.Kind(word & 3)}
}

// pass returns what follows the item that opened with tag.
func pass(tag Tag, rest string, depth int) string {
	if depth > MaxDepth {
		panic(malformed)
	}
	holdsMany := tag == List || tag == Object
	for count := 0; holdsMany && !ends(rest) || tag == Variant && count < 3; count++ {
		token, after := Next(rest)
		rest = pass(token.Tag, after, depth+1)
	}
	if holdsMany {
		return rest[1:]
	}
	return rest
}

func ends(data string) bool { return data != "" && data[0] == End }

func cut(data string, size int) (string, string) {
	if uint(size) > uint(len(data)) {
		panic(malformed)
	}
	return data[:size], data[size:]
}

// number shifts some bytes into n.
func number(data string, size int, n uint64) (uint64, string) {
	if size == 8 {
		return binary.BigEndian.Uint64([]byte(data[:8])), data[8:]
	}
	for i := range size {
		n = n<<8 | uint64(data[i])
	}
	return n, data[size:]
}

func varint(data string) (int, string) {
	n := 0
	for i := range min(len(data), 5) {
		if n |= int(data[i]&0x7f) << (7 * i); data[i] < 0x80 {
			return n, data[i+1:]
		}
	}
	panic(malformed)
}

func escaped(data string) (Token, string) {
	for from := 0; ; {
		text, rest := cut(data[from:], strings.IndexByte(data[from:], 0))
		end := from + len(text)
		if len(rest) > 1 && rest[1] == 0xff {
			from = end + 2
			continue
		}
		if from > 0 {
			text = unescape(data[:end])
		}
		return Token{Tag: String, Text: text}, rest[1:]
	}
}

// unescape builds a string of its own, so that data does not seem to escape to the heap.
func unescape(data string) string {
	var plain strings.Builder
	for i := 0; i < len(data); i++ {
		if plain.WriteByte(data[i]); data[i] == 0 {
			i++
		}
	}
	return plain.String()
}

func unreverse(data string) string {
	item := []byte(data)
	for i := range item {
		item[i] = ^item[i]
	}
	return unescape(string(item))
}
