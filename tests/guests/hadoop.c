// Programs as Hadoop Streaming's users write them, chosen by their first argument.

#include <arpa/inet.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *line;
static size_t room;

static ssize_t next_line(void) { return getline(&line, &room, stdin); }

static void words(const char *prefix) {
  while (next_line() > 0)
    for (char *word = strtok(line, " \t\n"); word; word = strtok(NULL, " \t\n")) printf("%s%s\t1\n", prefix, word);
  fputs("reporter:counter:words,mappers,1\nreporter:counter:a,b,c,1\nreporter:status:done\n", stderr);
}

// Adds up the last field of the lines that are otherwise alike.
static void sum(void) {
  char *key = NULL;
  long total = 0;
  while (next_line() > 0) {
    char *value = strrchr(line, '\t');
    *value++ = 0;
    if (key && strcmp(key, line)) printf("%s\t%ld\n", key, total);
    if (!key || strcmp(key, line)) free(key), key = strdup(line), total = 0;
    total += atol(value);
  }
  printf("%s\t%ld", key, total);
}

// Shows exactly what it reads, on one line.
static void show(void) {
  for (int byte; (byte = getchar()) != EOF;) printf(byte < ' ' || byte > '~' ? "<%x>" : "%c", byte);
}

// Counts its lines, and gives the variables that are named.
static void tell(char **names) {
  long lines = 0;
  while (next_line() > 0) lines++;
  printf("%ld", lines);
  for (; *names; names++) printf(" %s", getenv(*names) ? getenv(*names) : "-");
}

static void print_files(char **names) {
  for (; *names; names++) {
    FILE *file = fopen(*names, "r");
    for (int byte; file && (byte = fgetc(file)) != EOF;) putchar(byte);
  }
}

static void put_field(const char *bytes, uint32_t len) {
  fwrite(&(uint32_t){htonl(len)}, 4, 1, stdout);
  fwrite(bytes, 1, len, stdout);
}

// Gives each line as a key, with a value that text could not carry.
static void frame(void) {
  for (ssize_t len; (len = next_line()) > 0;) put_field(line, len - 1), put_field("\n\t\0\xff", 4);
}

int main(int count, char **args) {
  if (!strcmp(args[1], "words")) words(count > 2 ? args[2] : "");
  if (!strcmp(args[1], "sum")) sum();
  if (!strcmp(args[1], "show")) show();
  if (!strcmp(args[1], "tell")) tell(args + 2);
  if (!strcmp(args[1], "files")) print_files(args + 2);
  if (!strcmp(args[1], "frame")) frame();
  if (!strcmp(args[1], "say"))
    for (char **word = args + 2; *word; word++) printf("%s\r\n", *word);
  return !strcmp(args[1], "fail");
}
