// The least that a word count needs of docs/abi.md, with no SDK.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  uint32_t key_at, key_word, value_at, value_word;
} entry;
typedef struct {
  uint32_t cursor, count, entries_at, path_len, input, starts_file;
} header;

#define IMPORT(name) __attribute__((import_module("wasmill_v1"), import_name(name)))
IMPORT("read") size_t host_read(char *buffer, size_t capacity, header *header);
IMPORT("emit")
void host_emit(const char *bytes, size_t len, const entry *entries, size_t count, const char *name, size_t name_len);

enum { BYTES = 1, TAGGED = 2, ENTRIES = 1024 };

// The integer 1 as a tagged item, and then the batch in hand.
static char *buffer;
static size_t capacity;
static header batch;

// The first of the next batch's entries, or NULL at the end.
static const entry *read_batch(void) {
  size_t size;
  while ((size = host_read(buffer ? buffer + 16 : NULL, capacity, &batch)) > capacity) {
    buffer = realloc(buffer, 16 + (capacity = 2 * size));
    memcpy(buffer, "\x15\x01", 2);
  }
  return size ? (const entry *)(void *)(buffer + 16 + batch.entries_at) : NULL;
}

__attribute__((export_name("describe"))) void describe(void) {
  static const entry declared[] = {{0, 8 << 2 | BYTES, 8, 3 << 2 | BYTES}, {11, 8 << 2 | BYTES, 19, 3 << 2 | BYTES}};
  host_emit("functionmapcombinersum", 22, declared, 2, "", 0);
}
