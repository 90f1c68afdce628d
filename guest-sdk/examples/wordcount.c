// Counts how often each word occurs.

#include "wasmill.h"

static void map(wm_text line) {
  for (wm_words words = wm_words_of(line); wm_next_word(&words);) wm_emit(words.word, 1);
}

WM_JOB(.map = map, .combiner = WM_SUM)
