// Runs a job in this process, as one task, for unit tests: no WebAssembly, no grid and no limits.
//
// Include it in one file, and build that natively together with the job's:
//
//   wm_outcome outcome = wm_test(.input = "to be or\nnot to be");
//   assert(!strcmp(outcome.output, "be\t2\nnot\t1\nor\t1\nto\t2\n"));
//
// It stands in for the host, and gives each record a batch of its own, so that text kept for too long soon shows.
#ifndef WASMILL_TEST_H
#define WASMILL_TEST_H

#include <math.h>
#include <setjmp.h>

#include "wasmill.h"

typedef struct wm_setting {
  // The lines of one file, which is called `input`.
  const char *input WM_OPTIONAL;
  // wm_named(path, lines, …), for several files. Each is an --input of its own.
  wm_value inputs WM_OPTIONAL;
  // wm_tuple(wm_named(…), …), for a job that has `map_rows`; or wm_named(path, wm_tuple(…), …).
  // To ask for a field that a row lacks is a mistake, as in a table, unless its path ends in .jsonl.
  wm_value rows WM_OPTIONAL;
  // wm_named(name, text, …), as --param and --file.
  wm_value params WM_OPTIONAL;
  wm_value side_files WM_OPTIONAL;
} wm_setting;

// All of it lasts until the next test. The error is NULL unless the job failed.
typedef struct {
  const char *output, *log, *error;
} wm_outcome;

#ifdef __cplusplus
#define wm_test(...) wm_run_test(wm_setting{__VA_ARGS__})
#else
#define wm_test(...) wm_run_test((wm_setting){__VA_ARGS__})
#endif

typedef struct {
  wm_raw key, value;
  wm_text path;
  size_t order;
  unsigned input;
  bool is_first;
} wm_record;
typedef struct {
  wm_record *at;
  size_t count;
} wm_records;
// A named output or a counter.
typedef struct wm_tally {
  struct wm_tally *next;
  wm_text name;
  wm_buffer text;
  int64_t total;
} wm_tally;

static struct {
  wm_setting setting;
  wm_records source, sink;
  size_t delivered;
  bool has_rows, has_groups;
  wm_value parts;
  wm_tally *tallies;
  wm_buffer kept, output, scratch;
  FILE *log;
  const char *error;
  jmp_buf failed;
} wm_world;

// Memory of zeros that lasts until the next test.
static inline void *wm_keep(size_t size) {
  void *memory = memset(wm_allocate(NULL, size), 0, size);
  wm_append(&wm_world.kept, (const char *)&memory, sizeof memory);
  return memory;
}

static inline const char *wm_keep_bytes(const char *bytes, size_t len) {
  char *copy = (char *)wm_keep(len + 1);
  wm_copy(copy, bytes, len);
  return copy;
}

static inline wm_record *wm_add_record(wm_records *records, wm_raw key, wm_raw value) {
  if (!(records->count & (records->count - 1))) {
    wm_record *more = (wm_record *)wm_keep((2 * records->count + 1) * sizeof *more);
    wm_copy((char *)more, (const char *)records->at, records->count * sizeof *more);
    records->at = more;
  }
  wm_record *record = &records->at[records->count];
  record->key = wm_raw_of(wm_keep_bytes(key.bytes, key.len), key.len, key.kind);
  record->value = wm_raw_of(wm_keep_bytes(value.bytes, value.len), value.len, value.kind);
  record->order = records->count++;
  return record;
}

static inline wm_tally *wm_tally_of(wm_text name) {
  wm_tally *tally = wm_world.tallies;
  while (tally && !wm_same(tally->name, name)) tally = tally->next;
  if (tally) return tally;
  tally = (wm_tally *)wm_keep(sizeof *tally);
  tally->next = wm_world.tallies, tally->name = wm_text_at(wm_keep_bytes(wm_data(name), wm_size(name)), wm_size(name));
  return wm_world.tallies = tally;
}

// Of the last test: the text of a named output, and a counter's total.
static inline const char *wm_named_output(const char *name) {
  wm_buffer text = wm_tally_of(wm_text_of(name))->text;
  return wm_keep_bytes(text.bytes, text.len);
}

static inline int64_t wm_counter(const char *name) { return wm_tally_of(wm_text_of(name))->total; }

// ---------------------------------------------------------------------------------------------------------------------
// Records as text

WM_APART __attribute__((format(printf, 2, 3))) void wm_print(wm_buffer *out, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  out->len += (size_t)vsnprintf(wm_room(out, 64), 64, format, arguments);
  va_end(arguments);
}

// In the fewest digits that read back as it.
static inline void wm_print_float(wm_buffer *out, double number, bool as_json) {
  if (!isfinite(number)) {
    wm_print(out, "%s%s", number < 0 ? "-" : "", isnan(number) ? "NaN" : as_json ? "Infinity" : "inf");
    return;
  }
  char text[32];
  int decimals = -1;
  do snprintf(text, sizeof text, "%.*e", ++decimals, number);
  while (strtod(text, NULL) != number);
  int len = (int)strcspn(text, "e"), exponent = atoi(text + len + 1);
  if (exponent < -5 || exponent > 15) wm_print(out, "%.*se%+d", len, text, exponent);
  else wm_print(out, "%.*f", decimals > exponent ? decimals - exponent : 1, number);
}

static inline void wm_print_string(wm_buffer *out, wm_text text) {
  static const char specials[] = "\"\\\n\r\t";
  wm_append_byte(out, '"');
  for (const uint8_t *at = (const uint8_t *)wm_data(text), *end = at + wm_size(text); at < end;) {
    const char *special = (const char *)memchr(specials, *at, 5);
    int len = wm_character(at, end);
    if (special) wm_print(out, "\\%c", "\"\\nrt"[special - specials]);
    else if (*at < ' ' || len < 0) wm_print(out, "\\u%04x", len > 0 ? *at : 0xdc00u | *at);
    else wm_append(out, (const char *)at, (size_t)len);
    at += len > 0 ? len : 1;
  }
  wm_append_byte(out, '"');
}

// A list's items have tabs between them, and those of lists within it, commas. An object is JSON.
WM_APART void wm_print_value(wm_buffer *out, wm_value value, int depth, bool as_json) {
  if (value.type <= WM_NULL) wm_print(out, "%s", as_json ? "null" : "");
  else if (value.type == WM_BOOL) wm_print(out, "%s", value.bits ? "true" : "false");
  else if (value.type == WM_INT) wm_print(out, "%lld", (long long)value.bits);
  else if (value.type == WM_UINT) wm_print(out, "%llu", (unsigned long long)value.bits);
  else if (value.type == WM_FLOAT) wm_print_float(out, wm_to_float(value), as_json);
  else if (value.type == WM_TEXT && as_json) wm_print_string(out, wm_to_text(value));
  else if (value.type == WM_TEXT) wm_append(out, (const char *)value.data, value.len);
  else if (value.type == WM_REVERSE) wm_print_value(out, wm_unreverse(value), depth, as_json);
  else {
    bool is_object = value.type == WM_OBJECT, is_first = true;
    as_json |= is_object;
    if (as_json) wm_append_byte(out, is_object ? '{' : '[');
    for (wm_items each = wm_items_of(value); wm_next_item(&each); is_first = false) {
      if (!is_first) wm_append_byte(out, as_json || depth ? ',' : '\t');
      if (is_object) wm_print_string(out, each.name), wm_append_byte(out, ':');
      wm_print_value(out, each.item, depth + 1, as_json);
    }
    if (as_json) wm_append_byte(out, is_object ? '}' : ']');
  }
}

static inline void wm_print_record(wm_buffer *out, wm_raw key, wm_raw value) {
  wm_raw fields[3] = {key, wm_raw_of("", 0, WM_ABSENT), value};
  if (value.kind == WM_WITH_SECONDARY) fields[1] = wm_take_secondary(&fields[2]);
  for (int index = 0; index < 3; index++) {
    if (index && fields[index].kind != WM_ABSENT) wm_append_byte(out, '\t');
    wm_print_value(out, wm_open(fields[index], WM_OF_RECORD), 0, false);
  }
  wm_append_byte(out, '\n');
}

// ---------------------------------------------------------------------------------------------------------------------
// The host

static inline int wm_compare_raw(wm_raw a, wm_raw b) {
  int order = memcmp(a.bytes, b.bytes, a.len < b.len ? a.len : b.len);
  return order ? order : a.len != b.len ? (a.len < b.len ? -1 : 1) : (int)a.kind - (int)b.kind;
}

static inline wm_span wm_add_span(wm_buffer *batch, wm_raw raw) {
  wm_append(batch, raw.bytes, raw.len);
  return wm_span_of(batch->len - raw.len, raw.len, raw.kind);
}

// A span for each of an object's names, or for each of its values.
static inline wm_span wm_add_spans(wm_buffer *batch, wm_value object, bool of_names) {
  wm_span *spans = (wm_span *)wm_keep(object.len * sizeof *spans), *next = spans;
  for (wm_items each = wm_items_of(object); wm_next_item(&each);) {
    wm_value part = of_names ? wm_of(each.name) : each.item;
    *next++ = wm_add_span(batch, wm_frame(&wm_task.value_draft, &part, false));
  }
  return wm_add_span(batch, wm_raw_of((const char *)spans, (size_t)(next - spans) * sizeof *spans, WM_BYTES));
}

size_t wm_host_read(char *buffer, size_t capacity, wm_header *header) {
  if (wm_world.delivered == wm_world.source.count) return 0;
  const wm_record *record = &wm_world.source.at[wm_world.delivered];
  wm_buffer *batch = &wm_world.scratch;
  wm_entry entry;
  batch->len = 0;
  if (wm_world.has_rows) {
    entry.key = wm_add_spans(batch, wm_open(record->key, WM_OF_RECORD), false);
    entry.value = wm_add_spans(batch, wm_open(record->key, WM_OF_RECORD), true);
    if (wm_ends_with(record->path, ".jsonl")) entry.key.word |= 1u << 31;
  } else {
    entry.key = wm_add_span(batch, record->key), entry.value = wm_add_span(batch, record->value);
  }
  if (wm_world.has_groups && wm_world.delivered && !wm_compare_raw(record[-1].key, record->key))
    entry.key.word |= 1u << 31;
  memset(wm_room(batch, 64), 0, 64);
  size_t entries_at = batch->len += 64;
  wm_append(batch, (const char *)&entry, sizeof entry);
  wm_append(batch, wm_data(record->path), wm_size(record->path));
  if (batch->len > capacity) return batch->len;
  memcpy(buffer, batch->bytes, batch->len);
  header->cursor = -1, header->count = 1, header->entries_at = (uint32_t)entries_at, header->input = record->input;
  header->path_len = (uint32_t)wm_size(record->path), header->starts_file = record->is_first;
  wm_world.delivered++;
  return batch->len;
}

void wm_host_emit(const char *bytes, size_t len, const wm_entry *entries, size_t count, const char *name,
                  size_t name_len) {
  (void)len;
  for (const wm_entry *entry = entries; entry < entries + count; entry++) {
    wm_raw key = wm_raw_at(bytes, entry->key), value = wm_raw_at(bytes, entry->value);
    if (name_len) wm_print_record(&wm_tally_of(wm_text_at(name, name_len))->text, key, value);
    else wm_add_record(&wm_world.sink, key, value);
  }
}

void wm_host_count(const char *name, size_t len, int64_t amount) {
  int64_t *total = &wm_tally_of(wm_text_at(name, len))->total;
  if (__builtin_add_overflow(*total, amount, total)) wm_fail("the counter \"%.*s\" overflows 64 bits", (int)len, name);
}

void wm_host_fail(const char *message, size_t len) {
  wm_world.error = wm_keep_bytes(message, len);
  longjmp(wm_world.failed, 1);
}

static inline wm_value wm_given(wm_value all, const char *name) {
  return all.type == WM_NONE ? all : wm_get(all, name);
}

const char *wm_host_param(const char *name) {
  wm_value value = strcmp(name, "WASMILL_PARTS") ? wm_given(wm_world.setting.params, name) : wm_world.parts;
  wm_world.scratch.len = 0;
  wm_print_value(&wm_world.scratch, value, 0, false);
  return wm_is_null(value) ? NULL : wm_keep_bytes(wm_world.scratch.bytes, wm_world.scratch.len);
}

FILE *wm_host_open(const char *path) {
  wm_value content = wm_given(wm_world.setting.side_files, path);
  FILE *file = wm_is_null(content) ? NULL : tmpfile();
  if (file) fwrite(wm_data(wm_to_text(content)), 1, content.len, file);
  return file;
}

FILE *wm_host_log(void) { return wm_world.log ? wm_world.log : stderr; }

// ---------------------------------------------------------------------------------------------------------------------
// The engine

// The SDK starts afresh, as in a new instance. The job's own variables keep their values.
static inline void wm_reset_task(void) {
  wm_forget(&wm_task.of_batch), wm_forget(&wm_task.of_batch_before), wm_forget(&wm_task.of_group);
  free(wm_task.shared), free(wm_task.output.bytes), free(wm_task.group_key.bytes);
  free(wm_task.key_draft.bytes), free(wm_task.value_draft.bytes), free(wm_task.last_value.bytes);
  for (int slot = 0; slot < WM_COUNTER_SLOTS; slot++) free(wm_task.counters[slot].name);
  memset((void *)&wm_task, 0, sizeof wm_task);
}

static inline wm_records wm_run(wm_function function, wm_records source) {
  wm_world.source = source, wm_world.delivered = 0, wm_world.sink.count = 0;
  wm_world.has_rows = function == WM_MAP && wm_world.setting.rows.type != WM_NONE;
  wm_world.has_groups = function == WM_COMBINE || function == WM_REDUCE;
  wm_reset_task();
  wm_call(function);
  return wm_world.sink;
}

static inline wm_raw wm_secondary_in(wm_raw value) {
  return value.kind == WM_WITH_SECONDARY ? wm_take_secondary(&value) : wm_raw_of("", 0, WM_ABSENT);
}

static inline int wm_compare_records(const void *one, const void *other) {
  const wm_record *a = (const wm_record *)one, *b = (const wm_record *)other;
  int order = wm_compare_raw(a->key, b->key);
  if (!order) order = wm_compare_raw(wm_secondary_in(a->value), wm_secondary_in(b->value));
  return order ? order : a->order < b->order ? -1 : 1;
}

static inline wm_records wm_sort(wm_records records) {
  if (records.count) qsort(records.at, records.count, sizeof *records.at, wm_compare_records);
  return records;
}

// Exact for integers, and an error on overflow. NaN is above every number.
static inline wm_value wm_fold(wm_text combiner, wm_value a, wm_value b) {
  __extension__ typedef __int128 wide;
  wide i = a.type == WM_INT ? (wide)(int64_t)a.bits : a.bits, j = b.type == WM_INT ? (wide)(int64_t)b.bits : b.bits;
  double x = wm_to_float(a), y = wm_to_float(b);
  bool is_exact = a.type != WM_FLOAT && b.type != WM_FLOAT;
  if (wm_equals(combiner, "min")) return (is_exact ? j < i : y < x || isnan(x)) ? b : a;
  if (wm_equals(combiner, "max")) return (is_exact ? j > i : y > x || isnan(y)) ? b : a;
  if (is_exact ? i + j < INT64_MIN || i + j > UINT64_MAX : isfinite(x) && isfinite(y) && !isfinite(x + y))
    wm_fail("the sum overflows 64 bits");
  return !is_exact ? wm_float(x + y) : i + j < 0 ? wm_int((int64_t)(i + j)) : wm_uint((uint64_t)(i + j));
}

static inline wm_records wm_combine_natively(wm_text combiner, wm_records sorted) {
  wm_records folded = {NULL, 0};
  wm_value total = wm_none();
  for (size_t index = 0; index < sorted.count; index++) {
    const wm_record *record = &sorted.at[index];
    wm_value value = wm_equals(combiner, "count") ? wm_int(1) : wm_open(record->value, WM_OF_RECORD);
    wm_value number = value.type == WM_TEXT ? wm_parse_int(wm_to_text(value)) : value;
    if (number.type != WM_INT && number.type != WM_UINT) number = wm_float(wm_to_float(value));
    total = total.type == WM_NONE ? number : wm_fold(combiner, total, number);
    if (index + 1 < sorted.count && !wm_compare_raw(record->key, record[1].key)) continue;
    wm_add_record(&folded, record->key, wm_frame(&wm_world.scratch, &total, false));
    total = wm_none();
  }
  return folded;
}

// A line ends at LF, CR or CRLF, and a byte order mark is dropped.
static inline void wm_add_lines(wm_records *records, wm_text text) {
  const char *at = wm_data(text), *end = at + wm_size(text);
  if (wm_starts_with(text, "\xef\xbb\xbf")) at += 3;
  while (at < end) {
    const char *start = at;
    while (at < end && *at != '\n' && *at != '\r') at++;
    wm_add_record(records, wm_raw_of(start, (size_t)(at - start), WM_BYTES), wm_raw_of("", 0, WM_ABSENT));
    at += wm_starts_with(wm_text_at(at, (size_t)(end - at)), "\r\n") ? 2 : at < end;
  }
}

static inline void wm_add_rows(wm_records *records, wm_value rows) {
  if (rows.type != WM_LIST) wm_mismatch("a list of rows", rows);
  for (wm_items row = wm_items_of(rows); wm_next_item(&row);) {
    if (row.item.type != WM_OBJECT) wm_mismatch("an object for each row", row.item);
    wm_add_record(records, wm_frame(&wm_world.scratch, &row.item, false), wm_raw_of("", 0, WM_ABSENT));
  }
}

static inline wm_records wm_read_inputs(wm_setting setting) {
  wm_records records = {NULL, 0};
  wm_value lines = setting.inputs.type ? setting.inputs : wm_of(setting.input ? setting.input : "");
  wm_value given = setting.rows.type ? setting.rows : lines;
  const wm_value one[] = {wm_of("input"), given};
  unsigned input = 0;
  for (wm_items file = wm_items_of(given.type == WM_OBJECT ? given : wm_object(one, 2)); wm_next_item(&file); input++) {
    size_t first = records.count;
    if (setting.rows.type) wm_add_rows(&records, file.item);
    else wm_add_lines(&records, wm_to_text(file.item));
    for (size_t index = first; index < records.count; index++)
      records.at[index].path = file.name, records.at[index].input = input, records.at[index].is_first = index == first;
  }
  return records;
}

// The value that the job declares for `key`. If `value` is given, only that one counts.
static inline wm_value wm_declared(wm_records declared, const char *key, const char *value) {
  for (const wm_record *record = declared.at; record < declared.at + declared.count; record++) {
    wm_value found = wm_open(record->value, WM_OF_RECORD);
    if (!strcmp(record->key.bytes, key) && (!value || wm_equals(wm_to_text(found), value))) return found;
  }
  return wm_none();
}

WM_APART void wm_run_job(void) {
  wm_records none = {NULL, 0}, declared = wm_run(WM_DESCRIBE, none);
  wm_value combiner = wm_declared(declared, "combiner", NULL), reducers = wm_declared(declared, "reducers", NULL);
  bool is_map_only = reducers.type && !reducers.bits;
  bool is_parted = !is_map_only && wm_declared(declared, "function", "partition").type;
  if (!wm_declared(declared, "function", "map").type) wm_fail("a job needs either `map` or `map_rows`");
  if (!wm_declared(declared, "input", "rows").type != !wm_world.setting.rows.type)
    wm_fail("give a job that has `map_rows` rows, and one that has `map` input");
  if (is_map_only) wm_world.parts = wm_int(0);
  wm_records records = wm_run(WM_MAP, wm_read_inputs(wm_world.setting));
  if (!is_map_only) {
    records = wm_sort(records);
    if (combiner.type) records = wm_combine_natively(wm_to_text(combiner), records);
    if (wm_declared(declared, "function", "combine").type) records = wm_sort(wm_run(WM_COMBINE, records));
  }
  unsigned parts = is_parted && reducers.type ? (unsigned)reducers.bits : 1;
  wm_world.parts = wm_uint(parts);
  wm_records chosen = is_parted ? wm_run(WM_PARTITION, records) : none;
  for (unsigned part = 0; part < parts; part++) {
    wm_records own = none;
    for (size_t index = 0; index < records.count; index++) {
      uint64_t wanted = is_parted ? wm_to_uint(wm_open(chosen.at[index].key, WM_OF_RECORD)) : 0;
      if (wanted >= parts) wm_fail("there is no part %llu", (unsigned long long)wanted);
      if (wanted == part) wm_add_record(&own, records.at[index].key, records.at[index].value);
    }
    if (!is_map_only && wm_declared(declared, "function", "reduce").type) own = wm_run(WM_REDUCE, own);
    for (size_t index = 0; index < own.count; index++)
      wm_print_record(&wm_world.output, own.at[index].key, own.at[index].value);
  }
}

WM_APART wm_outcome wm_run_test(wm_setting setting) {
  for (wm_tally *tally = wm_world.tallies; tally; tally = tally->next) free(tally->text.bytes);
  for (size_t index = 0; index < wm_world.kept.len / sizeof(void *); index++)
    free(((void **)(void *)wm_world.kept.bytes)[index]);
  wm_world.kept.len = wm_world.output.len = 0, wm_world.tallies = NULL, wm_world.error = NULL;
  wm_world.setting = setting, wm_world.parts = wm_none(), wm_world.log = tmpfile();
  if (!wm_world.log) perror("the test's log"), abort();
  if (!setjmp(wm_world.failed)) wm_run_job();

  size_t len = (size_t)ftell(wm_world.log);
  char *log = (char *)wm_keep(len + 1);
  rewind(wm_world.log);
  log[fread(log, 1, len, wm_world.log)] = 0;
  fclose(wm_world.log), wm_world.log = NULL;
  wm_outcome outcome = {wm_keep_bytes(wm_world.output.bytes, wm_world.output.len), log, wm_world.error};
  return outcome;
}

#endif
