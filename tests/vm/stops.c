/*
 * Kernels that the real driver has to stop or to move. The argument names one of the cases.
 * Each prints the status of its launches.
 */
#define _DEFAULT_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("failed: %s\n", #condition), exit(1)))

enum { BYTES = 4 << 20, ITEMS = 64 };

static const char *source =
    "kernel void follow(global uint *global volatile *link) { while (!*link); **link = 42; }\n"
    "kernel void count(volatile global atomic_uint *words) {\n"
    "    while (atomic_load_explicit(words, memory_order_relaxed, memory_scope_all_devices) == 0) {\n"
    "        atomic_fetch_add_explicit(words + 1, 1, memory_order_relaxed, memory_scope_all_devices);\n"
    "        atomic_fetch_add_explicit(words + 2, 1, memory_order_relaxed, memory_scope_all_devices);\n"
    "    }\n"
    "}\n";

static cl_device_id device;
static unsigned char storage[1 << 20];
static const unsigned char *binary;
static size_t binary_size;

struct gpu {
    cl_context context;
    cl_command_queue queue;
    cl_program program;
};

static struct gpu open_gpu(void)
{
    struct gpu gpu = {.context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL)};
    gpu.queue = clCreateCommandQueueWithProperties(gpu.context, device, NULL, NULL);
    gpu.program = binary ? clCreateProgramWithBinary(gpu.context, 1, &device, &binary_size, &binary, NULL, NULL)
                         : clCreateProgramWithSource(gpu.context, 1, &source, NULL, NULL);
    CHECK(gpu.queue && !clBuildProgram(gpu.program, 1, &device, "-cl-std=CL3.0", NULL, NULL));
    return gpu;
}

/* A new allocation that starts with a null pointer. */
static void **allocate(struct gpu gpu)
{
    void **memory = clSVMAlloc(gpu.context, CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS, BYTES, 0);
    CHECK(memory);
    *memory = NULL;
    return memory;
}

static cl_event start(struct gpu gpu, const char *name, void *argument, void *declared)
{
    cl_kernel kernel = clCreateKernel(gpu.program, name, NULL);
    size_t items = ITEMS;
    cl_event event;
    CHECK(kernel && !clSetKernelArgSVMPointer(kernel, 0, argument));
    CHECK(!declared || !clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof declared, &declared));
    CHECK(!clEnqueueNDRangeKernel(gpu.queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event));
    CHECK(!clFlush(gpu.queue));
    return event;
}

static void finish(cl_event event)
{
    cl_int status;
    clWaitForEvents(1, &event);
    CHECK(!clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    printf("status %d\n", status);
}

/* The kernel waits a while for its pointer, since Linux may record the fault of a brief job too late. */
static void follow(struct gpu gpu, void *target, void *declared)
{
    void **link = allocate(gpu);
    cl_event event = start(gpu, "follow", link, declared);
    usleep(1000000);
    *link = target;
    finish(event);
}

static void follow_a_declared_pointer(struct gpu gpu)
{
    void **target = allocate(gpu), **link = allocate(gpu);
    *link = target;
    finish(start(gpu, "follow", link, target));
    CHECK(*(cl_uint *)target == 42);
}

/* Writes the program's binary, which `undeclared` loads. */
static void save(struct gpu gpu)
{
    unsigned char *to = storage;
    CHECK(!clGetProgramInfo(gpu.program, CL_PROGRAM_BINARY_SIZES, sizeof binary_size, &binary_size, NULL));
    CHECK(binary_size < sizeof storage);
    CHECK(!clGetProgramInfo(gpu.program, CL_PROGRAM_BINARIES, sizeof to, &to, NULL));
    FILE *file = fopen("binary", "w");
    CHECK(file && fwrite(storage, binary_size, 1, file) == 1 && !fclose(file));
}

/* A binary has no checks in it, so `--check` leaves this mistake to the page tables. */
static void undeclared(struct gpu gpu)
{
    void *target = allocate(gpu);
    printf("target %p\n", target);
    follow(gpu, target, NULL);
}

static void wild(struct gpu gpu)
{
    follow(gpu, (void *)0x123456000, NULL);
    follow_a_declared_pointer(open_gpu());
}

static void endless(struct gpu gpu)
{
    finish(start(gpu, "follow", allocate(gpu), NULL));
    follow_a_declared_pointer(open_gpu());
}

/*
 * The kernel counts in two words of a page, and the host in one. After each fork the next write copies
 * the page, and the kernel must leave the old one to the child. A new context's queue preempts it too.
 */
static void moved(struct gpu gpu)
{
    enum { ROUNDS = 4 };
    atomic_uint *words = calloc(3, sizeof *words);
    cl_event event = start(gpu, "count", words, NULL);
    for (unsigned round = 0; round < ROUNDS; round++) {
        for (unsigned seen = words[2]; words[2] == seen;)
            usleep(1000);
        pid_t child = fork();
        while (child == 0)
            pause();
        CHECK(child > 0);
        words[1]++;
        if (round == ROUNDS / 2)
            follow_a_declared_pointer(open_gpu());
        for (unsigned seen = words[2]; words[2] == seen;)
            usleep(1000);
        CHECK(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
    }
    words[0] = 1;
    finish(event);
    CHECK(words[1] == words[2] + ROUNDS);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(struct gpu);
    } cases[] = {
        {"save", save}, {"undeclared", undeclared}, {"wild", wild}, {"endless", endless}, {"moved", moved},
    };
    cl_platform_id platform;
    CHECK(argc == 2 && !clGetPlatformIDs(1, &platform, NULL));
    CHECK(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL));
    FILE *file = strcmp(argv[1], "undeclared") == 0 ? fopen("binary", "r") : NULL;
    if (file)
        binary = storage, binary_size = fread(storage, 1, sizeof storage, file);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].run(open_gpu());
}
