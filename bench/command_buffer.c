/*
 * The same small launches, enqueued one by one or replayed from a command buffer. A step is one
 * round of them all. With `update`, one launch gets a new argument before each replay. A kernel that
 * loops by its data could turn slow, so it needs a gate.
 */
#include "harness.h"

enum { ITEMS = 64 };

/* The result depends on the order, so a lost or overtaken launch shows. */
static const char *source = "kernel void mix_in(global uint *out, uint value)\n"
                            "{\n"
                            "    out[get_global_id(0)] = 3 * out[get_global_id(0)] + value;\n"
                            "}\n"
                            "kernel void loop_on_data(global uint *out, uint value)\n"
                            "{\n"
                            "    for (uint n = 0; n <= ((volatile global uint *)out)[64]; n++)\n"
                            "        out[get_global_id(0)] = 3 * out[get_global_id(0)] + value;\n"
                            "}\n";

/* Older headers lack these, or have other parameters for the calls. */
enum { BUFFER_FLAGS = 0x1293, MUTABLE_AND_SIMULTANEOUS = 3, DISPATCH_CONFIG = 0 };

struct argument {
    cl_uint index;
    size_t size;
    const void *value;
};

struct config {
    void *command;
    cl_uint argument_count, pointer_count, exec_info_count, dimensions;
    const struct argument *arguments;
    const void *pointers, *exec_info, *offset, *global, *local;
};

static void *(*create_buffer)(cl_uint, const cl_command_queue *, const cl_ulong *, cl_int *);
static cl_int (*record_launch)(void *, void *, void *, cl_kernel, cl_uint, const size_t *,
                               const size_t *, const size_t *, cl_uint, void *, void *, void **);
static cl_int (*finalize)(void *);
static cl_int (*enqueue_buffer)(cl_uint, void *, void *, cl_uint, void *, void *);
static cl_int (*update_commands)(void *, cl_uint, const cl_uint *, const struct config **);

static cl_kernel kernel;
static size_t launches;
static void *buffer, *middle_launch;

static void *find(const char *name)
{
    cl_platform_id platform;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
    void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
    if (!function)
        unsupported(name);
    return function;
}

static void record(void)
{
    create_buffer = find("clCreateCommandBufferKHR");
    record_launch = find("clCommandNDRangeKernelKHR");
    finalize = find("clFinalizeCommandBufferKHR");
    enqueue_buffer = find("clEnqueueCommandBufferKHR");
    update_commands = find("clUpdateMutableCommandsKHR");
    cl_ulong properties[] = {BUFFER_FLAGS, MUTABLE_AND_SIMULTANEOUS, 0};
    buffer = CREATE(create_buffer, 1, &queue, properties);
    size_t items = ITEMS;
    for (cl_uint i = 0; i < launches; i++) {
        SET_ARG(kernel, 1, i);
        void **handle = i == launches / 2 ? &middle_launch : NULL;
        CHECK(record_launch(buffer, NULL, NULL, kernel, 1, NULL, &items, &items, 0, NULL, NULL,
                            handle));
    }
    CHECK(finalize(buffer));
}

static void enqueue(size_t round)
{
    (void)round;
    for (cl_uint i = 0; i < launches; i++) {
        SET_ARG(kernel, 1, i);
        launch(kernel, ITEMS, ITEMS);
    }
}

static void replay(size_t round)
{
    (void)round;
    CHECK(enqueue_buffer(0, NULL, buffer, 0, NULL, NULL));
}

static void update(size_t round)
{
    cl_uint value = round, type = DISPATCH_CONFIG;
    struct argument argument = {1, sizeof value, &value};
    const struct config *config =
        &(struct config){.command = middle_launch, .argument_count = 1, .arguments = &argument};
    CHECK(update_commands(buffer, 1, &type, &config));
    replay(round);
}

int main(int argc, char **argv)
{
    const char *mode = argc == 5 ? argv[1] : "";
    void (*step)(size_t) = !strcmp(mode, "enqueue")  ? enqueue
                           : !strcmp(mode, "replay") ? replay
                           : !strcmp(mode, "update") ? update
                                                     : NULL;
    if (!step)
        die("usage: command_buffer enqueue|replay|update LAUNCHES ROUNDS mix_in|loop_on_data");
    launches = parse_count(argv[2]);
    open_queue();
    cl_uint words[ITEMS + 1] = {0}, wanted = 0;
    cl_mem out = buffer_of(words, sizeof words);
    kernel = build_kernel(source, argv[4]);
    SET_ARG(kernel, 0, out);
    if (step != enqueue)
        record();

    size_t rounds = time_steps(step, parse_count(argv[3]));

    if (verifying()) {
        read_buffer(out, words, sizeof words);
        for (size_t round = 0; round < rounds; round++)
            for (size_t i = 0; i < launches; i++)
                wanted = 3 * wanted + (step == update && i == launches / 2 ? round : i);
        for (size_t i = 0; i < ITEMS; i++)
            expect(words[i], wanted, i);
    }
}
