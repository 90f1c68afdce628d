// Word count with no SDK: JavaScript's own loop, which quickjs.c calls on each line.
/* global emit */

globalThis.map = (line) => {
  for (const word of line.replaceAll("\t", " ").split(" ")) {
    if (word) emit(word);
  }
};
