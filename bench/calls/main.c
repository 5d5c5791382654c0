/*
 * calls NAME BYTES COUNT
 *
 * Prepares what a CALL needs, times batches of COUNT steps, and checks the result.
 */
#include "../usm.h"
#include "calls.h"

enum { MOST_CALLS = 200, PAGE = 4096 };

static struct call {
    const char *name;
    int flags;
    void (*step)(size_t);
} calls[MOST_CALLS];
static size_t call_count;
static const struct call *call;

static const char *code = "kernel void add_one(global uint *out) { out[get_global_id(0)]++; }\n"
                          "kernel void add_through(global uint *out, global uint *other)\n"
                          "{\n"
                          "    other[get_global_id(0)] = ++out[get_global_id(0)];\n"
                          "}\n";

cl_mem source, target, others[OTHERS];
cl_uint *host_source, *host_target, *svm_source, *svm_target;
size_t bytes, words;
cl_uint wanted;
cl_command_queue queues[2];
cl_program program;
cl_kernel add_one, add_through;

/* How many parts of `bytes` the target has, and where the last step's begins. */
static size_t parts = 1, offset;

void add_call(const char *name, int flags, void (*step)(size_t))
{
    calls[call_count++] = (struct call){name, flags, step};
}

cl_kernel new_kernel(cl_program of, const char *name)
{
    cl_kernel kernel = CREATE(clCreateKernel, of, name);
    SET_ARG(kernel, 0, target);
    return kernel;
}

void add_on(cl_command_queue on, const cl_event *after, cl_event *event)
{
    size_t group = words < GROUP ? words : GROUP;
    CHECK(clEnqueueNDRangeKernel(on, add_one, 1, NULL, &words, &group, !!after, after, event));
    wanted++;
}

void add(void)
{
    add_on(queue, NULL, NULL);
}

size_t next_part(void)
{
    return offset = (offset + bytes) % (parts * bytes);
}

void *svm_of(cl_svm_mem_flags flags)
{
    void *memory = clSVMAlloc(context, CL_MEM_READ_WRITE | flags, parts * bytes, 0);
    if (!memory)
        die("clSVMAlloc fails");
    return memory;
}

static void open_queues(int flags)
{
    cl_device_id devices[2];
    open_context_of(flags & TWO_GPUS ? 2 : 1, devices);
    cl_command_queue_properties properties = flags & PROFILING ? CL_QUEUE_PROFILING_ENABLE : 0;
    if (flags & OUT_OF_ORDER) {
        CHECK(clGetDeviceInfo(device, CL_DEVICE_QUEUE_PROPERTIES, sizeof properties, &properties, NULL));
        if (!(properties &= CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE))
            unsupported("out-of-order queues");
    }
    queue = queues[0] = CREATE(clCreateCommandQueue, context, device, properties);
    if (flags & TWO_QUEUES)
        queues[1] = CREATE(clCreateCommandQueue, context, devices[!!(flags & TWO_GPUS)], 0);
}

static void make_svm(bool fine)
{
    cl_device_svm_capabilities has = 0;
    clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof has, &has, NULL);
    if (!(has & (fine ? CL_DEVICE_SVM_FINE_GRAIN_BUFFER : CL_DEVICE_SVM_COARSE_GRAIN_BUFFER)))
        unsupported("that kind of SVM");
    svm_source = svm_of(fine ? CL_MEM_SVM_FINE_GRAIN_BUFFER : 0);
    svm_target = svm_of(fine ? CL_MEM_SVM_FINE_GRAIN_BUFFER : 0);
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, svm_source, host_source, bytes, NO_EVENTS));
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, svm_target, host_target, bytes, NO_EVENTS));
}

static void make_usm(void)
{
    find_usm();
    svm_source = usm_allocate(DEVICE_USM, parts * bytes);
    svm_target = usm_allocate(DEVICE_USM, parts * bytes);
    usm_copy(CL_TRUE, svm_source, host_source, bytes);
    usm_copy(CL_TRUE, svm_target, host_target, bytes);
}

/* `size` bytes, in which each word is `value`. */
static cl_uint *host_memory(int flags, size_t size, cl_uint value)
{
    cl_uint *memory;
    if (flags & PINNED_HOST) {
        cl_mem buffer = CREATE(clCreateBuffer, context, CL_MEM_ALLOC_HOST_PTR, size, NULL);
        cl_map_flags access = CL_MAP_READ | CL_MAP_WRITE;
        memory = CREATE(clEnqueueMapBuffer, queue, buffer, CL_TRUE, access, 0, size, NO_EVENTS);
    } else if (!(memory = aligned_alloc(PAGE, size))) {
        die("out of memory");
    }
    for (size_t i = 0; i < size / sizeof(cl_uint); i++)
        memory[i] = value;
    return memory;
}

static cl_mem make_target(int flags)
{
    if (flags & USE_HOST_TARGET)
        return CREATE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, bytes, host_memory(0, bytes, 0));
    cl_mem_flags kind = flags & ALLOC_HOST_TARGET ? CL_MEM_ALLOC_HOST_PTR : CL_MEM_READ_WRITE;
    return CREATE(clCreateBuffer, context, kind, parts * bytes, NULL);
}

static void prepare(int flags, size_t count)
{
    open_queues(flags);
    size_t host_bytes = bytes * (flags & FRESH_HOST ? 1 + (1 + BATCHES) * count : 1);
    host_source = host_memory(flags, host_bytes, FILLER);
    host_target = host_memory(flags, host_bytes, 0);
    source = buffer_of(host_source, bytes);
    target = make_target(flags);
    CHECK(clEnqueueWriteBuffer(queue, target, CL_TRUE, 0, bytes, host_target, NO_EVENTS));
    for (int i = 0; flags & WITH_OTHERS && i < OTHERS; i++)
        others[i] = buffer_of(host_source, bytes);
    if (flags & (COARSE_SVM | FINE_SVM))
        make_svm(flags & FINE_SVM);
    if (flags & USM)
        make_usm();
    if (flags & IMAGES)
        make_images(parts);

    program = CREATE(clCreateProgramWithSource, context, 1, &code, NULL);
    build(program, "");
    add_one = new_kernel(program, "add_one");
    add_through = new_kernel(program, "add_through");
    if (flags & TO_SVM)
        CHECK(clSetKernelArgSVMPointer(add_one, 0, svm_target));
}

static void step_on_fresh_memory(size_t index)
{
    host_source += words;
    host_target += words;
    call->step(index);
}

static void verify(int flags)
{
    if (flags & TO_SVM)
        CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, host_target, svm_target, bytes, NO_EVENTS));
    else if (flags & IMAGES && !(flags & TO_HOST))
        read_target_image();
    else if (!(flags & TO_HOST))
        read_buffer(target, host_target, bytes);
    if (!wanted)
        die("the call has left no result to check");
    for (size_t i = 0; i < words; i++) {
        cl_uint written = ~0u;
        if (flags & ODD && i == 0)
            written <<= 8 * ODD_START;
        if (flags & ODD && i == words - 1)
            written >>= 8 * ODD_END;
        expect(host_target[i], wanted & written, i);
    }
}

int main(int argc, char **argv)
{
    call = calls;
    while (argc == 4 && call->name && strcmp(call->name, argv[1]))
        call++;
    if (argc != 4 || !call->name)
        die("usage: calls NAME BYTES COUNT, where NAME is that of a CALL in bench/calls");
    bytes = parse_count(argv[2]);
    words = bytes / sizeof(cl_uint);
    if (words < SMALL || bytes & (bytes - 1))
        die("BYTES must be a power of 2, from %zu on", SMALL * sizeof(cl_uint));

    size_t count = parse_count(argv[3]);
    if (call->flags & IN_PARTS)
        parts = count;

    prepare(call->flags, count);
    /* Whole batches, so the last step's part is the first. */
    time_steps(call->flags & FRESH_HOST ? step_on_fresh_memory : call->step, count);
    if (verifying())
        verify(call->flags);
}
