package wasmilltest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strings"

	"wasmill"
)

// A number is what a native combiner works on. It is a float if it has no exact value.
type number struct {
	exact   *big.Int
	rounded float64
}

var errOverflow = errors.New("the sum overflows 64 bits")

// fold does what one of the host's native combiners does.
func fold(combiner wasmill.Combiner) func(wasmill.Item, *wasmill.Values, *wasmill.Emitter) error {
	return func(key wasmill.Item, values *wasmill.Values, out *wasmill.Emitter) error {
		if combiner == wasmill.Tally {
			out.Emit(key, values.Count())
			return nil
		}
		first, _ := values.Next()
		total, err := readNumber(first)
		for item, more := values.Next(); more && err == nil; item, more = values.Next() {
			var next number
			if next, err = readNumber(item); err == nil {
				total, err = total.with(next, combiner)
			}
		}
		switch {
		case total.exact == nil:
			out.Emit(key, total.rounded)
		case total.exact.IsInt64():
			out.Emit(key, total.exact.Int64())
		default:
			out.Emit(key, total.exact.Uint64())
		}
		return err
	}
}

func readNumber(item wasmill.Item) (number, error) {
	rounded, err := wasmill.As[float64](item)
	if err != nil {
		return number{}, fmt.Errorf("%q is not a number", item)
	}
	exact, _ := new(big.Int).SetString(strings.TrimSpace(item.String()), 10)
	return number{exact, rounded}.checked()
}

func (n number) with(next number, combiner wasmill.Combiner) (number, error) {
	areExact := n.exact != nil && next.exact != nil
	// Negated, because Go puts NaN first and the host puts it last.
	order := cmp.Compare(-next.rounded, -n.rounded)
	if areExact {
		order = n.exact.Cmp(next.exact)
	}
	switch sum := n.rounded + next.rounded; {
	case combiner == wasmill.Min && order > 0, combiner == wasmill.Max && order < 0:
		return next, nil
	case combiner != wasmill.Sum:
		return n, nil
	case areExact:
		exact := new(big.Int).Add(n.exact, next.exact)
		sum, _ = exact.Float64()
		return number{exact, sum}.checked()
	case math.IsInf(sum, 0) && !math.IsInf(n.rounded, 0) && !math.IsInf(next.rounded, 0):
		return n, errOverflow
	default:
		return number{nil, sum}, nil
	}
}

func (n number) checked() (number, error) {
	if n.exact != nil && !n.exact.IsInt64() && !n.exact.IsUint64() {
		return n, errOverflow
	}
	return n, nil
}
