package wasmill

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"time"
	_ "time/tzdata" // The sandbox has no time zones of its own.
	"unsafe"

	"wasmill/internal/abi"
)

// These leave room for each other within the 8 KiB that the host keeps of a failure.
const (
	maxMessageBytes = 3 << 10
	maxFrames       = 24
)

// sandbox is the real host.
type sandbox struct{}

// Package-level variables may be made from parameters and side files.
func init() { host = sandbox{} }

//go:wasmexport describe
func exportDescribe() { serve("describe") }

//go:wasmexport map
func exportMap() { serve("map") }

//go:wasmexport combine
func exportCombine() { serve("combine") }

//go:wasmexport reduce
func exportReduce() { serve("reduce") }

//go:wasmexport partition
func exportPartition() { serve("partition") }

//go:wasmimport wasmill_v1 read
func importRead(buffer unsafe.Pointer, capacity uint32, header unsafe.Pointer) uint32

//go:wasmimport wasmill_v1 emit
func importEmit(bytes unsafe.Pointer, size uint32, entries unsafe.Pointer, count uint32, name string)

//go:wasmimport wasmill_v1 count
func importCount(name string, amount int64)

//go:wasmimport wasmill_v1 fail
func importFail(message string)

func serve(function string) {
	defer reportPanic()
	if registered == nil {
		fail("no job is registered; call wasmill.Register from an init function, because main never runs", "main.init")
	}
	switch err := Call(registered, function, sandbox{}).(type) {
	case nil:
	case returned:
		fail(err.Error(), err.functionName())
	default:
		fail(err.Error(), returned{function: registered}.functionName())
	}
}

func reportPanic() {
	switch cause := recover().(type) {
	case nil:
	case abi.Failure:
		fail(cause.Error(), usersFrames())
	default:
		fail(fmt.Sprint("panic: ", cause), usersFrames())
	}
}

// usersFrames is the stack of the panic under way, less the frames of the runtime and of this module.
func usersFrames() string {
	callers := make([]uintptr, 2*maxFrames+16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	var lines []string
	for more := true; more && len(lines) < maxFrames; {
		var frame runtime.Frame
		frame, more = frames.Next()
		root := frame.Function[:max(0, strings.IndexAny(frame.Function, "./"))]
		isInlined := strings.HasPrefix(frame.File, "wasmill@")
		if root != "" && root != "runtime" && root != "wasmill" && !isInlined {
			lines = append(lines, fmt.Sprintf("%s at %s:%d", frame.Function, frame.File, frame.Line))
		}
	}
	return strings.Join(lines, "\n")
}

func fail(message, stack string) {
	importFail(message[:min(len(message), maxMessageBytes)] + "\x00" + stack)
}

func (sandbox) Read(buffer []byte, header *abi.Header) int {
	return int(importRead(unsafe.Pointer(unsafe.SliceData(buffer)), uint32(len(buffer)), unsafe.Pointer(header)))
}

func (sandbox) Emit(bytes []byte, entries []abi.Entry, output string) {
	start := unsafe.Pointer(unsafe.SliceData(bytes))
	importEmit(start, uint32(len(bytes)), unsafe.Pointer(&entries[0]), uint32(len(entries)), output)
}

func (sandbox) Count(name string, amount int64)     { importCount(name, amount) }
func (sandbox) Log(text string)                     { os.Stderr.WriteString(text) }
func (sandbox) Variable(name string) (string, bool) { return os.LookupEnv(name) }
func (sandbox) Files() fs.FS                        { return os.DirFS("/") }
func (sandbox) Now() time.Time                      { return time.Now().UTC() }
