package wasmill

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestWordsAndFieldsAgreeWithTheStandardLibrary(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 30000 {
		bytes, oneIn := make([]byte, r.IntN(200)), 1+r.IntN(1<<r.IntN(8))
		for i := range bytes {
			if bytes[i] = "a\x00!\x08\xa0\x89\xff"[r.IntN(7)]; r.IntN(oneIn) == 0 {
				bytes[i] = " \t"[r.IntN(2)]
			}
		}
		text := string(bytes)
		want := strings.FieldsFunc(text, func(c rune) bool { return c == ' ' || c == '\t' })
		if got := slices.Collect(Words(text)); !slices.Equal(got, want) {
			t.Fatalf("the words of %q are %q", text, got)
		}
		for _, separator := range []string{"\t", "\x00", "\xff"} {
			if got := slices.Collect(Fields(text, separator[0])); !slices.Equal(got, strings.Split(text, separator)) {
				t.Fatalf("the fields of %q are %q", text, got)
			}
		}
	}
}

func TestScanReadsTheFirstFields(t *testing.T) {
	var user string
	var time int
	line := Line{Text: "ada,x,12,more"}
	if err := line.Scan(',', &user, nil, &time); err != nil || user != "ada" || time != 12 {
		t.Errorf("got %q, %d, %v", user, time, err)
	}
	if err := line.Scan(',', &user, &time); err == nil || err.Error() != `field 2: "x" is not a valid int` {
		t.Errorf("got %v", err)
	}
	if err := line.Scan('\t', nil, nil); err == nil || err.Error() != `expected 2 fields separated by '\t', and found 1` {
		t.Errorf("got %v", err)
	}
}

func TestOnlyFoldersWithAKeyArePartitions(t *testing.T) {
	from := batch{path: "logs/a=1/=x/b=c%2Fd=5%/n=__HIVE_DEFAULT_PARTITION__/A=/e=file"}
	for key, want := range map[string]string{"a": "", "b": "c/d=5%", "n": "none", "e": "none", "": "none"} {
		if value, found := from.Partition(key); found != (want != "none") || found && value != want {
			t.Errorf("%q: got %q, %v", key, value, found)
		}
	}
}
