// A word count straight on the ABI, to show what the Go SDK costs.
package main

import "unsafe"

//go:wasmimport wasmill_v1 read
func read(buffer unsafe.Pointer, capacity uint32, header unsafe.Pointer) uint32

//go:wasmimport wasmill_v1 emit
func emit(bytes unsafe.Pointer, size uint32, entries unsafe.Pointer, count uint32, name string)

const (
	kindBytes  = 1
	kindTagged = 2
	// The input follows a tagged 1, which is every record's value.
	inputAt = 16
)

func send(bytes []byte, entries [][4]uint32) {
	emit(unsafe.Pointer(&bytes[0]), uint32(len(bytes)), unsafe.Pointer(unsafe.SliceData(entries)), uint32(len(entries)), "")
}

//go:wasmexport describe
func describe() {
	send([]byte("functionmapcombinersum"), [][4]uint32{
		{0, 8<<2 | kindBytes, 8, 3<<2 | kindBytes},
		{11, 8<<2 | kindBytes, 19, 3<<2 | kindBytes},
	})
}

//go:wasmexport map
func countWords() {
	var header [6]uint32
	buffer, out := make([]byte, inputAt+1), make([][4]uint32, 0, 1024)
	for {
		size := int(read(unsafe.Pointer(&buffer[inputAt]), uint32(len(buffer)-inputAt), unsafe.Pointer(&header)))
		if size == 0 {
			return
		}
		if inputAt+size > len(buffer) {
			buffer = make([]byte, inputAt+2*size)
			buffer[0], buffer[1] = 0x15, 1
			continue
		}
		for _, entry := range unsafe.Slice((*[4]uint32)(unsafe.Pointer(&buffer[inputAt+header[2]])), header[1]) {
			at := inputAt + int(entry[0])
			line := buffer[at : at+int(entry[1]>>2)]
			for i := 0; i < len(line); i++ {
				start := i
				for i < len(line) && line[i] != ' ' && line[i] != '\t' {
					i++
				}
				if i == start {
					continue
				}
				if len(out) == cap(out) {
					send(buffer, out)
					out = out[:0]
				}
				out = append(out, [4]uint32{uint32(at + start), uint32(i-start)<<2 | kindBytes, 0, 2<<2 | kindTagged})
			}
		}
		send(buffer, out)
		out = out[:0]
	}
}

func main() {}
