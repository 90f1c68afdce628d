// Counts how often each word occurs.

import { emit, job, words } from "wasmill";

export default job({
  map(line) {
    for (const word of words(line)) emit(word, 1);
  },
  combiner: "sum",
});
