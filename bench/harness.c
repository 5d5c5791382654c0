#include "harness.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <time.h>

enum { EXIT_UNSUPPORTED = 77 };

cl_device_id device;
cl_context context;
cl_command_queue queue;

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(1);
}

void unsupported(const char *what)
{
    fprintf(stderr, "the driver does not have %s\n", what);
    exit(EXIT_UNSUPPORTED);
}

void check(cl_int status, const char *what)
{
    if (status != CL_SUCCESS)
        die("%s: OpenCL error %d", what, status);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        die("out of memory");
    return memory;
}

size_t parse_count(const char *text)
{
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > INT32_MAX)
        die("'%s' is not a count from 1 to %d", text, INT32_MAX);
    return count;
}

uint32_t next_random(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

void find_devices(cl_uint count, cl_device_id *devices)
{
    cl_platform_id platform;
    cl_uint found;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices, &found));
    if (found < count)
        unsupported("that many devices");
    device = devices[0];
}

void open_context_of(cl_uint count, cl_device_id *devices)
{
    find_devices(count, devices);
    context = CREATE(clCreateContext, NULL, count, devices, NULL, NULL);
}

void open_context(void)
{
    open_context_of(1, &device);
}

void open_queue(void)
{
    open_context();
    queue = CREATE(clCreateCommandQueue, context, device, 0);
}

void build(cl_program program, const char *options)
{
    if (clBuildProgram(program, 0, NULL, options, NULL, NULL) != CL_SUCCESS) {
        static char log[1 << 16];
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
        die("a program does not build:\n%s", log);
    }
}

cl_kernel build_kernel(const char *source, const char *name)
{
    cl_program program = CREATE(clCreateProgramWithSource, context, 1, &source, NULL);
    build(program, "");
    return CREATE(clCreateKernel, program, name);
}

cl_mem buffer_of(const void *contents, size_t bytes)
{
    return CREATE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, bytes, (void *)contents);
}

void read_buffer(cl_mem buffer, void *to, size_t bytes)
{
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, to, 0, NULL, NULL));
}

void launch(cl_kernel kernel, size_t items, size_t group)
{
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, NULL));
}

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && !strcmp(value, "1");
}

bool verifying(void)
{
    return !is_set("BENCH_NO_VERIFY");
}

void expect(uint32_t got, uint32_t wanted, size_t index)
{
    if (got != wanted)
        die("result %zu is %#x, not %#x", index, got, wanted);
}

static double seconds(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

struct times now(void)
{
    double cpu = seconds(CLOCK_PROCESS_CPUTIME_ID);
    return (struct times){seconds(CLOCK_MONOTONIC), cpu};
}

struct times since(struct times start)
{
    double wall = seconds(CLOCK_MONOTONIC) - start.wall;
    return (struct times){wall, seconds(CLOCK_PROCESS_CPUTIME_ID) - start.cpu};
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

struct times median(const struct times *samples, size_t count)
{
    double wall[count], cpu[count];
    for (size_t i = 0; i < count; i++) {
        wall[i] = samples[i].wall;
        cpu[i] = samples[i].cpu;
    }
    qsort(wall, count, sizeof(double), compare_doubles);
    qsort(cpu, count, sizeof(double), compare_doubles);
    return (struct times){wall[count / 2], cpu[count / 2]};
}

void report(const char *name, double value)
{
    printf("%s %.9g\n", name, value);
}

void report_times(const char *name, struct times total, size_t operations)
{
    printf("%s_wall %.9g\n", name, total.wall / operations);
    printf("%s_cpu %.9g\n", name, total.cpu / operations);
}

static atomic_ulong ioctls;
static unsigned long ioctls_before;
static int (*next_ioctl)(int, unsigned long, ...);

__attribute__((constructor)) static void find_next_ioctl(void)
{
    next_ioctl = dlsym(RTLD_NEXT, "ioctl");
}

/* A program's own symbol comes before libc's and the simulator's, so every driver calls this. */
int ioctl(int file, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    atomic_fetch_add_explicit(&ioctls, 1, memory_order_relaxed);
    return next_ioctl(file, request, argument);
}

void save_simulator_counts(const char *name)
{
    const char *directory = getenv("BENCH_STATS");
    if (!directory)
        return;
    int (*control)(const char *) = dlsym(RTLD_DEFAULT, "rescl_sim_control");
    char *command;
    if (!control || asprintf(&command, "stats %s/%s.json", directory, name) < 0 || control(command))
        die("BENCH_STATS: the simulator is absent, or cannot write to %s", directory);
    free(command);
}

void begin_counting(void)
{
    save_simulator_counts("before");
    ioctls_before = ioctls;
}

void end_counting(size_t operations)
{
    /* A driver that has made none at all uses no GPU, or goes around libc. */
    if (ioctls)
        report("ioctls", (double)(ioctls - ioctls_before) / operations);
    report("operations", operations);
    save_simulator_counts("after");
}

enum { MOST_THREADS = 256 };

/* The CPU clocks of all threads but the simulator's, which stand for the GPU. */
struct host_clocks {
    size_t count;
    clockid_t ids[MOST_THREADS];
    double started[MOST_THREADS];
};

static void start_host_clocks(struct host_clocks *clocks)
{
    clocks->count = 0;
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        die("cannot list the process's threads");
    for (struct dirent *thread; clocks->count < MOST_THREADS && (thread = readdir(threads));) {
        char path[64], name[32];
        int id = atoi(thread->d_name);
        snprintf(path, sizeof path, "/proc/self/task/%d/comm", id);
        FILE *file = fopen(path, "r");
        if (!file)
            continue;
        /* Linux's MAKE_THREAD_CPUCLOCK, with CPUCLOCK_SCHED. */
        if (fgets(name, sizeof name, file) && strncmp(name, "sim-", 4))
            clocks->ids[clocks->count++] = (clockid_t)(~(unsigned)id << 3 | 6);
        fclose(file);
    }
    closedir(threads);
    for (size_t i = 0; i < clocks->count; i++)
        clocks->started[i] = seconds(clocks->ids[i]);
}

/* A thread that has ended meanwhile does not count. */
static double host_seconds(const struct host_clocks *clocks)
{
    double total = 0;
    for (size_t i = 0; i < clocks->count; i++) {
        double taken = seconds(clocks->ids[i]) - clocks->started[i];
        total += taken > 0 ? taken : 0;
    }
    return total;
}

/* With BENCH_TRACE_MARKER=FILE, which is tracefs's trace_marker, the kernel's trace gets this word. */
static void mark(const char *word)
{
    static FILE *marker;
    const char *path = getenv("BENCH_TRACE_MARKER");
    if (path && !marker && !(marker = fopen(path, "w")))
        die("cannot open %s", path);
    if (path && (fputs(word, marker) < 0 || fflush(marker)))
        die("cannot write to %s", path);
}

static void run_batch(void (*step)(size_t), size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        step(i);
    CHECK(clFinish(queue));
}

size_t time_steps(void (*step)(size_t index), size_t count)
{
    struct times samples[BATCHES], of_host[BATCHES];
    size_t batches = is_set("BENCH_ONE_BATCH") ? 1 : BATCHES;
    run_batch(step, 0, count);
    begin_counting();
    for (size_t batch = 0; batch < batches; batch++) {
        struct host_clocks clocks;
        start_host_clocks(&clocks);
        struct times start = now();
        mark("begin");
        run_batch(step, (1 + batch) * count, count);
        mark("end");
        samples[batch] = of_host[batch] = since(start);
        of_host[batch].cpu = host_seconds(&clocks);
    }
    end_counting(batches * count);
    report_times("time", median(samples, batches), count);
    report("host_cpu", median(of_host, batches).cpu / count);
    return (1 + batches) * count;
}
