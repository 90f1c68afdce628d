// The SDK's own tests, which run natively. The argument is the path of vectors.tsv.

#include "wasmill_test.h"

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "sdk.c:%d: %s\n", __LINE__, #condition), exit(1)))

static wm_job job;
WM_JOB_FROM(job)

static void expect(const char *found, const char *wanted) {
  if (found && !strcmp(found, wanted)) return;
  fprintf(stderr, "expected:\n%s\nfound:\n%s\nerror: %s\n", wanted, found ? found : "",
          wm_world.error ? wm_world.error : "");
  exit(1);
}

static uint64_t roll(uint64_t sides) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 33) % sides;
}

// Only as much of JSON as the vectors use.
static wm_value parse(const char **at) {
  *at += strspn(*at, " ,:");
  const char *start = (*at)++;
  if (*start == '"') {
    char *text = wm_keep(strlen(start));
    size_t len = 0;
    for (; **at != '"'; *at += **at == '\\' ? 6 : 1) text[len++] = **at == '\\' ? 0 : **at;
    return ++*at, wm_bytes(text, len);
  }
  if (*start == '[' || *start == '{') {
    wm_value *items = wm_keep(8 * sizeof *items);
    size_t count = 0;
    while (**at != *start + 2) items[count++] = parse(at);
    ++*at;
    if (*start == '[') return wm_list(items, count);
    if (wm_equals(wm_to_text(items[0]), "f")) return wm_float(wm_to_float(items[1]));
    return wm_equals(wm_to_text(items[0]), "r") ? wm_make(WM_REVERSE, WM_BUILT, items + 1, 1, 0) : wm_object(items, 2);
  }
  *at = start + strcspn(start, ",]}\t");
  wm_text word = wm_text_at(start, (size_t)(*at - start));
  return *start == 't' || *start == 'f' ? wm_bool(wm_to_bool(word)) : wm_parse_int(word);
}

static const char *hex(wm_value value, bool ordered) {
  wm_buffer tagged = {0};
  wm_put(&tagged, &value, ordered, 0);
  char *text = wm_keep(2 * tagged.len + 1);
  for (size_t at = 0; at < tagged.len; at++) sprintf(text + 2 * at, "%02x", (uint8_t)tagged.bytes[at]);
  free(tagged.bytes);
  return text;
}

static wm_value read_back(wm_value value, bool ordered) {
  wm_buffer tagged = {0};
  wm_put(&tagged, &value, ordered, 0);
  wm_raw raw = wm_raw_of(wm_keep_bytes(tagged.bytes, tagged.len), tagged.len, WM_TAGGED);
  free(tagged.bytes);
  return wm_open(raw, WM_OF_RECORD);
}

static void keys_agree_with_the_vectors(const char *path) {
  FILE *file = fopen(path, "r");
  CHECK(file);
  int count = 0;
  for (char line[256]; fgets(line, sizeof line, file);) {
    if (*line == '#') continue;
    wm_text columns[3];
    wm_columns(wm_text_at(line, strlen(line) - 1), '\t', columns, 3);
    const char *at = line, *wanted = wm_keep_bytes(columns[1].data, columns[1].size);
    wm_value value = parse(&at);
    expect(hex(value, true), wanted);
    expect(hex(read_back(value, true), true), wanted);
    expect(hex(read_back(value, false), true), wanted);

    wm_buffer text = {0}, escaped = {0};
    wm_print_value(&text, read_back(value, true), 0, false);
    for (size_t index = 0; index < text.len; index++) {
      char byte = text.bytes[index];
      wm_print(&escaped, byte == '\t' ? "\\t" : byte ? "%c" : "\\0", byte);
    }
    expect(wm_keep_bytes(escaped.bytes, escaped.len), wm_keep_bytes(columns[2].data, columns[2].size));
    free(text.bytes), free(escaped.bytes);
    count++;
  }
  fclose(file);
  CHECK(count >= 35);
}

static void words_and_fields_are_what_a_plain_loop_finds(void) {
  for (int round = 0; round < 20000; round++) {
    size_t len = roll(4) ? roll(200) : 64 * roll(4), rarity = 2 + roll(90), start = 0;
    char *bytes = wm_allocate(NULL, len);
    for (size_t at = 0; at < len; at++) bytes[at] = roll(rarity) ? "a\0\xff"[roll(3)] : " \t"[roll(2)];
    wm_words words = wm_words_of(wm_text_at(bytes, len));
    wm_fields fields = wm_fields_of(wm_text_at(bytes, len), '\t');
    for (size_t at = 0, field = 0; at <= len; at++) {
      if (at < len && bytes[at] != ' ' && bytes[at] != '\t') continue;
      if (at > start) CHECK(wm_next_word(&words) && words.word.data == bytes + start && words.word.size == at - start);
      start = at + 1;
      if (at < len && bytes[at] == ' ') continue;
      CHECK(wm_next_field(&fields) && fields.field.data == bytes + field && fields.field.size == at - field);
      field = start;
    }
    CHECK(!wm_next_word(&words) && !wm_next_field(&fields));
    free(bytes);
  }
  wm_text text = wm_text_of("aab ab");
  CHECK(wm_contains(text, "ab a") && wm_contains(text, " ab") && wm_contains(text, "") && !wm_contains(text, "abb"));
}

static void as_numbers(wm_text line) { wm_emit(wm_parse_int(line), wm_parse_float(line)); }

static void text_is_a_number_only_if_all_of_it_is(void) {
  job = (wm_job){.map = as_numbers, .map_only = true};
  wm_outcome outcome = wm_test(.input = " -12 \n+7\n18446744073709551615\n18446744073709551616\n-9223372036854775809\n"
                                        "-\n\n1x\n0x10\n1e-7\n.00001\n123456.75\n");
  expect(outcome.output, "-12\t-12.0\n7\t7.0\n18446744073709551615\t1.8446744073709552e+19\n\t1.8446744073709552e+19\n"
                         "\t-9.223372036854776e+18\n\t\n\t\n\t\n\t\n\t1e-7\n\t0.00001\n\t123456.75\n");
}

static void by_long_secondary_keys(wm_text line) {
  wm_emit(wm_tuple(wm_bytes("k\0k", 3), wm_reverse(wm_bytes("\0", 1))), wm_sorted_by(wm_reverse(line), line.size));
}

static void with_secondary_keys(wm_value key, wm_values *values) {
  while (wm_next_value(values)) {
    wm_value parts[2];
    wm_unpack(key, parts, 2);
    CHECK(wm_same(wm_to_text(parts[0]), wm_text_at("k\0k", 3)));
    CHECK(wm_same(wm_to_text(wm_unreverse(parts[1])), wm_text_at("\0", 1)));
    wm_emit(wm_to_text(wm_unreverse(wm_secondary())).size, values->value);
  }
}

static void secondary_keys_of_any_length_are_read_back(void) {
  static const size_t sizes[] = {26, 1, 40000, 27, 25, 4090, 4091};
  char *input = calloc(50000, 1), *end = input;
  for (size_t index = 0; index < sizeof sizes / sizeof *sizes; index++)
    end = (char *)memset(end, 'a', sizes[index]) + sizes[index], *end++ = '\n';
  job = (wm_job){.map = by_long_secondary_keys, .reduce = with_secondary_keys};
  expect(wm_test(.input = input).output, "40000\t40000\n4091\t4091\n4090\t4090\n27\t27\n26\t26\n25\t25\n1\t1\n");
  free(input);
}

static void under_its_initial(wm_text line) {
  wm_emit(wm_text_at(line.data, 1), wm_sorted_by(wm_reverse(line), wm_tuple(line, wm_reverse(line))));
}

// Of the last value: what was taken from it in the loop, and what is taken after.
static void last_of_each(wm_value key, wm_values *values) {
  wm_value parts[2], decoded = wm_none(), secondary = wm_none();
  while (wm_next_value(values))
    wm_unpack(values->value, parts, 2), decoded = wm_unreverse(parts[1]), secondary = wm_secondary();
  CHECK(!wm_next_value(values));
  wm_emit(key, wm_tuple(parts[0], decoded, secondary, values->value, wm_secondary()));
}

static void the_last_value_outlasts_its_batch(void) {
  job = (wm_job){.map = under_its_initial, .reduce = last_of_each};
  expect(wm_test(.input = "a2\nb3\na1\nc4\n").output,
         "a\ta1\ta1\ta1\ta1,a1\ta1\nb\tb3\tb3\tb3\tb3,b3\tb3\nc\tc4\tc4\tc4\tc4,c4\tc4\n");
}

static void with_parts(wm_text line) { wm_emit(line, wm_param("WASMILL_PARTS", "unset")); }

static void lines_end_as_in_a_real_run(void) {
  job = (wm_job){.map = with_parts, .map_only = true};
  expect(wm_test(.input = "\xef\xbb\xbfx\ry\r\n\r\r\nz\r").output, "x\t0\ny\t0\n\t0\n\t0\nz\t0\n");
  job.map_only = false;
  expect(wm_test(.input = "x\n\xef\xbb\xbfy").output, "x\tunset\n\xef\xbb\xbfy\tunset\n");
}

static void scatter(wm_text line) {
  for (int number = 0; number < 3000; number++) {
    char name[16];
    snprintf(name, sizeof name, "%d", number % 1000);
    wm_count(name, number);
    wm_emit(number % 2, line);
    if (number % 1500 == 1)
      wm_emit_to("few", number, wm_tuple(wm_input(), wm_path(), wm_partition("DAY"), wm_is_first()));
  }
  wm_log("%s %.*s", wm_param("greeting", NULL), WM_SHOW(line));
}

static uint32_t backwards(wm_value key, uint32_t parts) { return parts - 1 - (uint32_t)wm_to_uint(key); }

static void counters_outputs_and_parts_lose_nothing(void) {
  job = (wm_job){.map = scatter, .combiner = WM_SUM, .partition = backwards, .reducers = 2};
  wm_outcome outcome =
      wm_test(.inputs = wm_named("a", "1\r\n", "day=%41%4/b", "2"), .params = wm_named("greeting", "hi"));
  expect(outcome.output, "1\t4500\n0\t4500\n");
  expect(outcome.log, "hi 1\nhi 2\n");
  expect(wm_named_output("few"),
         "1\t0\ta\t\ttrue\n1501\t0\ta\t\ttrue\n1\t1\tday=%41%4/b\tA%4\ttrue\n1501\t1\tday=%41%4/b\tA%4\ttrue\n");
  for (int number = 0; number < 1000; number++) {
    char name[16];
    snprintf(name, sizeof name, "%d", number);
    CHECK(wm_counter(name) == 2 * (3 * number + 3000));
  }
}

static void under_one_key(wm_text line) { wm_emit("k", line); }

static void native_combiners_are_exact_or_fail(void) {
  static const char *const wanted[] = {"k\t18446744073709551614\n", "k\t3\n", "k\t-2\n", "k\t18446744073709551615\n"};
  for (wm_combiner combiner = WM_SUM; combiner <= WM_MAX; combiner++) {
    job = (wm_job){.map = under_one_key, .combiner = combiner};
    expect(wm_test(.input = "-2\n18446744073709551615\n1").output, wanted[combiner - WM_SUM]);
  }
  job.combiner = WM_SUM;
  expect(wm_test(.input = "1\n0.5").output, "k\t1.5\n");
  expect(wm_test(.input = "1\n18446744073709551615").error, "the sum overflows 64 bits");
  expect(wm_test(.input = "one").error, "expected a number, and found \"one\"");
}

static void next_age(wm_value row) { wm_emit(row, wm_to_uint(wm_get(row, "age")) + 1); }

static void rows_are_read_by_name(void) {
  job = (wm_job){.map_rows = next_age};
  expect(wm_test(.rows = wm_tuple(wm_named("AGE", "7", "n\"\xff", wm_tuple(1, wm_null())))).output,
         "{\"AGE\":\"7\",\"n\\\"\\udcff\":[1,null]}\t8\n");
  expect(wm_test(.rows = wm_tuple(wm_named("a", 1, "b", 2))).error,
         "there is no field \"age\"; the row has \"a\", \"b\"");
  expect(wm_test(.rows = wm_tuple(wm_named("age", -1))).error, "expected an unsigned 64-bit integer, and found -1");
  expect(wm_test(.input = "a").error, "give a job that has `map_rows` rows, and one that has `map` input");
}

static void age_and_origin(wm_value row) { wm_emit(wm_get(row, "age"), wm_tuple(wm_input(), wm_path())); }

static void only_rows_of_json_lines_may_lack_a_field(void) {
  job = (wm_job){.map_rows = age_and_origin, .map_only = true};
  expect(
      wm_test(.rows = wm_named("a.csv", wm_tuple(wm_named("AGE", 1)), "b.jsonl", wm_tuple(wm_named("AGE", 2)))).output,
      "1\t0\ta.csv\n\t1\tb.jsonl\n");
  expect(wm_test(.rows = wm_named("a.csv", wm_tuple(wm_named("a", 1)))).error,
         "there is no field \"age\"; the row has \"a\"");
}

static void misuse(wm_text line) {
  static wm_value endless;
  endless = wm_list(&endless, 1);
  wm_text columns[3];
  if (wm_equals(line, "endless")) wm_emit(endless);
  if (wm_equals(line, "sorted")) wm_emit(wm_sorted(1));
  if (wm_equals(line, "twice")) wm_emit(wm_reverse(wm_reverse(1)));
  if (wm_equals(line, "file")) wm_side_file("names");
  wm_columns(line, ',', columns, 3);
}

static void a_mistake_says_what_it_is(void) {
  job = (wm_job){.map = misuse};
  expect(wm_test(.input = "endless").error, "a key or value is nested more than 128 deep");
  expect(wm_test(.input = "sorted").error, "only the whole of a value can be sorted");
  expect(wm_test(.input = "twice").error, "an item cannot be reversed twice");
  expect(wm_test(.input = "file").error, "there is no side file \"names\"; add it with --file");
  expect(wm_test(.input = "a,b").error, "expected 3 fields separated by ',', and found 2");
  job.map = NULL;
  expect(wm_test(.input = "").error, "a job needs either `map` or `map_rows`");
}

int main(int count, char **arguments) {
  CHECK(count == 2);
  keys_agree_with_the_vectors(arguments[1]);
  words_and_fields_are_what_a_plain_loop_finds();
  text_is_a_number_only_if_all_of_it_is();
  secondary_keys_of_any_length_are_read_back();
  the_last_value_outlasts_its_batch();
  lines_end_as_in_a_real_run();
  counters_outputs_and_parts_lose_nothing();
  native_combiners_are_exact_or_fail();
  rows_are_read_by_name();
  only_rows_of_json_lines_may_lack_a_field();
  a_mistake_says_what_it_is();
}
