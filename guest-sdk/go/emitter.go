package wasmill

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"wasmill/internal/abi"
	"wasmill/internal/tagged"
)

const (
	// arenaBytes keeps the output within a core's own cache, with the entries and the input.
	arenaBytes = 32 << 10
	// maxEntries is enough records that the call to the host costs nothing beside them.
	maxEntries = 1024
	// smallInts is how many integers from 0 lie ready at the start of the arena, in two bytes each.
	smallInts = 256
	// fullAt leaves room for a usual record, so that few have to be encoded twice.
	fullAt = arenaBytes - 1<<10
)

// An Emitter takes the records that a function makes.
type Emitter struct {
	// slab is the arena and then the input. Entries may point into either.
	slab []byte
	// used is how much of the arena is taken.
	used  int
	count int
	// room is how many entries Emit may gather with no further look. It is 0 while they are for a named output.
	room    int
	output  string
	entries [maxEntries]abi.Entry
}

var smallIntItems = func() (items [2 * smallInts]byte) {
	for n := range smallInts {
		copy(items[2*n:], tagged.AppendInt(nil, int64(n)))
	}
	return items
}()

// Emit emits a record. A value of nil means that it has only a key. Neither is kept, so both may be used again.
//
// A key or a value is a number, a bool, a string, a []byte, a [time.Time], a slice, an array, a struct or a map of
// such things, or a pointer to one; or a [Tuple], an [Object], an [Item], a [Line] or a [Row]. Anything else ends the
// job. See also [Reverse], [Named], [Sorted] and [SortedBy].
//
// Keys sort by value: numbers as numbers, strings by their bytes, and slices and structs item by item. Give all of a
// job's keys one type: 1, 1.0 and "1" are three keys.
func (e *Emitter) Emit(key, value any) {
	// Calls are dear in Go's WebAssembly, so a record whose bytes all lie in the slab already makes none.
	if text, is := key.(string); is && e.count < e.room && e.holds(text) {
		entry := &e.entries[uint(e.count)%maxEntries]
		entry.Key = e.span(text)
		if n, is := value.(int); is && uint(n-1) < smallInts-1 {
			entry.Value = abi.NewSpan(2*n, 2, abi.Tagged)
			e.count++
			return
		}
		if text, is := value.(string); is && e.holds(text) {
			entry.Value = e.span(text)
			e.count++
			return
		}
	}
	e.EmitTo("", key, value)
}

// EmitTo writes a record straight to the folder output, within the job's output.
func (e *Emitter) EmitTo(output string, key, value any) {
	if len(output)|len(e.output) != 0 && output != e.output {
		e.flush()
		if e.output, e.room = strings.Clone(output), 0; output == "" {
			e.room = maxEntries
		}
	}
	if e.count == maxEntries || e.used > fullAt {
		e.flush()
	}
	var entry abi.Entry
	arena := e.slab[:e.used:arenaBytes]
	arena, entry.Key = e.frame(arena, key, true)
	arena, entry.Value = e.frame(arena, value, false)
	if cap(arena) != arenaBytes {
		e.sendAlone(arena, key, value)
		return
	}
	e.entries[e.count] = entry
	e.count, e.used = e.count+1, len(arena)
}

// sendAlone sends a record that has outgrown the arena, in a batch of its own.
func (e *Emitter) sendAlone(room []byte, key, value any) {
	e.flush()
	bytes, keyKind := appendField(room[:0], key, true)
	keySize := len(bytes)
	bytes, valueKind := appendField(bytes, value, false)
	if len(bytes) > abi.MaxRecordBytes {
		panic(abi.Failure(fmt.Sprintf("a record of %d bytes is larger than the limit of 128 MiB", len(bytes))))
	}
	entry := abi.Entry{Key: abi.NewSpan(0, keySize, keyKind), Value: abi.NewSpan(keySize, len(bytes)-keySize, valueKind)}
	host.Emit(bytes, []abi.Entry{entry}, e.output)
}

// frame places a key or a value, which it appends to the arena unless it lies in the input.
func (e *Emitter) frame(arena []byte, v any, isKey bool) ([]byte, abi.Span) {
	start, kind := len(arena), abi.Bytes
	if n, is := v.(int); is {
		arena = tagged.AppendInt(arena, int64(n))
		return arena, abi.NewSpan(start, len(arena)-start, abi.Tagged)
	}
	text, isText := textOf(v)
	switch {
	case isText && e.holds(text):
		return arena, e.span(text)
	case isText:
		arena = append(arena, text...)
	default:
		arena, kind = appendField(arena, v, isKey)
	}
	return arena, abi.NewSpan(start, len(arena)-start, kind)
}

func textOf(v any) (string, bool) {
	switch v := v.(type) {
	case string:
		return v, true
	case Item:
		return v.field.Data, v.field.Kind == abi.Bytes
	case Line:
		return v.Text, true
	case []byte:
		return view(v), true
	}
	return "", false
}

// appendField appends a whole key or value, and returns its kind.
func appendField(b []byte, v any, isKey bool) ([]byte, abi.Kind) {
	if !isKey {
		switch v := v.(type) {
		case nil:
			return b, abi.Absent
		case Item:
			if v.field.Kind == abi.Absent {
				return b, abi.Absent
			}
		case SortedValue:
			return appendSorted(b, v), abi.Sorted
		}
	}
	start := len(b)
	b = encoder{ordered: isKey}.append(b, v)
	if tag := b[start]; tag == tagged.String || tag == tagged.Sized {
		// Text is the same key whatever its type in Go.
		text, _ := tagged.Next(view(b[start:]))
		return append(b[:start], text.Text...), abi.Bytes
	}
	return b, abi.Tagged
}

func appendSorted(b []byte, sorted SortedValue) []byte {
	start := len(b)
	b = encoder{ordered: true}.append(append(b, 0), sorted.key)
	size := len(b) - start - 1
	b, kind := appendField(b, sorted.value, false)
	if kind == abi.Sorted {
		panic(misplacedSort)
	}
	var header [binary.MaxVarintLen64]byte
	if n := binary.PutUvarint(header[:], uint64(size<<2|int(kind))); n > 1 {
		return slices.Replace(b, start, start+1, header[:n]...)
	}
	b[start] = header[0]
	return b
}

func (e *Emitter) offset(text string) uintptr {
	return uintptr(unsafe.Pointer(unsafe.StringData(text))) - uintptr(unsafe.Pointer(unsafe.SliceData(e.slab)))
}

func (e *Emitter) holds(text string) bool { return e.offset(text) < uintptr(len(e.slab)) }

func (e *Emitter) span(text string) abi.Span {
	return abi.NewSpan(int(e.offset(text)), len(text), abi.Bytes)
}

// use moves to a new slab. Nothing may be pending.
func (e *Emitter) use(slab []byte) {
	e.slab, e.used = slab, copy(slab, smallIntItems[:])
	if e.output == "" {
		e.room = maxEntries
	}
}

func (e *Emitter) flush() {
	if e.count > 0 {
		host.Emit(e.slab, e.entries[:e.count], e.output)
		e.count, e.used = 0, len(smallIntItems)
	}
}
