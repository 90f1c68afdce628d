// The Wasmill SDK for C11 and C++20: docs/c-sdk.md is its manual, and docs/abi.md says what it speaks.
//
//   static void map(wm_text line) {
//     for (wm_words words = wm_words_of(line); wm_next_word(&words);) wm_emit(words.word, 1);
//   }
//   WM_JOB(.map = map, .combiner = WM_SUM)
//
// Each part knows only those above it: the host, text, values, tagged items, batches, the task, the job, and C++.
// An interpreter needs no job: it calls wm_next_record, wm_next_group, wm_emit_raw and wm_finish itself.
#ifndef WASMILL_H
#define WASMILL_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __wasm_simd128__
#include <wasm_simd128.h>
#endif

#ifdef __cplusplus
#include <array>
#include <concepts>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#define WM_EXTERN extern "C"
#define WM_OPTIONAL = {}
#else
#define WM_EXTERN extern
#define WM_OPTIONAL
#endif

// With no lines of their own, so that a stack names the job's line that called them.
#ifdef __clang__
#define WM_INLINE static inline __attribute__((always_inline, nodebug))
#else
#define WM_INLINE static inline __attribute__((always_inline))
#endif
#define WM_APART static __attribute__((noinline, unused))
#define WM_PRINTF __attribute__((format(printf, 1, 2)))
#define WM_LIKELY(condition) __builtin_expect(!!(condition), 1)

// ---------------------------------------------------------------------------------------------------------------------
// The host

enum { WM_MAX_RECORD = 128 << 20, WM_MAX_DEPTH = 128 };

typedef enum { WM_ABSENT, WM_BYTES, WM_TAGGED, WM_WITH_SECONDARY } wm_kind;
// An offset, and `length << 2 | kind`. Bit 31 of a key's word has a meaning for the whole record.
typedef struct __attribute__((packed, may_alias)) {
  uint32_t at, word;
} wm_span;
typedef struct __attribute__((packed, may_alias)) {
  wm_span key, value;
} wm_entry;
typedef struct {
  volatile int32_t cursor;
  uint32_t count, entries_at, path_len, input, starts_file;
} wm_header;

// In a test wasmill_test.h defines these, and under WASMILL_HOST_PROVIDED whoever includes this does.
#if defined(__wasm__) && !defined(WASMILL_HOST_PROVIDED)
#define WM_IMPORT(name) WM_EXTERN __attribute__((import_module("wasmill_v1"), import_name(name)))
#else
#define WM_IMPORT(name) WM_EXTERN
#endif
WM_IMPORT("read") size_t wm_host_read(char *buffer, size_t capacity, wm_header *header);
WM_IMPORT("emit")
void wm_host_emit(const char *bytes, size_t len, const wm_entry *entries, size_t count, const char *name,
                  size_t name_len);
WM_IMPORT("count") void wm_host_count(const char *name, size_t len, int64_t amount);
WM_IMPORT("fail") void wm_host_fail(const char *message, size_t len);

#ifdef __wasm__
static inline const char *wm_host_param(const char *name) { return getenv(name); }
static inline FILE *wm_host_open(const char *path) { return fopen(path, "rb"); }
static inline FILE *wm_host_log(void) { return stdout; }
#else
WM_EXTERN const char *wm_host_param(const char *name);
WM_EXTERN FILE *wm_host_open(const char *path);
WM_EXTERN FILE *wm_host_log(void);
#endif

// Ends the job with a message, as printf would write it. The host adds the line or key in hand.
WM_APART WM_PRINTF __attribute__((noreturn, cold)) void wm_fail(const char *format, ...) {
  char message[4096];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  fflush(wm_host_log());
  wm_host_fail(message, strlen(message));
  abort();
}

WM_APART void *wm_allocate(void *old, size_t size) {
  void *memory = realloc(old, size ? size : 1);
  if (!memory) wm_fail("there is no memory for %zu more bytes; raise --memory", size);
  return memory;
}

// Bytes that grow. Start with zeros, and free `bytes`.
typedef struct {
  char *bytes;
  size_t len, capacity;
} wm_buffer;

// Short copies are made as one of this size, so every buffer has as much to spare.
enum { WM_SLACK = 16 };

// Where `more` bytes can be written, at the end.
WM_INLINE char *wm_room(wm_buffer *buffer, size_t more) {
  if (!WM_LIKELY(buffer->len + more + WM_SLACK <= buffer->capacity)) {
    buffer->capacity = buffer->len + buffer->len / 2 + more + 8 * WM_SLACK;
    buffer->bytes = (char *)wm_allocate(buffer->bytes, buffer->capacity);
  }
  return buffer->bytes + buffer->len;
}

// In WebAssembly a copy of unknown length is a call to the host, which a short one is not worth.
WM_INLINE void wm_copy(char *to, const char *from, size_t len) {
  if (len > 16) {
    memcpy(to, from, len);
  } else if (len >= 8) {
    memcpy(to, from, 8), memcpy(to + len - 8, from + len - 8, 8);
  } else if (len >= 4) {
    memcpy(to, from, 4), memcpy(to + len - 4, from + len - 4, 4);
  } else if (len) {
    to[0] = from[0], to[len / 2] = from[len / 2], to[len - 1] = from[len - 1];
  }
}

static inline void wm_append(wm_buffer *buffer, const char *bytes, size_t len) {
  wm_copy(wm_room(buffer, len), bytes, len);
  buffer->len += len;
}

WM_INLINE void wm_append_byte(wm_buffer *buffer, unsigned byte) {
  *wm_room(buffer, 1) = (char)byte;
  buffer->len++;
}

// A key or a value as it travels.
typedef struct {
  const char *bytes;
  size_t len;
  wm_kind kind;
} wm_raw;
// A row's spans point into `bytes`. It is open if its file's rows differ in their fields.
typedef struct {
  const char *bytes;
  const wm_span *cells, *names;
  size_t count;
  bool is_open;
} wm_row;
// Text that had to be decoded. Its bytes follow this.
typedef struct wm_decoded {
  struct wm_decoded *next;
  const char *source;
  size_t len;
} wm_decoded;
typedef struct {
  char *name;
  size_t len;
  int64_t amount;
} wm_counter_slot;

// `shared` holds the integers below 256, an arena for output, and then the input. Entries may point anywhere in it, so
// output that is a piece of the input is never copied, and is flushed before the input is replaced. These sizes keep
// all that within a core's own cache.
enum { WM_ARENA_AT = 512, WM_INPUT_AT = 32 << 10, WM_ENTRIES = 1024, WM_COUNTER_SLOTS = 256 };

typedef struct {
  char *shared, *input;
  size_t input_size, arena_end;
  wm_header header;
  // The records of the batch that are still to come, and the one in hand.
  const wm_entry *next, *end, *record;
  // A named output keeps `quick_end` at the first entry, so the quick path need not ask which output is in use.
  wm_entry *unused, *quick_end, entries[WM_ENTRIES];
  wm_buffer output, key_draft, value_draft, group_key, last_value;
  wm_kind last_kind;
  bool group_is_new;
  wm_row row;
  wm_decoded *of_batch, *of_batch_before, *of_group;
  wm_counter_slot counters[WM_COUNTER_SLOTS];
} wm_state;

// Weak, so that all of a module's files share one.
__attribute__((weak)) wm_state wm_task;

// ---------------------------------------------------------------------------------------------------------------------
// Text

// A line, a word or a field. It need not be UTF-8, and no zero ends it: print it with `"%.*s", WM_SHOW(text)`.
#ifdef __cplusplus
typedef std::string_view wm_text;
WM_INLINE wm_text wm_text_at(const char *bytes, size_t len) { return {bytes, len}; }
WM_INLINE const char *wm_data(wm_text text) { return text.data(); }
WM_INLINE size_t wm_size(wm_text text) { return text.size(); }
#else
typedef struct {
  const char *data;
  size_t size;
} wm_text;
WM_INLINE wm_text wm_text_at(const char *bytes, size_t len) { return (wm_text){bytes, len}; }
WM_INLINE const char *wm_data(wm_text text) { return text.data; }
WM_INLINE size_t wm_size(wm_text text) { return text.size; }
#endif
#define WM_SHOW(text) (int)wm_size(text), wm_data(text)

WM_INLINE wm_text wm_text_of(const char *string) { return wm_text_at(string, strlen(string)); }

WM_INLINE bool wm_same(wm_text a, wm_text b) {
  return wm_size(a) == wm_size(b) && (!wm_size(a) || !memcmp(wm_data(a), wm_data(b), wm_size(a)));
}

WM_INLINE bool wm_equals(wm_text text, const char *string) { return wm_same(text, wm_text_of(string)); }

WM_INLINE bool wm_starts_with(wm_text text, const char *start) {
  return wm_size(text) >= strlen(start) && wm_equals(wm_text_at(wm_data(text), strlen(start)), start);
}

WM_INLINE bool wm_ends_with(wm_text text, const char *end) {
  size_t len = strlen(end);
  return wm_size(text) >= len && wm_equals(wm_text_at(wm_data(text) + wm_size(text) - len, len), end);
}

// The text without the spaces, tabs and line endings round it.
static inline wm_text wm_trim(wm_text text) {
  const char *start = wm_data(text), *end = start + wm_size(text);
  while (start < end && memchr(" \t\r\n\f", *start, 5)) start++;
  while (start < end && memchr(" \t\r\n\f", end[-1], 5)) end--;
  return wm_text_at(start, (size_t)(end - start));
}

static inline bool wm_same_letters(wm_text a, wm_text b) {
  if (wm_size(a) != wm_size(b)) return false;
  for (size_t at = 0; at < wm_size(a); at++) {
    int one = wm_data(a)[at], other = wm_data(b)[at], small = one | 32;
    if (one != other && (small != (other | 32) || small < 'a' || small > 'z')) return false;
  }
  return true;
}

// The length of the UTF-8 character at `at`. If there is none, minus the number of bytes that began like one.
static inline int wm_character(const uint8_t *at, const uint8_t *end) {
  int len = *at < 0x80 ? 1 : *at < 0xc2 ? -1 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : *at < 0xf5 ? 4 : -1;
  // The second byte's range shuts out overlong forms, surrogates and all above U+10FFFF.
  int low = *at == 0xe0 ? 0xa0 : *at == 0xf0 ? 0x90 : 0x80, high = *at == 0xed ? 0x9f : *at == 0xf4 ? 0x8f : 0xbf;
  for (int next = 1; next < len; next++, low = 0x80, high = 0xbf)
    if (at + next == end || at[next] < low || at[next] > high) return -next;
  return len;
}

static inline bool wm_is_utf8(wm_text text) {
  const uint8_t *at = (const uint8_t *)wm_data(text), *end = at + wm_size(text);
  for (int len = 0; at < end; at += len) {
    uint64_t word = UINT64_MAX;
    if (end - at >= 8) memcpy(&word, at, 8);
    if ((len = word & 0x8080808080808080u ? wm_character(at, end) : 8) < 0) return false;
  }
  return true;
}

WM_INLINE bool wm_is_in_input(const char *bytes) {
  return (uintptr_t)bytes - (uintptr_t)wm_task.input < wm_task.input_size;
}

// Bit `i` is set where `bytes[i]` is `a` or `b`. Bits from `len` up are unspecified.
WM_INLINE uint64_t wm_matches(const char *bytes, size_t len, char a, char b) {
  uint64_t bits = 0;
#ifdef __wasm_simd128__
  // To read beyond the text is harmless unless memory ends there, and the input has padding after it.
  if (WM_LIKELY(len >= 64 || wm_is_in_input(bytes) || (uintptr_t)bytes % 65536 - 1 < 65536 - 64)) {
#pragma clang loop unroll(full)
    for (int at = 0; at < 64; at += 16) {
      v128_t lane = wasm_v128_load(bytes + at);
      v128_t found = wasm_v128_or(wasm_i8x16_eq(lane, wasm_i8x16_splat(a)), wasm_i8x16_eq(lane, wasm_i8x16_splat(b)));
      bits |= (uint64_t)wasm_i8x16_bitmask(found) << at;
    }
    return bits;
  }
#pragma clang loop unroll(disable) vectorize(disable)
#endif
  for (size_t at = 0; at < len && at < 64; at++) bits |= (uint64_t)(bytes[at] == a || bytes[at] == b) << at;
  return bits;
}

WM_INLINE uint64_t wm_bits_below(size_t len) { return len >= 64 ? UINT64_MAX : ((uint64_t)1 << len) - 1; }

WM_INLINE unsigned wm_take_lowest(uint64_t *bits) {
  unsigned lowest = (unsigned)__builtin_ctzll(*bits);
  *bits &= *bits - 1;
  return lowest;
}

// `edges` has a bit for each place in the 64 bytes at `block` where a word starts or ends.
typedef struct {
  wm_text word;
  const char *block;
  size_t left;
  uint64_t edges, ends_in_word;
} wm_words;

WM_INLINE void wm_scan_words(wm_words *words) {
  uint64_t in_word = ~wm_matches(words->block, words->left, ' ', '\t') & wm_bits_below(words->left);
  words->edges = in_word ^ (in_word << 1 | words->ends_in_word);
  words->ends_in_word = in_word >> 63;
}

WM_INLINE bool wm_find_edge(wm_words *words) {
  while (!WM_LIKELY(words->edges)) {
    if (words->left < 64) return false;
    words->block += 64, words->left -= 64;
    wm_scan_words(words);
  }
  return true;
}

// The runs of bytes between spaces and tabs. Each wm_next_word puts one in `word`.
WM_INLINE wm_words wm_words_of(wm_text text) {
  wm_words words = {text, wm_data(text), wm_size(text), 0, 0};
  wm_scan_words(&words);
  return words;
}

WM_INLINE bool wm_next_word(wm_words *words) {
  if (!wm_find_edge(words)) return false;
  const char *start = words->block + wm_take_lowest(&words->edges);
  wm_find_edge(words);
  words->word = wm_text_at(start, (size_t)(words->block + wm_take_lowest(&words->edges) - start));
  return true;
}

typedef struct {
  wm_text field;
  const char *bytes;
  size_t len, block, start;
  uint64_t found;
  char separator;
} wm_fields;

WM_INLINE void wm_scan_fields(wm_fields *fields) {
  size_t left = fields->len - fields->block;
  fields->found = wm_matches(fields->bytes + fields->block, left, fields->separator, fields->separator);
  fields->found &= wm_bits_below(left);
}

// The pieces between separators, empty ones too, with no quoting. Each wm_next_field puts one in `field`.
WM_INLINE wm_fields wm_fields_of(wm_text text, char separator) {
  wm_fields fields = {text, wm_data(text), wm_size(text), 0, 0, 0, separator};
  wm_scan_fields(&fields);
  return fields;
}

WM_INLINE bool wm_next_field(wm_fields *fields) {
  while (!fields->found && fields->block + 64 < fields->len) fields->block += 64, wm_scan_fields(fields);
  if (!fields->found && fields->start > fields->len) return false;
  size_t end = fields->found ? fields->block + wm_take_lowest(&fields->found) : fields->len;
  fields->field = wm_text_at(fields->bytes + fields->start, end - fields->start);
  fields->start = end + 1;
  return true;
}

// Puts the first fields in `columns`, and returns how many there were, up to `most`.
WM_INLINE size_t wm_split(wm_text text, char separator, wm_text *columns, size_t most) {
  size_t count = 0;
  for (wm_fields fields = wm_fields_of(text, separator); count < most && wm_next_field(&fields);)
    columns[count++] = fields.field;
  return count;
}

// The same, but too few fields end the job.
WM_INLINE void wm_columns(wm_text text, char separator, wm_text *columns, size_t count) {
  size_t found = wm_split(text, separator, columns, count);
  if (found == count) return;
  if (separator == '\t') wm_fail("expected %zu fields separated by tabs, and found %zu", count, found);
  wm_fail("expected %zu fields separated by '%c', and found %zu", count, separator, found);
}

static inline bool wm_contains(wm_text text, const char *wanted) {
  if (!*wanted) return true;
  for (wm_fields after = wm_fields_of(text, *wanted); wm_next_field(&after) && after.start <= after.len;)
    if (wm_starts_with(wm_text_at(after.bytes + after.start, after.len - after.start), wanted + 1)) return true;
  return false;
}

// ---------------------------------------------------------------------------------------------------------------------
// Values

// WM_NONE is the lack of a value, and an integer is a WM_UINT only above INT64_MAX. A WM_VARIANT is a Rust enum: its
// items are an index, a name and the content.
typedef enum {
  WM_NONE,
  WM_NULL,
  WM_BOOL,
  WM_INT,
  WM_UINT,
  WM_FLOAT,
  WM_TEXT,
  WM_LIST,
  WM_OBJECT,
  WM_VARIANT,
  WM_REVERSE,
  WM_SORTED
} wm_type;

// What `data` points to: other values, bytes that last as the record does or as its group does, or a wm_row.
typedef enum { WM_BUILT, WM_OF_RECORD, WM_OF_KEY, WM_OF_ROW } wm_form;

// A key, a value, a row or a part of one. It borrows what it holds. Look only at its `type`.
typedef struct {
  wm_type type;
  wm_form form;
  const void *data;
  size_t len;
  uint64_t bits;
} wm_value;

WM_INLINE wm_value wm_make(wm_type type, wm_form form, const void *data, size_t len, uint64_t bits) {
  wm_value value = {type, form, data, len, bits};
  return value;
}

WM_INLINE wm_value wm_none(void) { return wm_make(WM_NONE, WM_BUILT, NULL, 0, 0); }
WM_INLINE wm_value wm_null(void) { return wm_make(WM_NULL, WM_BUILT, NULL, 0, 0); }
WM_INLINE wm_value wm_bool(bool flag) { return wm_make(WM_BOOL, WM_BUILT, NULL, 0, flag); }
WM_INLINE wm_value wm_int(int64_t number) { return wm_make(WM_INT, WM_BUILT, NULL, 0, (uint64_t)number); }
WM_INLINE wm_value wm_uint(uint64_t number) {
  return wm_make(number >> 63 ? WM_UINT : WM_INT, WM_BUILT, NULL, 0, number);
}
WM_INLINE wm_value wm_bytes(const void *bytes, size_t len) { return wm_make(WM_TEXT, WM_BUILT, bytes, len, 0); }
WM_INLINE wm_value wm_list(const wm_value *items, size_t count) { return wm_make(WM_LIST, WM_BUILT, items, count, 0); }

WM_INLINE wm_value wm_float(double number) {
  wm_value value = wm_make(WM_FLOAT, WM_BUILT, NULL, 0, 0);
  memcpy(&value.bits, &number, 8);
  return value;
}

// Names and their values alternate in `items`.
WM_INLINE wm_value wm_object(const wm_value *items, size_t count) {
  if (count % 2) wm_fail("an object needs a value after each name");
  return wm_make(WM_OBJECT, WM_BUILT, items, count, 0);
}

WM_INLINE wm_value wm_of_value(wm_value value) { return value; }
WM_INLINE wm_value wm_of_text(wm_text text) { return wm_bytes(wm_data(text), wm_size(text)); }
WM_INLINE wm_value wm_of_string(const char *string) { return string ? wm_of_text(wm_text_of(string)) : wm_null(); }

// wm_of(x) is any number, bool, string, wm_text or wm_value as a wm_value. Every macro below applies it.
#ifdef __cplusplus
WM_INLINE wm_value wm_of(wm_value value) { return value; }
WM_INLINE wm_value wm_of(wm_text text) { return wm_of_text(text); }
WM_INLINE wm_value wm_of(const char *string) { return wm_of_string(string); }
WM_INLINE wm_value wm_of(std::nullptr_t) { return wm_null(); }
WM_INLINE wm_value wm_of(std::floating_point auto number) { return wm_float((double)number); }
template <std::integral T>
  requires(!std::same_as<T, char> && sizeof(T) <= 8)
WM_INLINE wm_value wm_of(T number) {
  if constexpr (std::same_as<T, bool>) return wm_bool(number);
  else return std::signed_integral<T> ? wm_int((int64_t)number) : wm_uint((uint64_t)number);
}
template <class T> WM_INLINE wm_value wm_of(const std::optional<T> &maybe) { return maybe ? wm_of(*maybe) : wm_null(); }
#define WM_ARRAY(...) std::data(std::initializer_list<wm_value>{__VA_ARGS__})
#else
#define wm_of(x)                                                                                                       \
  _Generic((x),                                                                                                        \
      wm_value: wm_of_value,                                                                                           \
      wm_text: wm_of_text,                                                                                             \
      char *: wm_of_string,                                                                                            \
      const char *: wm_of_string,                                                                                      \
      bool: wm_bool,                                                                                                   \
      float: wm_float,                                                                                                 \
      double: wm_float,                                                                                                \
      signed char: wm_int,                                                                                             \
      short: wm_int,                                                                                                   \
      int: wm_int,                                                                                                     \
      long: wm_int,                                                                                                    \
      long long: wm_int,                                                                                               \
      unsigned char: wm_uint,                                                                                          \
      unsigned short: wm_uint,                                                                                         \
      unsigned: wm_uint,                                                                                               \
      unsigned long: wm_uint,                                                                                          \
      unsigned long long: wm_uint)(x)
#define WM_ARRAY(...) ((const wm_value[]){__VA_ARGS__})
#endif

// These borrow a temporary array, so write them within the call that takes them. Each takes up to 24 arguments.
#define wm_tuple(...) wm_list(WM_VALUES(__VA_ARGS__), WM_ARITY(__VA_ARGS__))
#define wm_named(...) wm_object(WM_VALUES(__VA_ARGS__), WM_ARITY(__VA_ARGS__))
// An item that sorts backwards.
#define wm_reverse(item) wm_make(WM_REVERSE, WM_BUILT, WM_VALUES(item), 1, 0)
// Values that reach the reduce in their own order, or in that of a secondary key.
#define wm_sorted(value) wm_sorted_by(value, wm_none())
#define wm_sorted_by(secondary, value) wm_make(WM_SORTED, WM_BUILT, WM_VALUES(secondary, value), 2, 0)

#define WM_JOIN(a, b) WM_JOIN_NOW(a, b)
#define WM_JOIN_NOW(a, b) a##b
#define WM_VALUES(...) WM_ARRAY(WM_JOIN(WM_OF_, WM_ARITY(__VA_ARGS__))(__VA_ARGS__))
#define WM_ARITY(...)                                                                                                  \
  WM_25TH(__VA_ARGS__, 24, 23, 22, 21, 20, 19, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define WM_25TH(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, ...) y
#define WM_OF_1(a) wm_of(a)
#define WM_OF_2(a, b) wm_of(a), wm_of(b)
#define WM_OF_3(a, b, c) WM_OF_2(a, b), wm_of(c)
#define WM_OF_4(a, b, c, d) WM_OF_2(a, b), WM_OF_2(c, d)
#define WM_OF_5(a, ...) wm_of(a), WM_OF_4(__VA_ARGS__)
#define WM_OF_6(a, ...) wm_of(a), WM_OF_5(__VA_ARGS__)
#define WM_OF_7(a, ...) wm_of(a), WM_OF_6(__VA_ARGS__)
#define WM_OF_8(a, ...) wm_of(a), WM_OF_7(__VA_ARGS__)
#define WM_OF_9(a, ...) wm_of(a), WM_OF_8(__VA_ARGS__)
#define WM_OF_10(a, ...) wm_of(a), WM_OF_9(__VA_ARGS__)
#define WM_OF_11(a, ...) wm_of(a), WM_OF_10(__VA_ARGS__)
#define WM_OF_12(a, ...) wm_of(a), WM_OF_11(__VA_ARGS__)
#define WM_OF_13(a, ...) wm_of(a), WM_OF_12(__VA_ARGS__)
#define WM_OF_14(a, ...) wm_of(a), WM_OF_13(__VA_ARGS__)
#define WM_OF_15(a, ...) wm_of(a), WM_OF_14(__VA_ARGS__)
#define WM_OF_16(a, ...) wm_of(a), WM_OF_15(__VA_ARGS__)
#define WM_OF_17(a, ...) wm_of(a), WM_OF_16(__VA_ARGS__)
#define WM_OF_18(a, ...) wm_of(a), WM_OF_17(__VA_ARGS__)
#define WM_OF_19(a, ...) wm_of(a), WM_OF_18(__VA_ARGS__)
#define WM_OF_20(a, ...) wm_of(a), WM_OF_19(__VA_ARGS__)
#define WM_OF_21(a, ...) wm_of(a), WM_OF_20(__VA_ARGS__)
#define WM_OF_22(a, ...) wm_of(a), WM_OF_21(__VA_ARGS__)
#define WM_OF_23(a, ...) wm_of(a), WM_OF_22(__VA_ARGS__)
#define WM_OF_24(a, ...) wm_of(a), WM_OF_23(__VA_ARGS__)

WM_INLINE wm_text wm_text_in(wm_value value) { return wm_text_at((const char *)value.data, value.len); }

WM_APART __attribute__((noreturn, cold)) void wm_mismatch(const char *wanted, wm_value found) {
  static const char *const names[] = {"no value",        "a null",        "a bool", "an integer", "an integer",
                                      "a float",         "text",          "a list", "an object",  "an enum",
                                      "a reversed item", "a sorted value"};
  if (found.type == WM_INT) wm_fail("expected %s, and found %lld", wanted, (long long)found.bits);
  if (found.type == WM_UINT) wm_fail("expected %s, and found %llu", wanted, (unsigned long long)found.bits);
  if (found.type != WM_TEXT) wm_fail("expected %s, and found %s", wanted, names[found.type]);
  wm_fail("expected %s, and found \"%.*s\"", wanted, (int)(found.len < 80 ? found.len : 80), (const char *)found.data);
}

// Decimal text as an integer, or a null if it is not one of 64 bits. Spaces round it are ignored.
static inline wm_value wm_parse_int(wm_text text) {
  if (!wm_size(text) || *wm_data(text) <= ' ' || wm_data(text)[wm_size(text) - 1] <= ' ') text = wm_trim(text);
  const char *at = wm_data(text), *end = at + wm_size(text);
  bool is_negative = at < end && *at == '-';
  at += is_negative || (at < end && *at == '+');
  if (at == end) return wm_null();
  uint64_t size = 0;
  for (; at < end; at++) {
    unsigned digit = (unsigned)(*at - '0');
    if (digit > 9 || (size >= UINT64_MAX / 10 && (size > UINT64_MAX / 10 || digit > UINT64_MAX % 10))) return wm_null();
    size = size * 10 + digit;
  }
  return !is_negative ? wm_uint(size) : size <= (uint64_t)1 << 63 ? wm_int((int64_t)(0 - size)) : wm_null();
}

// Decimal text as a float, or a null if it is not one.
WM_APART wm_value wm_parse_float(wm_text text) {
  text = wm_trim(text);
  char few[64], *copy = wm_size(text) < sizeof few ? few : (char *)wm_allocate(NULL, wm_size(text) + 1), *end;
  wm_copy(copy, wm_data(text), wm_size(text));
  copy[wm_size(text)] = 0;
  double number = strtod(copy, &end);
  bool is_valid = end != copy && end == copy + wm_size(text) && !strpbrk(copy, "xX(");
  if (copy != few) free(copy);
  return is_valid ? wm_float(number) : wm_null();
}

// Each of these takes a value or text, parses text where it must, and ends the job if it finds anything else.
#define wm_to_int(x) wm_read_int(wm_of(x))
#define wm_to_uint(x) wm_read_uint(wm_of(x))
#define wm_to_float(x) wm_read_float(wm_of(x))
#define wm_to_bool(x) wm_read_bool(wm_of(x))
#define wm_to_text(x) wm_read_text(wm_of(x))
// Whether there is a null or no value; whether there is that, or text of nothing but spaces, as CSV has for a null.
#define wm_is_null(x) (wm_of(x).type <= WM_NULL)
#define wm_is_blank(x) wm_read_blank(wm_of(x))

WM_INLINE int64_t wm_read_int(wm_value value) {
  wm_value number = value.type == WM_TEXT ? wm_parse_int(wm_text_in(value)) : value;
  if (number.type != WM_INT) wm_mismatch("a signed 64-bit integer", value);
  return (int64_t)number.bits;
}

WM_INLINE uint64_t wm_read_uint(wm_value value) {
  wm_value number = value.type == WM_TEXT ? wm_parse_int(wm_text_in(value)) : value;
  if (number.type != (number.bits >> 63 ? WM_UINT : WM_INT)) wm_mismatch("an unsigned 64-bit integer", value);
  return number.bits;
}

static inline double wm_read_float(wm_value value) {
  wm_value number = value.type == WM_TEXT ? wm_parse_float(wm_text_in(value)) : value;
  if (number.type == WM_INT) return (double)(int64_t)number.bits;
  if (number.type == WM_UINT) return (double)number.bits;
  if (number.type != WM_FLOAT) wm_mismatch("a number", value);
  double result;
  memcpy(&result, &number.bits, 8);
  return result;
}

static inline bool wm_read_bool(wm_value value) {
  if (value.type == WM_BOOL) return value.bits;
  wm_text text = value.type == WM_TEXT ? wm_trim(wm_text_in(value)) : wm_text_of("");
  bool is_true = wm_same_letters(text, wm_text_of("true"));
  if (!is_true && !wm_same_letters(text, wm_text_of("false"))) wm_mismatch("a bool", value);
  return is_true;
}

WM_INLINE wm_text wm_read_text(wm_value value) {
  if (value.type != WM_TEXT) wm_mismatch("text", value);
  return wm_text_in(value);
}

static inline bool wm_read_blank(wm_value value) {
  return value.type <= WM_NULL || (value.type == WM_TEXT && !wm_size(wm_trim(wm_text_in(value))));
}

// ---------------------------------------------------------------------------------------------------------------------
// Reading tagged items

enum {
  WM_TAG_END = 0x00,
  WM_TAG_NULL = 0x01,
  WM_TAG_FALSE = 0x02,
  WM_TAG_TRUE = 0x03,
  WM_TAG_ZERO = 0x14,
  WM_TAG_FLOAT = 0x21,
  WM_TAG_TEXT = 0x30,
  WM_TAG_SIZED_TEXT = 0x31,
  WM_TAG_LIST = 0x40,
  WM_TAG_OBJECT = 0x41,
  WM_TAG_VARIANT = 0x50,
  WM_TAG_REVERSE = 0x60,
};

typedef struct {
  const char *at, *end;
  wm_form form;
} wm_reader;

WM_INLINE const char *wm_take(wm_reader *reader, size_t len) {
  if (len > (size_t)(reader->end - reader->at)) wm_fail("a tagged field is cut short");
  return (reader->at += len) - len;
}

WM_INLINE unsigned wm_take_byte(wm_reader *reader) { return (uint8_t)*wm_take(reader, 1); }

WM_INLINE uint64_t wm_take_number(wm_reader *reader, size_t len) {
  uint64_t number = 0;
  for (const char *at = wm_take(reader, len); at < reader->at; at++) number = number << 8 | (uint8_t)*at;
  return number;
}

static inline uint32_t wm_take_varint(wm_reader *reader) {
  for (uint32_t number = 0, shift = 0;; shift += 7) {
    unsigned byte = wm_take_byte(reader);
    number |= (byte & 0x7f) << (shift & 31);
    if (byte < 0x80) return number;
  }
}

// Undoes the escaping of zeros, after inverting each byte by `mask`. The result lasts as long as its source does.
WM_APART wm_text wm_unescape(const char *source, size_t len, int mask, wm_form form) {
  wm_decoded **chain = form == WM_OF_KEY ? &wm_task.of_group : &wm_task.of_batch;
  // A group has no bound, so its key is decoded only once.
  for (wm_decoded *known = form == WM_OF_KEY ? *chain : NULL; known; known = known->next)
    if (known->source == source) return wm_text_at((char *)(known + 1), known->len);
  wm_decoded *decoded = (wm_decoded *)wm_allocate(NULL, sizeof *decoded + len);
  char *bytes = (char *)(decoded + 1), *to = bytes;
  for (size_t at = 0; at < len; at++) at += !(*to++ = (char)(source[at] ^ mask));
  decoded->next = *chain, decoded->source = source, decoded->len = (size_t)(to - bytes);
  *chain = decoded;
  return wm_text_at(bytes, decoded->len);
}

static inline void wm_forget(wm_decoded **chain) {
  for (wm_decoded *next; *chain; *chain = next) next = (*chain)->next, free(*chain);
}

WM_INLINE void wm_check_depth(int depth) {
  if (depth > WM_MAX_DEPTH) wm_fail("a key or value is nested more than %d deep", WM_MAX_DEPTH);
}

// One that holds others is only passed over, and keeps all of its bytes.
WM_APART wm_value wm_take_item(wm_reader *reader, int depth) {
  const char *start = reader->at;
  unsigned tag = wm_take_byte(reader);
  if (tag - WM_TAG_ZERO <= 8) return wm_uint(wm_take_number(reader, tag - WM_TAG_ZERO));
  if (WM_TAG_ZERO - tag <= 8) {
    size_t len = WM_TAG_ZERO - tag;
    return wm_int((int64_t)(0 - (~wm_take_number(reader, len) & wm_bits_below(8 * len))));
  }
  wm_type type;
  switch (tag) {
  case WM_TAG_NULL: return wm_null();
  case WM_TAG_FALSE:
  case WM_TAG_TRUE: return wm_bool(tag == WM_TAG_TRUE);
  case WM_TAG_FLOAT: {
    uint64_t bits = wm_take_number(reader, 8);
    return wm_make(WM_FLOAT, WM_BUILT, NULL, 0, bits >> 63 ? bits << 1 >> 1 : ~bits);
  }
  case WM_TAG_SIZED_TEXT: {
    size_t len = wm_take_varint(reader);
    return wm_bytes(wm_take(reader, len), len);
  }
  case WM_TAG_TEXT:
    for (bool has_zeros = false;; has_zeros = true, reader->at++) {
      while (wm_take_byte(reader)) continue;
      if (reader->at < reader->end && *reader->at == (char)0xff) continue;
      size_t len = (size_t)(reader->at - start - 2);
      return has_zeros ? wm_of_text(wm_unescape(start + 1, len, 0, reader->form)) : wm_bytes(start + 1, len);
    }
  case WM_TAG_REVERSE:
    while (wm_take_byte(reader) != 0xff || wm_take_byte(reader) != 0xff) continue;
    type = WM_REVERSE;
    break;
  case WM_TAG_VARIANT:
    wm_check_depth(depth);
    for (int item = 0; item < 3; item++) wm_take_item(reader, depth + 1);
    type = WM_VARIANT;
    break;
  case WM_TAG_LIST:
  case WM_TAG_OBJECT:
    wm_check_depth(depth);
    while (wm_take_byte(reader) != WM_TAG_END) reader->at--, wm_take_item(reader, depth + 1);
    type = tag == WM_TAG_LIST ? WM_LIST : WM_OBJECT;
    break;
  default: wm_fail("a tagged field has an unknown tag");
  }
  return wm_make(type, reader->form, start, (size_t)(reader->at - start), 0);
}

WM_INLINE wm_raw wm_raw_of(const char *bytes, size_t len, wm_kind kind) {
  wm_raw raw = {bytes, len, kind};
  return raw;
}

WM_INLINE wm_raw wm_raw_at(const char *bytes, wm_span span) {
  return wm_raw_of(bytes + span.at, span.word << 1 >> 3, (wm_kind)(span.word & 3));
}

// Takes the secondary key off a value that has one.
static inline wm_raw wm_take_secondary(wm_raw *value) {
  wm_reader reader = {value->bytes, value->bytes + value->len, WM_OF_RECORD};
  uint32_t word = wm_take_varint(&reader);
  wm_raw secondary = wm_raw_of(wm_take(&reader, word >> 2), word >> 2, WM_TAGGED);
  *value = wm_raw_of(reader.at, (size_t)(reader.end - reader.at), (wm_kind)(word & 3));
  return secondary;
}

// A sorted value opens as its value, or as its secondary key if that is all it has.
WM_INLINE wm_value wm_open(wm_raw raw, wm_form form) {
  if (raw.kind == WM_WITH_SECONDARY) {
    wm_raw secondary = wm_take_secondary(&raw);
    if (raw.kind == WM_ABSENT) raw = secondary;
  }
  if (raw.kind != WM_TAGGED) return raw.kind == WM_BYTES ? wm_bytes(raw.bytes, raw.len) : wm_none();
  if (raw.len == 2 && *raw.bytes == WM_TAG_ZERO + 1) return wm_int((uint8_t)raw.bytes[1]);
  if (raw.len >= 2 && (*raw.bytes | 1) == WM_TAG_OBJECT)
    return wm_make(*raw.bytes == WM_TAG_LIST ? WM_LIST : WM_OBJECT, form, raw.bytes, raw.len, 0);
  wm_reader reader = {raw.bytes, raw.bytes + raw.len, form};
  return wm_take_item(&reader, 0);
}

// What wm_reverse was given.
static inline wm_value wm_unreverse(wm_value reversed) {
  if (reversed.type != WM_REVERSE) wm_mismatch("a reversed item", reversed);
  if (reversed.form == WM_BUILT) return *(const wm_value *)reversed.data;
  wm_text item = wm_unescape((const char *)reversed.data + 1, reversed.len - 3, -1, reversed.form);
  return wm_open(wm_raw_of(wm_data(item), wm_size(item), WM_TAGGED), reversed.form);
}

WM_INLINE wm_value wm_cell(const wm_row *row, size_t index) {
  wm_raw cell = wm_raw_at(row->bytes, row->cells[index]);
  return cell.kind == WM_ABSENT ? wm_null() : wm_open(cell, WM_OF_RECORD);
}

WM_INLINE wm_text wm_cell_name(const wm_row *row, size_t index) {
  return wm_text_at(row->bytes + row->names[index].at, row->names[index].word >> 2);
}

WM_INLINE wm_value wm_of_row(const wm_row *row) { return wm_make(WM_OBJECT, WM_OF_ROW, row, row->count, 0); }

typedef struct {
  wm_value item;
  wm_text name;
  wm_value of;
  size_t at;
} wm_items;

// What a list, object or row holds. Each wm_next_item puts one in `item`, with its `name` if it has one.
static inline wm_items wm_items_of(wm_value value) {
  if (value.type < WM_LIST || value.type > WM_VARIANT) wm_mismatch("a list or an object", value);
  wm_items items = {wm_none(), wm_text_of(""), value, value.form == WM_OF_RECORD || value.form == WM_OF_KEY};
  return items;
}

static inline bool wm_next_item(wm_items *items) {
  const wm_value *of = &items->of, *built = (const wm_value *)of->data;
  if (items->at >= of->len) return false;
  if (of->form == WM_OF_ROW) {
    items->name = wm_cell_name((const wm_row *)of->data, items->at);
    items->item = wm_cell((const wm_row *)of->data, items->at++);
  } else if (of->form == WM_BUILT) {
    if (of->type == WM_OBJECT) items->name = wm_read_text(built[items->at++]);
    items->item = built[items->at++];
  } else {
    const char *bytes = (const char *)of->data;
    wm_reader reader = {bytes + items->at, bytes + of->len, of->form};
    if (*reader.at == WM_TAG_END) return false;
    if (of->type == WM_OBJECT) items->name = wm_read_text(wm_take_item(&reader, 0));
    items->item = wm_take_item(&reader, 0);
    items->at = (size_t)(reader.at - bytes);
  }
  return true;
}

// Takes apart a list of exactly `count` items.
static inline void wm_unpack(wm_value list, wm_value *items, size_t count) {
  if (list.type != WM_LIST) wm_mismatch("a list", list);
  size_t found = 0;
  for (wm_items each = wm_items_of(list); wm_next_item(&each); found++)
    if (found < count) items[found] = each.item;
  if (found != count) wm_fail("expected a list of %zu items, and found one of %zu", count, found);
}

// The index of the row's last field of exactly this name, or -1.
WM_INLINE long wm_find_cell(const wm_row *row, wm_text name) {
  long index = (long)row->count;
  while (index-- && !wm_same(wm_cell_name(row, (size_t)index), name)) continue;
  return index;
}

// People retype a header in another letter case. In JSON that makes another field.
WM_APART wm_value wm_get_slowly(wm_value object, wm_text name) {
  if (object.type != WM_OBJECT) wm_mismatch("an object", object);
  bool is_closed = object.form == WM_OF_ROW && !((const wm_row *)object.data)->is_open;
  wm_value found = wm_null();
  size_t alike = 0;
  for (wm_items each = wm_items_of(object); wm_next_item(&each);)
    if (is_closed ? wm_same_letters(each.name, name) : wm_same(each.name, name)) found = each.item, alike++;
  if (!is_closed || alike == 1) return found;
  char names[2048] = "none";
  size_t len = 0;
  for (wm_items each = wm_items_of(object); len < sizeof names && wm_next_item(&each);)
    len += (size_t)snprintf(names + len, sizeof names - len, "%s\"%.*s\"", len ? ", " : "", WM_SHOW(each.name));
  wm_fail("there is no field \"%.*s\"; the row has %s", WM_SHOW(name), names);
}

// The field of a row or an object. One that is lacking is a null, but ends the job in a format with fixed columns.
WM_INLINE wm_value wm_get(wm_value object, const char *name) {
  long index = object.form == WM_OF_ROW ? wm_find_cell((const wm_row *)object.data, wm_text_of(name)) : -1;
  return index < 0 ? wm_get_slowly(object, wm_text_of(name)) : wm_cell((const wm_row *)object.data, (size_t)index);
}

// ---------------------------------------------------------------------------------------------------------------------
// Writing tagged items. They are `ordered` in keys and secondary keys.

WM_INLINE void wm_put_number(wm_buffer *out, unsigned tag, uint64_t number, unsigned len) {
  char *to = wm_room(out, 9);
  number = __builtin_bswap64(number << ((64 - 8 * len) & 63));
  *to = (char)tag, memcpy(to + 1, &number, 8);
  out->len += 1 + len;
}

static inline void wm_put_integer(wm_buffer *out, bool is_negative, uint64_t size) {
  unsigned len = size ? 8 - (unsigned)__builtin_clzll(size) / 8 : 0;
  wm_put_number(out, is_negative ? WM_TAG_ZERO - len : WM_TAG_ZERO + len, is_negative ? ~size : size, len);
}

static inline void wm_put_varint(wm_buffer *out, size_t number) {
  for (; number >= 0x80; number >>= 7) wm_append_byte(out, number % 0x80 | 0x80);
  wm_append_byte(out, (unsigned)number);
}

static inline void wm_put_text(wm_buffer *out, wm_text text, bool ordered) {
  if (wm_size(text) > WM_MAX_RECORD) wm_fail("text of %zu bytes is larger than the limit of 128 MiB", wm_size(text));
  wm_append_byte(out, ordered ? WM_TAG_TEXT : WM_TAG_SIZED_TEXT);
  if (!ordered) {
    wm_put_varint(out, wm_size(text));
    wm_append(out, wm_data(text), wm_size(text));
    return;
  }
  for (wm_fields pieces = wm_fields_of(text, 0); wm_next_field(&pieces);) {
    wm_append(out, wm_data(pieces.field), wm_size(pieces.field));
    wm_append_byte(out, 0);
    if (pieces.start <= pieces.len) wm_append_byte(out, 0xff);
  }
}

// Makes the ordered item that was written from `start` sort backwards.
static inline void wm_reverse_from(wm_buffer *out, size_t start) {
  size_t from = out->len, more = 3;
  if (out->bytes[start] == WM_TAG_REVERSE) wm_fail("an item cannot be reversed twice");
  for (size_t at = start; at < from; at++) more += !out->bytes[at];
  char *to = wm_room(out, more) + more;
  out->len += more;
  *--to = (char)0xff, *--to = (char)0xff;
  while (from > start) {
    char byte = out->bytes[--from];
    if (!byte) *--to = 0;
    *--to = (char)~byte;
  }
  *--to = WM_TAG_REVERSE;
}

// Puts the header before a secondary key, which is all that `out` holds after one spare byte. The value must follow.
static inline void wm_close_secondary(wm_buffer *out, wm_kind value_kind) {
  size_t len = out->len - 1, word = len << 2 | value_kind, header = 1;
  while (header < 5 && word >> 7 * header) header++;
  if (header > 1) wm_room(out, header), memmove(out->bytes + header, out->bytes + 1, len);
  out->len = 0;
  wm_put_varint(out, word);
  out->len += len;
}

WM_APART void wm_put(wm_buffer *out, const wm_value *value, bool ordered, int depth) {
  const uint64_t sign = (uint64_t)1 << 63, infinity = (uint64_t)0x7ff << 52;
  uint64_t bits = value->bits;
  size_t start = out->len;
  if (value->form == WM_OF_KEY || (value->form == WM_OF_RECORD && (!ordered || value->type == WM_REVERSE))) {
    wm_append(out, (const char *)value->data, value->len);
    return;
  }
  wm_check_depth(depth);
  switch (value->type) {
  case WM_NONE:
  case WM_NULL: wm_append_byte(out, WM_TAG_NULL); break;
  case WM_BOOL: wm_append_byte(out, bits ? WM_TAG_TRUE : WM_TAG_FALSE); break;
  case WM_INT: wm_put_integer(out, bits & sign, bits & sign ? 0 - bits : bits); break;
  case WM_UINT: wm_put_integer(out, false, bits); break;
  case WM_FLOAT:
    // There is one NaN, which sorts last, and in a key there is one zero.
    bits = (bits & ~sign) > infinity ? (uint64_t)0x7ff8 << 48 : ordered && bits == sign ? 0 : bits;
    wm_put_number(out, WM_TAG_FLOAT, bits & sign ? ~bits : bits | sign, 8);
    break;
  case WM_TEXT: wm_put_text(out, wm_text_in(*value), ordered); break;
  case WM_REVERSE:
    wm_put(out, (const wm_value *)value->data, true, depth);
    wm_reverse_from(out, start);
    break;
  case WM_SORTED: wm_fail("only the whole of a value can be sorted");
  default:
    wm_append_byte(out, value->type == WM_LIST     ? WM_TAG_LIST
                        : value->type == WM_OBJECT ? WM_TAG_OBJECT
                                                   : WM_TAG_VARIANT);
    for (wm_items each = wm_items_of(*value); wm_next_item(&each);) {
      if (value->type == WM_OBJECT) wm_put_text(out, each.name, ordered);
      wm_put(out, &each.item, ordered, depth + 1);
    }
    if (value->type != WM_VARIANT) wm_append_byte(out, WM_TAG_END);
  }
}

// A whole key or value as it travels: where it lies already, or else in `draft`.
WM_INLINE wm_raw wm_frame(wm_buffer *draft, const wm_value *whole, bool is_key) {
  if (whole->type == WM_TEXT) return wm_raw_of((const char *)whole->data, whole->len, WM_BYTES);
  if (whole->type == WM_NONE && !is_key) return wm_raw_of("", 0, WM_ABSENT);
  draft->len = 0;
  if (whole->type != WM_SORTED || is_key) {
    wm_put(draft, whole, is_key, 0);
    return wm_raw_of(draft->bytes, draft->len, WM_TAGGED);
  }
  const wm_value *secondary = (const wm_value *)whole->data, *value = secondary + 1;
  wm_append_byte(draft, 0);
  wm_put(draft, secondary, true, 0);
  wm_close_secondary(draft, value->type == WM_NONE ? WM_ABSENT : value->type == WM_TEXT ? WM_BYTES : WM_TAGGED);
  if (value->type == WM_TEXT) wm_append(draft, (const char *)value->data, value->len);
  else if (value->type != WM_NONE) wm_put(draft, value, false, 0);
  return wm_raw_of(draft->bytes, draft->len, WM_WITH_SECONDARY);
}

// ---------------------------------------------------------------------------------------------------------------------
// Batches out

WM_INLINE wm_span wm_span_of(size_t at, size_t len, wm_kind kind) {
  wm_span span = {(uint32_t)at, (uint32_t)(len << 2 | kind)};
  return span;
}

static inline void wm_make_shared(size_t input_size) {
  wm_task.shared = (char *)wm_allocate(wm_task.shared, WM_INPUT_AT + input_size);
  wm_task.input = wm_task.shared + WM_INPUT_AT, wm_task.input_size = input_size;
  for (int number = 0; number < 256; number++)
    wm_task.shared[2 * number] = (char)(WM_TAG_ZERO + !!number), wm_task.shared[2 * number + 1] = (char)number;
}

// Hands the host what has been emitted.
WM_APART void wm_flush(void) {
  size_t count = wm_task.unused ? (size_t)(wm_task.unused - wm_task.entries) : 0,
         size = WM_INPUT_AT + wm_task.input_size;
  if (!wm_task.shared) wm_make_shared(0);
  wm_task.unused = wm_task.entries, wm_task.arena_end = WM_ARENA_AT;
  wm_task.quick_end = wm_task.entries + (wm_task.output.len ? 0 : WM_ENTRIES);
  if (count) wm_host_emit(wm_task.shared, size, wm_task.entries, count, wm_task.output.bytes, wm_task.output.len);
}

WM_INLINE wm_span wm_place(wm_raw raw) {
  if (wm_is_in_input(raw.bytes)) return wm_span_of((size_t)(raw.bytes - wm_task.shared), raw.len, raw.kind);
  wm_copy(wm_task.shared + wm_task.arena_end, raw.bytes, raw.len);
  return wm_span_of((wm_task.arena_end += raw.len) - raw.len, raw.len, raw.kind);
}

WM_APART void wm_emit_alone(wm_raw key, wm_raw value) {
  if (key.len > WM_MAX_RECORD || value.len > WM_MAX_RECORD - key.len)
    wm_fail("a record of %llu bytes is larger than the limit of 128 MiB", (unsigned long long)key.len + value.len);
  char *bytes = (char *)wm_allocate(NULL, key.len + value.len);
  wm_copy(bytes, key.bytes, key.len), wm_copy(bytes + key.len, value.bytes, value.len);
  wm_entry entry = {wm_span_of(0, key.len, key.kind), wm_span_of(key.len, value.len, value.kind)};
  wm_host_emit(bytes, key.len + value.len, &entry, 1, wm_task.output.bytes, wm_task.output.len);
  free(bytes);
}

// Emits a record as it travels. The main output's name is empty.
WM_INLINE void wm_emit_raw(wm_text output, wm_raw key, wm_raw value) {
  if (!wm_same(output, wm_text_at(wm_task.output.bytes, wm_task.output.len))) {
    wm_flush();
    wm_task.output.len = 0;
    wm_append(&wm_task.output, wm_data(output), wm_size(output));
    wm_flush();
  }
  uint64_t copied = (uint64_t)(wm_is_in_input(key.bytes) ? 0 : key.len) + (wm_is_in_input(value.bytes) ? 0 : value.len);
  if (!wm_task.unused || wm_task.unused == wm_task.entries + WM_ENTRIES || wm_task.arena_end + copied > WM_INPUT_AT) {
    wm_flush();
    if (WM_ARENA_AT + copied > WM_INPUT_AT) {
      wm_emit_alone(key, value);
      return;
    }
  }
  wm_entry *entry = wm_task.unused++;
  entry->key = wm_place(key), entry->value = wm_place(value);
}

WM_APART void wm_emit_slowly(wm_text output, wm_value key, wm_value value) {
  wm_emit_raw(output, wm_frame(&wm_task.key_draft, &key, true), wm_frame(&wm_task.value_draft, &value, false));
}

// Whether it lies in the shared buffer already, and if so where.
WM_INLINE bool wm_point_at(wm_value value, wm_span *span) {
  if (value.type == WM_TEXT && wm_is_in_input((const char *)value.data))
    *span = wm_span_of((size_t)((const char *)value.data - wm_task.input) + WM_INPUT_AT, value.len, WM_BYTES);
  else if (value.type == WM_INT && value.bits < 256)
    *span = wm_span_of(2 * (size_t)value.bits, value.bits ? 2 : 1, WM_TAGGED);
  else return false;
  return true;
}

WM_INLINE void wm_emit_values(wm_value key, wm_value value) {
  wm_span key_span, value_span = {0, WM_ABSENT};
  wm_entry *entry = wm_task.unused;
  if (WM_LIKELY(entry < wm_task.quick_end && wm_point_at(key, &key_span) &&
                (value.type == WM_NONE || wm_point_at(value, &value_span)))) {
    wm_task.unused = entry + 1;
    entry->key = key_span, entry->value = value_span;
  } else {
    // Copies, so that the compiler builds them in memory only here.
    wm_emit_slowly(wm_text_of(""), wm_make(key.type, key.form, key.data, key.len, key.bits),
                   wm_make(value.type, value.form, value.data, value.len, value.bits));
  }
}

// wm_emit(key, value) or wm_emit(key). A piece of the input is not copied, and all else is at once.
#define wm_emit(...) wm_emit_values(WM_RECORD(__VA_ARGS__))
// The same, straight to the folder `output` within the job's output.
#define wm_emit_to(output, ...) wm_emit_slowly(wm_text_of(output), WM_RECORD(__VA_ARGS__))
#define WM_RECORD(...) WM_JOIN(WM_RECORD_OF_, WM_ARITY(__VA_ARGS__))(__VA_ARGS__)
#define WM_RECORD_OF_1(key) wm_of(key), wm_none()
#define WM_RECORD_OF_2(key, value) wm_of(key), wm_of(value)

// ---------------------------------------------------------------------------------------------------------------------
// Batches in

WM_APART bool wm_next_batch(void) {
  wm_flush();
  wm_forget(&wm_task.of_batch);
  wm_task.next = wm_task.end = wm_task.record = NULL;
  size_t size;
  while ((size = wm_host_read(wm_task.input, wm_task.input_size, &wm_task.header)) > wm_task.input_size)
    wm_make_shared(size + size / 4);
  if (!size) return false;
  wm_task.next = (const wm_entry *)(wm_task.input + wm_task.header.entries_at);
  wm_task.end = wm_task.next + wm_task.header.count;
  return true;
}

WM_INLINE bool wm_has_record(void) {
  while (!WM_LIKELY(wm_task.next != wm_task.end))
    if (!wm_next_batch()) return false;
  return true;
}

// Takes the next record in hand, and tells the host, in case of a trap. What the last one lent is gone.
WM_INLINE bool wm_next_record(void) {
  if (!wm_has_record()) return false;
  wm_task.record = wm_task.next++;
  wm_task.header.cursor = (int32_t)wm_task.header.count - 1 - (int32_t)(wm_task.end - wm_task.next);
  return true;
}

WM_INLINE wm_raw wm_raw_key(void) { return wm_raw_at(wm_task.input, wm_task.record->key); }
WM_INLINE wm_raw wm_raw_value(void) { return wm_raw_at(wm_task.input, wm_task.record->value); }

// The record in hand as a line, or as a row.
WM_INLINE wm_text wm_line_in_hand(void) { return wm_text_at(wm_raw_key().bytes, wm_raw_key().len); }

WM_INLINE wm_value wm_row_in_hand(void) {
  wm_row row = {wm_task.input, (const wm_span *)wm_raw_key().bytes, (const wm_span *)wm_raw_value().bytes,
                wm_raw_key().len / sizeof(wm_span), wm_task.record->key.word >> 31 != 0};
  wm_task.row = row;
  return wm_of_row(&wm_task.row);
}

// Only the next batch can tell whether a group ends with this one. If it does, the value that was read last is still in
// use, so a batch's last value is served from a copy, and what was decoded from it is kept for one batch more.
WM_APART void wm_copy_last_value(void) {
  wm_raw value = wm_raw_value();
  wm_task.last_value.len = 0, wm_task.last_kind = value.kind;
  wm_append(&wm_task.last_value, value.bytes, value.len);
}

WM_APART bool wm_look_ahead(void) {
  if (wm_task.record) {
    wm_forget(&wm_task.of_batch_before);
    wm_task.of_batch_before = wm_task.of_batch, wm_task.of_batch = NULL;
  }
  return wm_has_record();
}

WM_INLINE bool wm_next_grouped_record(void) {
  if (!wm_next_record()) return false;
  if (!WM_LIKELY(wm_task.next != wm_task.end)) wm_copy_last_value();
  return true;
}

// The group's value that was read last, also once wm_next_in_group has said that there are no more.
WM_INLINE wm_raw wm_value_in_hand(void) {
  if (WM_LIKELY(wm_task.record && wm_task.next != wm_task.end)) return wm_raw_value();
  return wm_raw_of(wm_task.last_value.bytes, wm_task.last_value.len, wm_task.last_kind);
}

// Takes the next record in hand if it belongs to the group.
WM_INLINE bool wm_next_in_group(void) {
  if (wm_task.group_is_new) return wm_task.group_is_new = false, true;
  if (!WM_LIKELY(wm_task.next != wm_task.end) && !wm_look_ahead()) return false;
  return wm_task.next->key.word >> 31 && wm_next_grouped_record();
}

// Passes what is left of the group. The next one's key is a copy, because a group may outlast its batch.
WM_INLINE bool wm_next_group(wm_raw *key) {
  while (wm_next_in_group()) continue;
  if (wm_task.of_group) wm_forget(&wm_task.of_group);
  if (!wm_next_grouped_record()) return wm_task.header.cursor = -2, wm_task.last_kind = WM_ABSENT, false;
  *key = wm_raw_key();
  wm_task.group_key.len = 0, wm_task.group_is_new = true;
  wm_append(&wm_task.group_key, key->bytes, key->len);
  key->bytes = wm_task.group_key.bytes;
  return true;
}

// A key's values. Each wm_next_value puts one in `value`, which lasts until another is read or the key's
// function returns.
typedef struct {
  wm_value value;
} wm_values;

WM_INLINE bool wm_next_value(wm_values *values) {
  if (!wm_next_in_group()) return false;
  values->value = wm_open(wm_value_in_hand(), WM_OF_RECORD);
  return true;
}

// The secondary key of the value that was read last, or no value if it has none.
static inline wm_value wm_secondary(void) {
  wm_raw value = wm_value_in_hand();
  return value.kind == WM_WITH_SECONDARY ? wm_open(wm_take_secondary(&value), WM_OF_RECORD) : wm_none();
}

// Of the line or row in hand: the position of its --input flag, from 0; its file's path, relative to that; and whether
// it is that file's first.
WM_INLINE unsigned wm_input(void) { return wm_task.header.input; }
WM_INLINE wm_text wm_path(void) {
  return wm_task.end ? wm_text_at((const char *)wm_task.end, wm_task.header.path_len) : wm_text_of("");
}
WM_INLINE bool wm_is_first(void) { return wm_task.header.starts_file && wm_task.header.cursor == 0; }

// A `%` that no two hexadecimal digits follow stands for itself. The result lasts as the batch does.
WM_APART wm_text wm_unescape_folder(wm_text name) {
  const char *from = wm_data(name), *end = from + wm_size(name);
  if (!memchr(from, '%', wm_size(name))) return name;
  wm_decoded *decoded = (wm_decoded *)wm_allocate(NULL, sizeof *decoded + wm_size(name));
  decoded->next = wm_task.of_batch, wm_task.of_batch = decoded;
  char *bytes = (char *)(decoded + 1), *to = bytes;
  while (from < end) {
    char digits[3] = {end - from > 2 ? from[1] : '\0', end - from > 2 ? from[2] : '\0', 0};
    bool is_escape = *from == '%' && strspn(digits, "0123456789abcdefABCDEF") == 2;
    *to++ = is_escape ? (char)strtol(digits, NULL, 16) : *from;
    from += is_escape ? 3 : 1;
  }
  return wm_text_at(bytes, (size_t)(to - bytes));
}

// The text of the innermost folder `key=value` in that path, or a null.
WM_APART wm_value wm_partition(const char *key) {
  wm_value found = wm_null();
  for (wm_fields folders = wm_fields_of(wm_path(), '/'); wm_next_field(&folders) && folders.start <= folders.len;) {
    const char *name = wm_data(folders.field), *sign = (const char *)memchr(name, '=', wm_size(folders.field));
    if (!sign || sign == name) continue;
    wm_text value = wm_text_at(sign + 1, wm_size(folders.field) - (size_t)(sign + 1 - name));
    if (wm_same_letters(wm_unescape_folder(wm_text_at(name, (size_t)(sign - name))), wm_text_of(key)))
      found = wm_equals(value, "__HIVE_DEFAULT_PARTITION__") ? wm_null() : wm_of_text(wm_unescape_folder(value));
  }
  return found;
}

// ---------------------------------------------------------------------------------------------------------------------
// The task

// The value of --param name=value, or `otherwise`, which may be NULL.
static inline const char *wm_param(const char *name, const char *otherwise) {
  const char *value = wm_host_param(name);
  return value ? value : otherwise;
}

// All of a side file, with a zero after it, for the caller to free; or NULL.
WM_APART char *wm_read_file(const char *path, size_t *len) {
  FILE *file = wm_host_open(path);
  if (!file) return NULL;
  long size = fseek(file, 0, SEEK_END) ? -1 : ftell(file);
  char *bytes = size < 0 || fseek(file, 0, SEEK_SET) ? NULL : (char *)wm_allocate(NULL, (size_t)size + 1);
  if (bytes) *len = fread(bytes, 1, (size_t)size, file), bytes[*len] = 0;
  if (ferror(file)) free(bytes), bytes = NULL;
  fclose(file);
  return bytes;
}

// The content of a --file, or of `archive/path`. A zero follows it, and it lasts unless you free its data.
static inline wm_text wm_side_file(const char *path) {
  size_t len = 0;
  char *bytes = wm_read_file(path, &len);
  if (!bytes) wm_fail("there is no side file \"%s\"; add it with --file", path);
  return wm_text_at(bytes, len);
}

// Writes a line to the task's log, as printf would.
WM_APART WM_PRINTF void wm_log(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vfprintf(wm_host_log(), format, arguments);
  va_end(arguments);
  fputc('\n', wm_host_log());
  fflush(wm_host_log());
}

static inline void wm_flush_counter(wm_counter_slot *slot) {
  if (slot->name) wm_host_count(slot->name, slot->len, slot->amount);
  free(slot->name), slot->name = NULL;
}

// A call to the host is dear, so amounts wait in a table. A name may lie in either of two slots, or else evicts one.
static inline void wm_count_text(wm_text name, int64_t amount) {
  uint32_t hash = 2166136261u;
  for (size_t at = 0; at < wm_size(name); at++) hash = (hash ^ (uint8_t)wm_data(name)[at]) * 16777619u;
  wm_counter_slot *slot = &wm_task.counters[hash % WM_COUNTER_SLOTS];
  if (slot->name && !wm_same(name, wm_text_at(slot->name, slot->len)))
    slot = &wm_task.counters[(hash >> 16) % WM_COUNTER_SLOTS];
  int64_t sum;
  if (slot->name && wm_same(name, wm_text_at(slot->name, slot->len)) &&
      !__builtin_add_overflow(slot->amount, amount, &sum)) {
    slot->amount = sum;
    return;
  }
  wm_flush_counter(slot);
  slot->name = (char *)wm_allocate(NULL, wm_size(name)), slot->len = wm_size(name), slot->amount = amount;
  wm_copy(slot->name, wm_data(name), slot->len);
}

// Adds to a counter, whose name is a string or text. The job reports its total over all tasks.
#define wm_count(name, amount) wm_count_text(wm_to_text(name), amount)

// Hands the host all that it has yet to hear. Every export ends with this.
WM_APART void wm_finish(void) {
  wm_flush();
  for (int slot = 0; slot < WM_COUNTER_SLOTS; slot++) wm_flush_counter(&wm_task.counters[slot]);
  fflush(wm_host_log());
}

// ---------------------------------------------------------------------------------------------------------------------
// The job

// Combiners that the host runs natively. Each leaves a key with one value.
typedef enum { WM_NO_COMBINER, WM_SUM, WM_COUNT, WM_MIN, WM_MAX } wm_combiner;
typedef enum { WM_ORDER_UNSAID, WM_ORDER_KEY, WM_ORDER_NONE, WM_ORDER_TOTAL } wm_order;
typedef enum { WM_DESCRIBE, WM_MAP, WM_COMBINE, WM_REDUCE, WM_PARTITION } wm_function;

// With only `map` or `map_rows`, the records are sorted by key and written.
typedef struct wm_job {
  // Each task calls its `before` and `after` once, and they may emit.
  void (*before_map)(void) WM_OPTIONAL;
  void (*map)(wm_text line) WM_OPTIONAL;
  void (*map_rows)(wm_value row) WM_OPTIONAL;
  void (*after_map)(void) WM_OPTIONAL;
  // It may see any share of a key's values, or none, so it must emit what the map emits.
  void (*combine)(wm_value key, wm_values *values) WM_OPTIONAL;
  wm_combiner combiner WM_OPTIONAL;
  // Returns a number below `parts`.
  uint32_t (*partition)(wm_value key, uint32_t parts) WM_OPTIONAL;
  void (*before_reduce)(void) WM_OPTIONAL;
  void (*reduce)(wm_value key, wm_values *values) WM_OPTIONAL;
  void (*after_reduce)(void) WM_OPTIONAL;
  // Defaults for --order and --reducers, and for --reducers 0.
  wm_order order WM_OPTIONAL;
  uint32_t reducers WM_OPTIONAL;
  bool map_only WM_OPTIONAL;
} wm_job;

WM_APART void wm_describe(wm_job job) {
  static const char *const combiners[] = {"", "sum", "count", "min", "max"}, *const orders[] = {"", "key", "none",
                                                                                                "total"};
  if (job.map && job.map_rows) wm_fail("a job cannot have both `map` and `map_rows`");
  if (job.combine && job.combiner) wm_fail("a job cannot have both `combine` and `combiner`");
  if (job.map_only && job.reducers) wm_fail("a job cannot have both `map_only` and `reducers`");
  if (!job.reduce && (job.before_reduce || job.after_reduce))
    wm_fail("`before_reduce` and `after_reduce` need a `reduce`");
  if (job.map || job.map_rows) wm_emit("function", "map");
  if (job.combine) wm_emit("function", "combine");
  if (job.reduce) wm_emit("function", "reduce");
  if (job.partition) wm_emit("function", "partition");
  if (job.map_rows) wm_emit("input", "rows");
  if (job.combiner) wm_emit("combiner", combiners[job.combiner]);
  if (job.order) wm_emit("order", orders[job.order]);
  if (job.reducers || job.map_only) wm_emit("reducers", job.reducers);
}

WM_INLINE void wm_each_group(void (*visit)(wm_value, wm_values *)) {
  wm_values values = {wm_none()};
  for (wm_raw key; visit && wm_next_group(&key);) visit(wm_open(key, WM_OF_KEY), &values);
}

// Inlined into each export, where a job that is a constant has its functions inlined in turn.
WM_INLINE void wm_serve(wm_job job, wm_function function) {
  wm_flush();
  switch (function) {
  case WM_DESCRIBE: wm_describe(job); break;
  case WM_MAP:
    if (job.before_map) job.before_map();
    while (job.map && wm_next_record()) job.map(wm_line_in_hand());
    while (job.map_rows && wm_next_record()) job.map_rows(wm_row_in_hand());
    if (job.after_map) job.after_map();
    break;
  case WM_COMBINE: wm_each_group(job.combine); break;
  case WM_REDUCE:
    if (job.before_reduce) job.before_reduce();
    wm_each_group(job.reduce);
    if (job.after_reduce) job.after_reduce();
    break;
  case WM_PARTITION:
    for (uint32_t parts = (uint32_t)wm_to_uint(wm_param("WASMILL_PARTS", NULL)); job.partition && wm_next_record();)
      wm_emit(job.partition(wm_open(wm_raw_key(), WM_OF_RECORD), parts));
  }
  wm_finish();
}

// Makes the module's exports, from the fields of a wm_job or from an expression that gives one. Use either, once.
#ifdef __cplusplus
#define WM_JOB(...) WM_JOB_FROM((wm_job{__VA_ARGS__}))
#else
#define WM_JOB(...) WM_JOB_FROM(((wm_job){__VA_ARGS__}))
#endif
#ifdef __wasm__
#define WM_EXPORT(name)                                                                                                \
  WM_EXTERN void wm_export_##name(void);                                                                               \
  __attribute__((export_name(#name))) void wm_export_##name(void)
#define WM_JOB_FROM(job)                                                                                               \
  WM_EXPORT(describe) { wm_serve(job, WM_DESCRIBE); }                                                                  \
  WM_EXPORT(map) { wm_serve(job, WM_MAP); }                                                                            \
  WM_EXPORT(combine) { wm_serve(job, WM_COMBINE); }                                                                    \
  WM_EXPORT(reduce) { wm_serve(job, WM_REDUCE); }                                                                      \
  WM_EXPORT(partition) { wm_serve(job, WM_PARTITION); }
#else
WM_EXTERN void wm_call(wm_function function);
#define WM_JOB_FROM(job)                                                                                               \
  void wm_call(wm_function wm_wanted) { wm_serve(job, wm_wanted); }
#endif

// ---------------------------------------------------------------------------------------------------------------------
// C++: wm_text is std::string_view, and these make the rest fit.

#ifdef __cplusplus
namespace wasmill {

using Value = wm_value;
using Values = wm_values;

// Walks a cursor for a range-for.
template <class Cursor, auto advance, auto current> struct Range {
  Cursor cursor;
  bool has_more = false;

  Range begin() { return ++*this; }
  std::default_sentinel_t end() const { return {}; }
  Range &operator++() { return has_more = advance(&cursor), *this; }
  auto operator*() const { return cursor.*current; }
  bool operator==(std::default_sentinel_t) const { return !has_more; }
};

WM_INLINE auto words(wm_text text) { return Range<wm_words, wm_next_word, &wm_words::word>{wm_words_of(text)}; }

WM_INLINE auto fields(wm_text text, char separator) {
  return Range<wm_fields, wm_next_field, &wm_fields::field>{wm_fields_of(text, separator)};
}

WM_INLINE auto items(Value list) { return Range<wm_items, wm_next_item, &wm_items::item>{wm_items_of(list)}; }
WM_INLINE auto each(Values *values) { return Range<Values, wm_next_value, &Values::value>{*values}; }

// auto [user, time] = columns<2>(line, '\t');
template <size_t count> WM_INLINE auto columns(wm_text text, char separator) {
  std::array<wm_text, count> found;
  wm_columns(text, separator, found.data(), count);
  return found;
}

// A value or text as a number, bool, std::string_view, std::string or Value, or as an optional one.
template <class T> WM_INLINE T to(const auto &from) {
  Value value = wm_of(from);
  if constexpr (std::same_as<T, Value>) return value;
  else if constexpr (std::same_as<T, bool>) return wm_read_bool(value);
  else if constexpr (std::floating_point<T>) return (T)wm_read_float(value);
  else if constexpr (std::integral<T>) {
    auto number = std::conditional_t<std::signed_integral<T>, int64_t, uint64_t>(
        std::signed_integral<T> ? (uint64_t)wm_read_int(value) : wm_read_uint(value));
    if (!std::in_range<T>(number)) wm_mismatch("a smaller integer", value);
    return (T)number;
  } else if constexpr (requires(T maybe) { maybe.has_value(); }) {
    using Inner = typename T::value_type;
    return (std::is_arithmetic_v<Inner> ? wm_read_blank(value) : wm_is_null(value)) ? T() : T(to<Inner>(value));
  } else return T(wm_read_text(value));
}

} // namespace wasmill
#endif

#endif
