package wasmill

import (
	"fmt"
	"strconv"
	"strings"
	"unsafe"

	"wasmill/internal/abi"
)

// minInputBytes lets small batches share a slab.
const minInputBytes = 64 << 10

// An input reads batches into slabs, each of which is an arena for output and then room for input. No input is ever
// written over: that is what lets a job have it as strings, with no copy, and keep them.
type input struct {
	header abi.Header
	// room is what is left of the slab.
	room []byte
	*batch
	entries []abi.Entry
	out     Emitter
}

// A batch is the bytes of some records, and the file that they are from.
type batch struct {
	bytes string
	input int
	path  string
}

// Input returns the position of the --input flag that the record came from, from 0.
func (b *batch) Input() int { return b.input }

// Path returns the path of the record's file, relative to its input.
func (b *batch) Path() string { return b.path }

// Partition returns the value of the folder key=value in the record's path, if there is one and it is not null.
func (b *batch) Partition(key string) (string, bool) {
	value, found := "", false
	for folder := range Fields(b.path[:max(0, strings.LastIndexByte(b.path, '/'))], '/') {
		if name, text, is := strings.Cut(folder, "="); is && name != "" && strings.EqualFold(unescapePath(name), key) {
			value, found = text, true
		}
	}
	if value == "__HIVE_DEFAULT_PARTITION__" {
		return "", false
	}
	return unescapePath(value), found
}

// unescapePath lets a % that no two hexadecimal digits follow stand for itself.
func unescapePath(text string) string {
	before, after, found := strings.Cut(text, "%")
	if !found {
		return text
	}
	if n, err := strconv.ParseUint(after[:min(2, len(after))], 16, 8); err == nil && len(after) >= 2 {
		return before + string([]byte{byte(n)}) + unescapePath(after[2:])
	}
	return before + "%" + unescapePath(after)
}

func (in *input) open() *Emitter {
	in.out.use(make([]byte, arenaBytes))
	return &in.out
}

// advance replaces the batch with the next. It returns false at the end of the input.
func (in *input) advance() bool {
	in.out.flush()
	in.entries = nil
	size := host.Read(in.room, &in.header)
	if size > len(in.room) {
		slab := make([]byte, arenaBytes+max(alignUp(size), minInputBytes))
		in.out.use(slab)
		in.room = slab[arenaBytes:]
		size = host.Read(in.room, &in.header)
	}
	if size == 0 {
		return false
	}
	bytes, header := view(in.room[:size]), &in.header
	in.room = in.room[alignUp(size):]
	in.entries = unsafe.Slice((*abi.Entry)(unsafe.Pointer(unsafe.StringData(bytes[header.EntriesAt:]))), header.Count)
	path := bytes[header.EntriesAt+header.Count*abi.EntryBytes:][:header.PathLen]
	// A copy of the path, because jobs keep paths.
	in.batch = &batch{bytes, int(header.Input), strings.Clone(path)}
	return true
}

func (in *input) eachLine(visit func(Line, *Emitter) error) error {
	for in.advance() {
		line := Line{batch: in.batch, isFirst: in.header.StartsFile != 0}
		for i := range in.entries {
			in.header.Cursor = int32(i)
			line.Text = in.entries[i].Key.In(in.bytes).Data
			if err := visit(line, &in.out); err != nil {
				return err
			}
			line.isFirst = false
		}
	}
	return nil
}

func (in *input) eachRow(visit func(Row, *Emitter) error) error {
	return in.eachEntry(func(entry abi.Entry) error {
		return visit(Row{in.batch, entry}, &in.out)
	})
}

func (in *input) eachKey(partition func(Item, int) (int, error)) error {
	parts, err := Param(abi.PartsVariable, 1)
	if err != nil {
		return err
	}
	return in.eachEntry(func(entry abi.Entry) error {
		part, err := partition(Item{entry.Key.In(in.bytes)}, parts)
		if err == nil && uint(part) >= uint(parts) {
			return fmt.Errorf("it chose part %d, and the parts are 0 to %d", part, parts-1)
		}
		in.out.Emit(part, nil)
		return err
	})
}

func (in *input) eachEntry(visit func(abi.Entry) error) error {
	for in.advance() {
		for i, entry := range in.entries {
			in.header.Cursor = int32(i)
			if err := visit(entry); err != nil {
				return err
			}
		}
	}
	return nil
}

func alignUp(size int) int { return (size + abi.EntryBytes - 1) &^ (abi.EntryBytes - 1) }

// view returns bytes as a string. They must not change while it is in use.
func view(bytes []byte) string { return unsafe.String(unsafe.SliceData(bytes), len(bytes)) }
