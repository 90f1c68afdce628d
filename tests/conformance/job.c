// The conformance suite's jobs in C. README.md says what each does.

#include "wasmill.h"

static void words(wm_text line) {
  for (wm_words words = wm_words_of(line); wm_next_word(&words);) wm_emit(words.word, 1);
}

static void sum(wm_value key, wm_values *values) {
  int64_t total = 0;
  while (wm_next_value(values)) total += wm_to_int(values->value);
  wm_emit(key, total);
}

static void counted_sum(wm_value key, wm_values *values) {
  wm_count("combined", 1);
  sum(key, values);
}

static void numbered(wm_text line) {
  wm_text columns[2];
  wm_columns(line, '\t', columns, 2);
  wm_emit(columns[0], wm_to_int(columns[1]));
}

static void first_or_all(wm_value key, wm_values *values) {
  if (wm_equals(wm_to_text(key), "first")) {
    if (wm_next_value(values)) wm_emit(key, values->value);
    return;
  }
  int64_t count = 0, total = 0;
  while (wm_next_value(values)) count++, total += wm_to_int(values->value);
  wm_emit(key, wm_tuple(count, total));
}

static void pairs(wm_text line) {
  wm_text columns[2];
  if (wm_split(line, '\t', columns, 2) == 2) wm_emit(columns[0], columns[1]);
  else wm_emit(line);
}

static void pairs_as_keys(wm_value key, wm_values *values) {
  while (wm_next_value(values)) wm_emit(wm_is_null(values->value) ? key : wm_tuple(key, values->value));
}

static void clicks(wm_text line) {
  wm_text columns[3];
  wm_columns(line, '\t', columns, 3);
  int64_t time = wm_to_int(columns[1]);
  wm_emit(columns[0], wm_sorted_by(wm_reverse(time), columns[2]));
  wm_emit("times", wm_sorted(time));
}

static void each_value(wm_value key, wm_values *values) {
  while (wm_next_value(values)) wm_emit(key, values->value);
}

static void keys(wm_text line) {
  (void)line;
  wm_emit("b", 0);
  wm_emit(wm_reverse(1), 1);
  wm_emit(UINT64_MAX, 2);
  wm_emit(10, 3);
  wm_emit(9, 4);
  wm_emit(INT64_MIN, 5);
  wm_emit(0.5, 6);
  wm_emit(-1.5, 7);
  wm_emit(wm_bool(true), 8);
  wm_emit(wm_bool(false), 9);
  wm_emit(wm_tuple("a", 10), 10);
  wm_emit(wm_tuple("a", 9), 11);
  wm_emit(wm_tuple("a", wm_tuple(1, wm_null())), 12);
  wm_emit(wm_named("n", 1, "s", "x"), 13);
  wm_emit(wm_reverse(2), 14);
  wm_emit(wm_null(), 15);
  wm_emit(-1, 16);
  wm_emit(wm_tuple(wm_reverse("a"), 1), 17);
}

static void values(wm_text line) {
  (void)line;
  wm_emit(wm_tuple("k", -3),
          wm_tuple(-INT64_MAX, UINT64_MAX, 0.25, wm_bool(true), wm_null(), "é", wm_tuple(1, 2), wm_named("n", 7)));
}

static void changed_values(wm_value key, wm_values *values) {
  wm_value name_and_number[2], items[8], pair[2];
  wm_unpack(key, name_and_number, 2);
  while (wm_next_value(values)) {
    wm_unpack(values->value, items, 8);
    wm_unpack(items[6], pair, 2);
    wm_emit(wm_tuple(wm_to_int(name_and_number[1]) - 1, wm_to_text(name_and_number[0])),
            wm_tuple(wm_to_int(items[0]) - 1, wm_to_uint(items[1]) - 1, wm_to_float(items[2]) * 3,
                     wm_bool(!wm_to_bool(items[3])), wm_bool(wm_is_null(items[4])), wm_to_text(items[5]),
                     wm_to_int(pair[0]) + wm_to_int(pair[1]), wm_named("m", wm_to_int(wm_get(items[7], "n")) + 1)));
  }
}

static const char *prefix, *unset;
static wm_text unwanted;
static int64_t lines, groups;

static void before_sieve(void) {
  prefix = wm_param("prefix", "");
  unwanted = wm_side_file("unwanted.txt");
  wm_log("map is set up");
}

static void sieve(wm_text line) {
  lines++;
  if (wm_same(line, unwanted)) {
    wm_count("unwanted", 2);
    wm_emit_to("rejects", line);
    return;
  }
  char key[256];
  snprintf(key, sizeof key, "%s%.*s", prefix, WM_SHOW(line));
  wm_emit(key, 1);
}

static void after_sieve(void) { wm_emit("~lines", lines); }

static void before_totals(void) { unset = wm_param("unset", "none"); }

static void totals(wm_value key, wm_values *values) {
  groups++;
  sum(key, values);
}

static void after_totals(void) {
  wm_emit_to("totals", "groups", wm_tuple(groups, unset));
  wm_count("unwanted", -1);
  wm_log("reduce is finished");
}

static void origin(wm_text line) { wm_emit(line, wm_tuple(wm_input(), wm_path(), wm_partition("day"), wm_is_first())); }

static void fields(wm_value row) {
  wm_value age = wm_get(row, "age");
  wm_emit(wm_get(row, "name"),
          wm_tuple(wm_is_blank(age) ? wm_null() : wm_int(wm_to_int(age) + 1), wm_get(row, "city")));
}

static void whole_row(wm_value row) { wm_emit(row); }

static void number(wm_text line) { wm_emit(wm_to_int(line)); }

static uint32_t modulo(wm_value key, uint32_t parts) { return (uint32_t)(wm_to_uint(key) % parts); }

static void failing_map(wm_text line) {
  if (wm_equals(line, "map")) wm_fail("no maps today");
  wm_emit(line);
}

static void failing_reduce(wm_value key, wm_values *values) {
  (void)values;
  if (wm_equals(wm_to_text(key), "reduce")) wm_fail("no reduces today");
  wm_emit(key);
}

static const struct {
  const char *name;
  wm_job job;
} cases[] = {
    {"words", {.map = words, .combiner = WM_SUM}},
    {"combine", {.map = words, .combine = counted_sum, .reduce = sum}},
    {"stream", {.map = numbered, .reduce = first_or_all}},
    {"pairs", {.map = pairs, .reduce = pairs_as_keys}},
    {"secondary", {.map = clicks, .reduce = each_value}},
    {"keys", {.map = keys}},
    {"values", {.map = values, .reduce = changed_values}},
    {"stages",
     {.before_map = before_sieve,
      .map = sieve,
      .after_map = after_sieve,
      .before_reduce = before_totals,
      .reduce = totals,
      .after_reduce = after_totals}},
    {"origin", {.map = origin, .map_only = true}},
    {"fields", {.map_rows = fields, .map_only = true}},
    {"rows", {.map_rows = whole_row, .map_only = true}},
    {"partition", {.map = number, .partition = modulo, .reducers = 3}},
    {"total", {.map = number, .order = WM_ORDER_TOTAL, .reducers = 3}},
    {"fail", {.map = failing_map, .reduce = failing_reduce}},
};

static wm_job choose(const char *name) {
  for (size_t index = 0; index < sizeof cases / sizeof *cases; index++)
    if (!strcmp(cases[index].name, name)) return cases[index].job;
  wm_fail("there is no case \"%s\"", name);
}

WM_JOB_FROM(choose(wm_param("case", "")))
