package wasmill

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"wasmill/internal/abi"
)

// maxPendingCounters keeps a job that makes up endless names from hoarding them, when the host would refuse them.
const maxPendingCounters = 256

var (
	host abi.Host
	// counters holds the counts that the host has yet to hear of.
	counters = map[string]*int64{}
)

// Param returns the value of --param name=value, or otherwise if the job has none. It reads text as [As] does. Read
// it once, in set-up.
func Param[T any](name string, otherwise T) (T, error) {
	text, isGiven := connected().Variable(name)
	if !isGiven {
		return otherwise, nil
	}
	value, err := As[T](textItem(text))
	if err != nil {
		return otherwise, fmt.Errorf("--param %s: %w", name, err)
	}
	return value, nil
}

// SideFile returns the content of a --file, by its name, or of a file in an --archive, by archive/path.
func SideFile(path string) ([]byte, error) {
	content, err := fs.ReadFile(SideFiles(), path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the side file %q; add it with --file: %w", path, err)
	}
	return content, nil
}

// SideFiles returns all the side files, to list them or to read one piece by piece.
func SideFiles() fs.FS { return connected().Files() }

// Count adds to a counter. The job reports each counter's total over all its tasks.
func Count(name string, amount int) {
	total := counters[name]
	if total == nil {
		if len(counters) == maxPendingCounters {
			flushCounters()
		}
		total = new(int64)
		counters[strings.Clone(name)] = total
	}
	if sum := *total + int64(amount); sum < *total == (amount < 0) {
		*total = sum
	} else {
		connected().Count(strings.Clone(name), int64(amount))
	}
}

// Logf writes a line to the task's log. Standard output and standard error go there too, but a test does not see them.
func Logf(format string, args ...any) {
	connected().Log(strings.TrimSuffix(fmt.Sprintf(format, args...), "\n") + "\n")
}

// Now reads the job's clock, which starts at its submission or at --time, and ignores real time. So does [time.Now],
// except in a test.
func Now() time.Time { return connected().Now() }

func connected() abi.Host {
	if host == nil {
		panic(abi.Failure("no job is running; in a test, use parameters and side files within the job's functions"))
	}
	return host
}

// connect makes this the host, until the function that it returns is called.
func connect(to abi.Host) func() {
	before := host
	host = to
	return func() {
		host = before
		clear(counters)
	}
}

func flushCounters() {
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		connected().Count(name, *counters[name])
	}
	clear(counters)
}
