package wasmilltest

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"testing/fstest"
	"time"
	"unsafe"

	"wasmill"
	"wasmill/internal/abi"
	"wasmill/internal/tagged"
)

// batchRecords is the most that the real host puts in a batch of groups.
const batchRecords = 1024

var outputName = regexp.MustCompile(`^[\pL\pN=-][\pL\pN_.=-]*$`)

type record struct {
	key, value abi.Field
	continues  bool
}

// A file's records are lines, groups or, if it has rows, a value that is an object for each.
type file struct {
	input   int
	path    string
	records []record
	hasRows bool
	// read is how many records have been delivered.
	read int
}

// A host answers a function's imports within this process.
type host struct {
	variables map[string]string
	files     fstest.MapFS
	now       time.Time
	unread    []file
	emitted   []record
	outcome   Outcome
}

// call runs one of a job's functions, and returns the records of its main output.
func (h *host) call(job func() wasmill.Job, function string, files ...file) ([]record, error) {
	h.unread, h.emitted = files, nil
	err := wasmill.Call(job, function, h)
	return h.emitted, err
}

func (h *host) Read(buffer []byte, header *abi.Header) int {
	for len(h.unread) > 0 && h.unread[0].read == len(h.unread[0].records) {
		h.unread = h.unread[1:]
	}
	if len(h.unread) == 0 {
		return 0
	}
	file := &h.unread[0]
	batch, described := file.nextBatch()
	if len(batch) <= len(buffer) {
		copy(buffer, batch)
		*header = described
		file.read += int(described.Count)
	}
	return len(batch)
}

func (h *host) Emit(bytes []byte, entries []abi.Entry, output string) {
	copyOf := func(span abi.Span) abi.Field {
		field := span.In(unsafe.String(unsafe.SliceData(bytes), len(bytes)))
		return abi.Field{Data: strings.Clone(field.Data), Kind: field.Kind}
	}
	records := make([]record, len(entries))
	for i, entry := range entries {
		records[i] = record{key: copyOf(entry.Key), value: copyOf(entry.Value)}
	}
	switch {
	case output == "":
		h.emitted = append(h.emitted, records...)
	case outputName.MatchString(output) && len(output) <= 128 && !strings.HasPrefix(output, "part-"):
		h.outcome.Named[output] += lines(records)
	default:
		panic(abi.Failure(fmt.Sprintf("an output cannot be named %q", output)))
	}
}

func (h *host) Variable(name string) (string, bool) {
	value, isGiven := h.variables[name]
	return value, isGiven
}

func (h *host) Count(name string, amount int64) { h.outcome.Counters[name] += amount }
func (h *host) Log(text string)                 { h.outcome.Log += text }
func (h *host) Files() fs.FS                    { return h.files }
func (h *host) Now() time.Time                  { return h.now.UTC() }

// nextBatch lays out the next few records as the ABI's read does.
func (f *file) nextBatch() ([]byte, abi.Header) {
	var bytes, entries []byte
	place := func(spans []byte, field abi.Field, flag bool) []byte {
		span := abi.NewSpan(len(bytes), len(field.Data), field.Kind)
		if bytes = append(bytes, field.Data...); flag {
			span |= abi.Continues
		}
		return binary.LittleEndian.AppendUint64(spans, uint64(span))
	}
	records := f.records[f.read:min(f.read+batchRecords, len(f.records))]
	for _, r := range records {
		if f.hasRows {
			var cells, names []byte
			object := tagged.Open(r.value)
			if object.Tag != tagged.Object {
				panic(abi.Failure("each of Rows must be an Object, a struct or a map"))
			}
			for name, cell := range tagged.Members(object.Text) {
				cells, names = place(cells, cell, false), place(names, text(name), false)
			}
			r = record{text(string(cells)), text(string(names)), strings.HasSuffix(f.path, ".jsonl")}
		}
		entries = place(place(entries, r.key, r.continues), r.value, false)
	}
	bytes = append(bytes, make([]byte, 64+-len(bytes)&(abi.EntryBytes-1))...)
	header := abi.Header{
		Cursor: -1, Count: uint32(len(records)), EntriesAt: uint32(len(bytes)),
		PathLen: uint32(len(f.path)), Input: uint32(f.input),
	}
	if f.read == 0 {
		header.StartsFile = 1
	}
	return append(append(bytes, entries...), f.path...), header
}

func text(data string) abi.Field { return abi.Field{Data: data, Kind: abi.Bytes} }
