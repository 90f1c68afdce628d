package wasmill

import (
	"fmt"
	"iter"
	"math/bits"
	"unsafe"
)

// A Line is one line of input. Emitting it, or any piece of its text, copies nothing.
type Line struct {
	// Text is the line without its ending. It need not be UTF-8.
	Text string
	*batch
	isFirst bool
}

// String returns the line's text.
func (l Line) String() string { return l.Text }

// IsFirst reports whether this is the first line of its file, as a header is.
func (l Line) IsFirst() bool { return l.isFirst }

// Words yields the line's [Words].
func (l Line) Words() iter.Seq[string] { return Words(l.Text) }

// Fields yields the line's [Fields].
func (l Line) Fields(separator byte) iter.Seq[string] { return Fields(l.Text, separator) }

// Scan reads the line's first few [Fields] into the variables that these point to, as [As] reads text. A nil passes
// over a field. Too few fields are an error.
//
//	var user string
//	var time int
//	err := line.Scan('\t', &user, nil, &time)
func (l Line) Scan(separator byte, into ...any) error {
	found := 0
	for field := range l.Fields(separator) {
		if found == len(into) {
			break
		}
		if text, is := into[found].(*string); is {
			*text = field
		} else if err := textItem(field).Decode(into[found]); err != nil {
			return fmt.Errorf("field %d: %w", found+1, err)
		}
		found++
	}
	if found < len(into) {
		return fmt.Errorf("expected %d fields separated by %q, and found %d", len(into), separator, found)
	}
	return nil
}

// Words yields the runs of bytes between spaces and tabs.
func Words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		// A word ends at each blank that follows none, and starts after the blank before that.
		start, afterBlank := 0, uint64(1)
		for block := 0; block <= len(text); block += 64 {
			blanks := matches(text, block, ' '*eachByte, '\t'*eachByte)
			for ends := blanks &^ (blanks<<1 | afterBlank); ends != 0; ends &= ends - 1 {
				from := start
				if before := blanks & (ends&-ends - 1); before != 0 {
					from = block + bits.Len64(before)
				}
				if !yield(piece(text, from, block+bits.TrailingZeros64(ends))) {
					return
				}
			}
			if afterBlank = blanks >> 63; blanks != 0 {
				start = block + bits.Len64(blanks)
			}
		}
	}
}

// Fields yields the pieces between separators, empty ones too. There is no quoting.
func Fields(text string, separator byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, wanted := 0, uint64(separator)*eachByte
		for block := 0; block <= len(text); block += 64 {
			for ends := matches(text, block, wanted, wanted); ends != 0; ends &= ends - 1 {
				end := block + bits.TrailingZeros64(ends)
				if !yield(text[start:end]) {
					return
				}
				start = end + 1
			}
		}
	}
}

const eachByte = 0x0101010101010101

// matches has a bit for each of the 64 bytes from text[from] that is the byte repeated in a or in b, and one for the
// end of the text. It looks at eight bytes at once, because Go has no vector instructions for WebAssembly.
func matches(text string, from int, a, b uint64) uint64 {
	left := len(text) - from
	found := uint64(1) << uint(left)
	if len(text) < 8 {
		for i := range left {
			if text[i] == byte(a) || text[i] == byte(b) {
				found |= 1 << i
			}
		}
		return found
	}
	start, at := unsafe.Pointer(unsafe.StringData(text)), 0
	for whole := min(left, 64) &^ 7; at < whole; at += 8 {
		found |= matchesInWord(load(unsafe.Add(start, from+at)), a, b) << (at & 63)
	}
	if left < 64 {
		// The text's last eight bytes, less those that have been looked at.
		found |= matchesInWord(load(unsafe.Add(start, len(text)-8)), a, b) >> ((8 - left&7) & 63) << (at & 63)
	}
	return found
}

func matchesInWord(word, a, b uint64) uint64 {
	const low = 0x7f * eachByte
	a, b = word^a, word^b
	// The top bit of each byte says that it is zero in a or in b. The product gathers those bits.
	return ^((a&low+low|a)&(b&low+low|b) | low) * 0x0002040810204081 >> 56
}

// load takes the machine to be little-endian, as does the reading of entries.
func load(at unsafe.Pointer) uint64 { return *(*uint64)(at) }

// piece is text[start:end], which must not be empty, without the checks.
func piece(text string, start, end int) string {
	header := struct {
		data unsafe.Pointer
		size int
	}{unsafe.Add(unsafe.Pointer(unsafe.StringData(text)), start), end - start}
	return *(*string)(unsafe.Pointer(&header))
}
