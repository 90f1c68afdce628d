// Package abi describes what passes between a guest and its host. It knows nothing of jobs.
package abi

import (
	"io/fs"
	"time"
)

// A Host is all that a function can reach: the sandbox's imports, or a test's stand-in for them.
type Host interface {
	// Read returns the size of the next batch, which it delivers if that fits. At the end it returns 0.
	Read(buffer []byte, header *Header) int
	// Emit takes a batch for the named output, or with no name for the main one.
	Emit(bytes []byte, entries []Entry, output string)
	Count(name string, amount int64)
	Log(text string)
	Variable(name string) (string, bool)
	Files() fs.FS
	Now() time.Time
}

// A Kind says how to read a field's bytes.
type Kind uint8

// The kinds of field.
const (
	Absent Kind = iota
	Bytes
	Tagged
	Sorted
)

// A Field is a key, a value or one of a row's fields.
type Field struct {
	Data string
	Kind Kind
}

// A Span places a field in a batch. It is the ABI's two words: the offset, and then the length and the kind.
type Span uint64

// Continues marks a key that is the same as the one before it, or a row whose file's rows differ in their fields.
const Continues Span = 1 << 63

// An Entry is one record of a batch.
type Entry struct{ Key, Value Span }

// A Header describes the batch that was last read.
type Header struct {
	// Cursor is the index of the record in hand, which the host names if the guest fails.
	Cursor                                       int32
	Count, EntriesAt, PathLen, Input, StartsFile uint32
}

const (
	// Done is the cursor after the last record.
	Done = -2
	// EntryBytes is the size of an [Entry].
	EntryBytes = 16
	// SpanBytes is the size of a [Span].
	SpanBytes = 8
	// MaxRecordBytes bounds a key and its value.
	MaxRecordBytes = 128 << 20
	// PartsVariable tells a partition function how many parts there are.
	PartsVariable = "WASMILL_PARTS"
)

// A Failure is what the SDK panics with where it has no error to return. It ends the job.
type Failure string

func (f Failure) Error() string { return string(f) }

// NewSpan places a field of this size at this offset.
func NewSpan(at, size int, kind Kind) Span {
	return Span(at) | Span(size)<<34 | Span(kind)<<32
}

// In returns the field that s places in a batch's bytes.
func (s Span) In(bytes string) Field {
	at := s & (1<<32 - 1)
	return Field{bytes[at : at+s<<1>>35], Kind(s >> 32 & 3)}
}
