// Counts how often each word occurs.
package main

import "wasmill"

func job() wasmill.Job {
	return wasmill.Job{Map: countWords, Combiner: wasmill.Sum}
}

func countWords(line wasmill.Line, out *wasmill.Emitter) error {
	for word := range line.Words() {
		out.Emit(word, 1)
	}
	return nil
}

func init() { wasmill.Register(job) }

// Go asks for a main, but it never runs.
func main() {}
