/* Uses the first device of every platform at once, in one process. Prints those that work. */
#define CL_TARGET_OPENCL_VERSION 110
#include <CL/cl.h>

#include <stdio.h>
#include <stdlib.h>

enum { MOST = 16, ITEMS = 256, ROUNDS = 3 };

static cl_int status;

#define OK(call) ((call), status ? fail(#call) : (void)0)

static void fail(const char *what)
{
    fprintf(stderr, "%s: status %d\n", what, status);
    exit(EXIT_FAILURE);
}

struct user {
    char name[256];
    cl_command_queue queue;
    cl_kernel kernel;
    cl_mem buffer;
};

static void prepare(struct user *user, cl_device_id device)
{
    const char *source = "kernel void step_on(global uint *x) { x[get_global_id(0)] *= 3; }";
    cl_context context;
    cl_program program;
    OK(context = clCreateContext(NULL, 1, &device, NULL, NULL, &status));
    OK(user->queue = clCreateCommandQueue(context, device, 0, &status));
    OK(program = clCreateProgramWithSource(context, 1, &source, NULL, &status));
    OK(status = clBuildProgram(program, 1, &device, "", NULL, NULL));
    OK(user->kernel = clCreateKernel(program, "step_on", &status));
    OK(user->buffer = clCreateBuffer(context, 0, ITEMS * sizeof(cl_uint), NULL, &status));
    OK(status = clSetKernelArg(user->kernel, 0, sizeof user->buffer, &user->buffer));
}

static void step_on(const struct user *user, cl_uint *words)
{
    size_t items = ITEMS, size = ITEMS * sizeof *words;
    cl_command_queue queue = user->queue;
    OK(status = clEnqueueWriteBuffer(queue, user->buffer, CL_TRUE, 0, size, words, 0, NULL, NULL));
    OK(status = clEnqueueNDRangeKernel(queue, user->kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
    OK(status = clEnqueueReadBuffer(queue, user->buffer, CL_TRUE, 0, size, words, 0, NULL, NULL));
}

int main(void)
{
    cl_platform_id platforms[MOST];
    struct user users[MOST];
    cl_uint platform_count, count = 0, words[ITEMS], factor = 1;
    OK(status = clGetPlatformIDs(MOST, platforms, &platform_count));
    for (cl_uint i = 0; i < platform_count && i < MOST; i++) {
        cl_device_id device;
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL))
            continue;
        struct user *user = &users[count++];
        OK(status = clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, 256, user->name, NULL));
        prepare(user, device);
    }
    for (cl_uint i = 0; i < ITEMS; i++)
        words[i] = i;
    for (cl_uint turn = 0; turn < ROUNDS * count; turn++) {
        step_on(&users[turn % count], words);
        factor *= 3;
        for (cl_uint i = 0; i < ITEMS; i++)
            if (words[i] != i * factor)
                fail(users[turn % count].name);
    }
    for (cl_uint i = 0; i < count; i++)
        puts(users[i].name);
}
