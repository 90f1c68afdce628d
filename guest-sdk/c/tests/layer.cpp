// The C++ layer, natively.

#include <cassert>

#include "wasmill_test.h"

using namespace wasmill;

static void map(std::string_view line) {
  auto [user, age, pages] = columns<3>(line, ',');
  for (std::string_view page : words(pages))
    for (std::string_view folder : fields(page, '/'))
      wm_emit(wm_tuple(user, to<std::optional<uint8_t>>(age)), wm_sorted(std::string(folder) + "!"));
}

static void reduce(Value key, Values *values) {
  std::string all;
  for (Value part : items(key)) all += wm_is_null(part) ? "?" : "+";
  for (Value folder : each(values)) all += to<std::string>(folder);
  wm_emit(key, wm_named("all", all, "long", all.size() > 6));
}

WM_JOB(.map = map, .reduce = reduce)

int main() {
  wm_outcome outcome = wm_test(.input = "bob,,x\nada,41,c/a b\n");
  assert(std::string_view(outcome.output) ==
         "ada\t41\t{\"all\":\"++a!b!c!\",\"long\":true}\nbob\t\t{\"all\":\"+?x!\",\"long\":false}\n");
  assert(std::string_view(wm_test(.input = "ada,256,x").error) == "expected a smaller integer, and found \"256\"");
}
