// Word count with no SDK: C's own loop over the bytes, which emits pieces of its input.

#include "abi.h"

__attribute__((export_name("map"))) void map(void) {
  static entry words[ENTRIES];
  for (const entry *line; (line = read_batch());) {
    const char *bytes = buffer;
    size_t count = 0;
    for (const entry *last = line + batch.count; line < last; line++) {
      for (uint32_t at = 16 + line->key_at, end = at + (line->key_word >> 2); at < end; at++) {
        uint32_t start = at;
        while (at < end && bytes[at] != ' ' && bytes[at] != '\t') at++;
        if (at == start) continue;
        words[count++] = (entry){start, (at - start) << 2 | BYTES, 0, 2 << 2 | TAGGED};
        if (count == ENTRIES) host_emit(bytes, 16 + capacity, words, count, "", 0), count = 0;
      }
    }
    host_emit(bytes, 16 + capacity, words, count, "", 0);
  }
}
