#include <assert.h>

#include "wasmill_test.h"

int main(void) {
  wm_outcome outcome = wm_test(.input = "to be or\nnot\tto  be");
  assert(!outcome.error);
  assert(!strcmp(outcome.output, "be\t2\nnot\t1\nor\t1\nto\t2\n"));
  puts("The test passed.");
}
