// Ordinary C programs as stream modules, chosen by `--param MODE=name`.

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

extern char **environ;

static char *line;
static size_t room;

static ssize_t next_line(void) { return getline(&line, &room, stdin); }

static void cat(void) {
  for (ssize_t len; (len = next_line()) > 0;) fwrite(line, 1, len, stdout);
}

static void words(void) {
  while (next_line() > 0)
    for (char *word = strtok(line, " \t\n"); word; word = strtok(NULL, " \t\n")) printf("%s\t1\n", word);
  fputs("reporter:counter:stream,files,1\nreporter:status:done\nmapped", stderr);
}

static void sum(void) {
  char *key = NULL;
  long total = 0;
  while (next_line() > 0) {
    char *value = strchr(line, '\t');
    *value++ = 0;
    if (key && strcmp(key, line)) printf("%s\t%ld\n", key, total);
    if (!key || strcmp(key, line)) free(key), key = strdup(line), total = 0;
    total += atol(value);
  }
  if (key) printf("%s\t%ld", key, total);
}

static void count_lines(void) {
  long lines = 0;
  while (next_line() > 0) lines++;
  printf("%s %s\t%ld\n", getenv("WASMILL_INPUT"), getenv("WASMILL_PATH"), lines);
}

__attribute__((noinline)) static void reject(void) { __builtin_trap(); }

static void obey(void) {
  while (next_line() > 0) {
    if (!strcmp(line, "trap\n")) reject();
    if (!strcmp(line, "exit\n")) fputs("giving up\n", stderr), exit(3);
    if (!strcmp(line, "quit\n")) exit(0);
    while (!strcmp(line, "sleep\n")) sleep(1000000);
    while (!strcmp(line, "write\n")) puts("the same line, over and over");
    static char big[1 << 16];
    if (!big[0]) memset(big, 'x', sizeof big);
    while (!strcmp(line, "write big\n")) fwrite(big, 1, sizeof big, stdout), putchar('\n');
    while (!strcmp(line, "unending line\n")) fwrite(big, 1, sizeof big, stdout);
    while (!strcmp(line, "open\n")) open("side", O_RDONLY);
    for (struct stat about; !strcmp(line, "stat\n");) stat("side", &about);
    fputs(line, stdout);
  }
}

static void list(const char *path) {
  DIR *folder = opendir(path);
  for (struct dirent *entry; folder && (entry = readdir(folder));) {
    if (entry->d_name[0] == '.') continue;
    char inner[512];
    struct stat about;
    snprintf(inner, sizeof inner, "%s/%s", path, entry->d_name);
    stat(inner, &about);
    printf("%s size=%lld inode=%llu time=%lld\n", inner, about.st_size, about.st_ino, about.st_mtime);
    if (S_ISDIR(about.st_mode)) list(inner);
  }
}

// Prints all that it can find out.
static void look(void) {
  for (char **variable = environ; *variable; variable++) puts(*variable);
  list(".");
  printf("outside: %d %d\n", open("../lock", O_RDONLY), open("/etc/passwd", O_RDONLY));
  printf("writing: %d %d %d\n", open("side", O_WRONLY), creat("new", 0600), unlink("side"));
  printf("side: %c\n", fgetc(fopen("side", "r")));
  time_t before = time(NULL);
  sleep(3600);
  printf("clock: %lld %lld\n", before, time(NULL) - before);
}

int main(void) {
  // One module can both map and reduce, since only a map is told of a file.
  const char *mode = getenv(getenv("WASMILL_PATH") || !getenv("THEN") ? "MODE" : "THEN");
  if (!strcmp(mode, "cat")) cat();
  if (!strcmp(mode, "words")) words();
  if (!strcmp(mode, "sum")) sum();
  if (!strcmp(mode, "count")) count_lines();
  if (!strcmp(mode, "obey")) obey();
  if (!strcmp(mode, "look")) look();
}
