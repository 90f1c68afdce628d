package tagged

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"wasmill/internal/abi"
)

// AppendText appends a field as a text output has it: a list's items with tabs between them, those of lists within
// it with commas, and an object as JSON.
func AppendText(b []byte, field abi.Field) []byte {
	if field.Kind != abi.Sorted {
		return appendText(b, field, '\t')
	}
	secondary, value := SplitSorted(field.Data)
	if b = AppendText(b, secondary); value.Kind == abi.Absent {
		return b
	}
	return AppendText(append(b, '\t'), value)
}

func appendText(b []byte, field abi.Field, separator byte) []byte {
	switch token := Open(field); token.Tag {
	case False, True:
		return strconv.AppendBool(b, token.Tag == True)
	case Negative:
		return strconv.AppendInt(b, int64(token.Bits), 10)
	case Unsigned:
		return strconv.AppendUint(b, token.Bits, 10)
	case Float:
		return append(b, floatText(token.Float())...)
	case String:
		return append(b, token.Text...)
	case Object:
		return appendJSON(b, field)
	case Variant:
		name, content := variant(token)
		if b = append(b, name...); Open(content).Tag != Null {
			b = appendText(append(b, separator), content, ',')
		}
	case List:
		start := len(b)
		for item := range Items(token.Text) {
			b = append(appendText(b, item, ','), separator)
		}
		return b[:max(start, len(b)-1)]
	}
	return b
}

func appendJSON(b []byte, field abi.Field) []byte {
	start := len(b)
	switch token := Open(field); {
	case token.Tag == Null:
		return append(b, "null"...)
	case token.Tag == String:
		return appendQuoted(b, token.Text)
	case token.Tag == Float && math.IsInf(token.Float(), 0):
		return append(b, strings.Replace(floatText(token.Float()), "inf", "Infinity", 1)...)
	case token.Tag == List:
		b = append(b, '[')
		for item := range Items(token.Text) {
			b = append(appendJSON(b, item), ',')
		}
		return append(b[:max(start+1, len(b)-1)], ']')
	case token.Tag == Object:
		b = append(b, '{')
		for name, item := range Members(token.Text) {
			b = append(appendMember(b, name, item), ',')
		}
		return append(b[:max(start+1, len(b)-1)], '}')
	case token.Tag == Variant:
		name, content := variant(token)
		if Open(content).Tag == Null {
			return appendQuoted(b, name)
		}
		return append(appendMember(append(b, '{'), name, content), '}')
	}
	return appendText(b, field, ',')
}

func appendMember(b []byte, name string, item abi.Field) []byte {
	return appendJSON(append(appendQuoted(b, name), ':'), item)
}

// appendQuoted makes a byte that is not UTF-8 a lone surrogate, as the host does.
func appendQuoted(b []byte, s string) []byte {
	b = append(b, '"')
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		switch at := strings.IndexByte("\"\\\n\r\t", s[0]); {
		case at >= 0:
			b = append(b, '\\', `"\nrt`[at])
		case r < ' ':
			b = fmt.Appendf(b, `\u%04x`, r)
		case r == utf8.RuneError && size == 1:
			b = fmt.Appendf(b, `\udc%02x`, s[0])
		default:
			b = append(b, s[:size]...)
		}
		s = s[size:]
	}
	return append(b, '"')
}

func variant(token Token) (string, abi.Field) {
	_, rest := Next(token.Text)
	name, rest := Next(rest)
	content, _ := Cut(rest)
	return name.Text, content
}

func floatText(f float64) string {
	switch size := math.Abs(f); {
	case math.IsInf(f, 0):
		return strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(f, 'f', -1, 64), "+"))
	case size != 0 && size < 1e-5 || size >= 1e16:
		return strings.Replace(strconv.FormatFloat(f, 'e', -1, 64), "e-0", "e-", 1)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}
