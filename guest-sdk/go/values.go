package wasmill

import (
	"iter"

	"wasmill/internal/abi"
	"wasmill/internal/tagged"
)

// Values are the values of one key. They stream in, so they need not fit in memory and can be read only once.
//
// They come by secondary key, and then in the order of the input.
type Values struct {
	in *input
	// next is the index of the next record in the batch.
	next int
	// atStart says that this record opens the group, and so is to be read although it continues none.
	atStart   bool
	secondary abi.Field
}

// Each yields the remaining values, each as a T. One that cannot be read as a T ends the job; to handle that
// yourself, use [Values.All] and [As].
func Each[T any](values *Values) iter.Seq[T] {
	return func(yield func(T) bool) {
		for item, more := values.Next(); more; item, more = values.Next() {
			var value T
			if err := item.Decode(&value); err != nil {
				panic(abi.Failure("cannot read a value: " + err.Error()))
			}
			if !yield(value) {
				return
			}
		}
	}
}

// All yields the remaining values.
func (v *Values) All() iter.Seq[Item] {
	return func(yield func(Item) bool) {
		for item, more := v.Next(); more && yield(item); item, more = v.Next() {
		}
	}
}

// Next returns the next value, or false after the last.
func (v *Values) Next() (Item, bool) {
	in := v.in
	if v.next == len(in.entries) && !v.refill() {
		return Item{}, false
	}
	entry := &in.entries[v.next]
	if entry.Key&abi.Continues == 0 && !v.atStart {
		return Item{}, false
	}
	in.header.Cursor = int32(v.next)
	v.next, v.atStart, v.secondary.Kind = v.next+1, false, abi.Absent
	value := entry.Value.In(in.bytes)
	if value.Kind == abi.Sorted {
		if v.secondary, value = tagged.SplitSorted(value.Data); value.Kind == abi.Absent {
			value = v.secondary
		}
	}
	return Item{value}, true
}

// SecondaryKey returns what the value last read was sorted by, which is null if it had no secondary key.
func (v *Values) SecondaryKey() Item { return Item{v.secondary} }

// Count passes the remaining values, and returns how many there were.
func (v *Values) Count() int {
	count := 0
	for range v.All() {
		count++
	}
	return count
}

func (v *Values) refill() bool {
	v.next = 0
	for v.in.advance() {
		if len(v.in.entries) > 0 {
			return true
		}
	}
	return false
}

func (in *input) eachGroup(visit func(Item, *Values, *Emitter) error) error {
	values := &Values{in: in}
	for values.next < len(in.entries) || values.refill() {
		in.header.Cursor, values.atStart = int32(values.next), true
		if err := visit(Item{in.entries[values.next].Key.In(in.bytes)}, values, &in.out); err != nil {
			return err
		}
		values.Count()
	}
	return nil
}
