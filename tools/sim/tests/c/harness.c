/* With no argument, lists the cases; with one, runs that case. */
#include "harness.h"

#include <dlfcn.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <time.h>

static struct {
    const char *name, *gpus;
    void (*run)(void);
} cases[64];
static size_t case_count;

/* Standard error is a memory file, and this much of it has been read. */
static off_t heard;

/* The value of COMPARED_ON, which replaces each case's machine. */
static const char *compared;
static int failures;
enum { NOT_COMPARED = 77, MOST_FAILURES = 8 };

void add_case(const char *name, const char *gpus, void (*run)(void)) {
    CHECK(case_count < COUNT(cases));
    cases[case_count++] = (__typeof__(*cases)){name, gpus, run};
}

static const char *unheard(void) {
    static char text[8192];
    ssize_t length = pread(STDERR_FILENO, text, sizeof(text) - 1, heard);
    text[length > 0 ? length : 0] = 0;
    return text;
}

void fail(const char *file, int line, const char *what) {
    int error = errno;
    dprintf(STDOUT_FILENO, "%s:%d: %s (errno: %s)\n%s", file, line, what, strerror(error),
            compared ? "" : unheard());
    if (!compared || ++failures == MOST_FAILURES)
        _exit(1);
}

int is_compared(void) { return !!compared; }

int unless_compared(const char *reason) {
    if (compared)
        dprintf(STDOUT_FILENO, "    a part is left out: %s\n", reason);
    return !compared;
}

void not_compared(const char *reason) {
    if (compared) {
        dprintf(STDOUT_FILENO, "left out: %s\n", reason);
        _exit(NOT_COMPARED);
    }
}

uint64_t stretched(uint64_t microseconds) { return microseconds + (compared ? 200000 : 0); }

int said(const char *text) {
    if (compared)
        return 1;
    const char *line = unheard(), *end = strchr(line, '\n');
    if (!end || end[1] || strstr(line, "rescl-sim: ") != line || !strstr(line, text))
        return 0;
    heard += strlen(line);
    return 1;
}

int said_first(const char *text) {
    if (compared)
        return 1;
    const char *line = unheard(), *end = strchr(line, '\n'), *found = strstr(line, text);
    if (!end || strstr(line, "rescl-sim: ") != line || !found || found > end)
        return 0;
    heard += end + 1 - line;
    return 1;
}

int control(const char *command) {
    int (*function)(const char *) = dlsym(RTLD_DEFAULT, "rescl_sim_control");
    int evicts = compared && !strcmp(command, "evict");
    if (compared && !evicts && strcmp(command, "unmap-waits on"))
        not_compared("it needs the control interface");
    if (compared && !function)
        return evicts && strcmp(slurp("/sys/kernel/debug/dri/0/amdgpu_evict_vram"), "0\n");
    CHECK(function);
    return function(command);
}

void simulate_time(void) { CHECK(compared || control("clock simulated") == 0); }

uint64_t milliseconds(void) {
    struct timespec now;
    CHECK(clock_gettime(CLOCK_MONOTONIC, &now) == 0);
    return now.tv_sec * 1000ull + now.tv_nsec / 1000000;
}

const char *slurp(const char *path) {
    static char text[4096];
    FILE *file = fopen(path, "re");
    text[file ? fread(text, 1, sizeof(text) - 1, file) : 0] = 0;
    if (file)
        fclose(file);
    return text;
}

void *host_pages(size_t count) {
    void *pages =
        mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

/* The guest runs everything as root, and the simulator plays an ordinary user's kernel. */
static void drop_capabilities(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    CHECK(syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){0}) == 0);
}

int main(int argc, char **argv) {
    compared = getenv("COMPARED_ON");
    for (size_t i = 0; i < case_count; i++) {
        if (argc == 1) {
            printf(compared ? "%s %s\n" : "%s\n", cases[i].name, cases[i].gpus);
        } else if (!strcmp(argv[1], cases[i].name)) {
            CHECK(dup2(memfd_create("stderr", 0), STDERR_FILENO) == STDERR_FILENO);
            CHECK(setenv("RESCL_SIM", compared ?: cases[i].gpus, 1) == 0);
            if (compared)
                drop_capabilities();
            /* A deadlock ends as a failure. */
            alarm(compared ? 30 : 120);
            cases[i].run();
            if (compared)
                open_gates();
            CHECK(compared || !*unheard());
            return !!failures;
        }
    }
    return argc != 1;
}

static const char *counts(const char *command) {
    char text[100];
    sprintf(text, "%s the counts.json", command);
    CHECK(control(text) == 0);
    return slurp("the counts.json");
}

static const char *after_key(const char *json, const char *key) {
    char text[100];
    sprintf(text, "\"%s\": ", key);
    const char *found = strstr(json, text);
    return found ? found + strlen(text) : "";
}

int64_t counted(const char *command, const char *key) { return atoll(after_key(counts(command), key)); }

int64_t counted_within(const char *group, const char *key) {
    const char *start = after_key(counts("stats"), group), *value = after_key(start, key);
    return *value && value < strchr(start, '}') ? atoll(value) : 0;
}

struct modelled modelled_lap(void) {
    static struct modelled last;
    struct modelled before = last;
    last = (struct modelled){counted_within("low_ns", "total"), counted_within("high_ns", "total")};
    return (struct modelled){last.low - before.low, last.high - before.high};
}

enum { ROUNDING = 12 };

int is_faster(struct modelled first, struct modelled second) {
    return first.low + ROUNDING < second.low && first.high + ROUNDING < second.high;
}

int is_about(struct modelled first, struct modelled second) {
    return llabs(first.low - second.low) <= ROUNDING && llabs(first.high - second.high) <= ROUNDING;
}
