/*
 * The second kernel of a batch writes in an undeclared allocation, after a declared one, or in a
 * freed one. The context's callback prints what it hears.
 *
 *     fault in | after | freed
 */
#include "../gallery/gallery.h"

#include <string.h>

enum { SIZE = 2 << 20 };

static const char *source = SOURCE(
    kernel void innocent(void) {}
    kernel void poke(ulong address) { *(global int *)address = 1; });

static void CL_CALLBACK hear(const char *message, const void *detail, size_t size, void *data)
{
    (void)detail, (void)size, (void)data;
    printf("callback %s\n", message);
}

int main(int count, char **words)
{
    require(count == 2, "usage: fault in | after | freed");
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, hear, NULL, NULL);
    queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    require(!clBuildProgram(program, 0, NULL, NULL, NULL, NULL), "the build");
    cl_kernel innocent = clCreateKernel(program, "innocent", NULL);
    cl_kernel poke = clCreateKernel(program, "poke", NULL);

    char *memory = clSVMAlloc(context, FINE, SIZE, 0), *address = memory + 8192;
    if (!strcmp(words[1], "after")) {
        address = memory + SIZE;
        declare(poke, 1, (void *[]){memory});
    }
    show("memory", memory), show("address", address);
    clSetKernelArg(poke, 0, sizeof address, &address);
    cl_event gate = clCreateUserEvent(context, NULL);
    hold(queue, gate);
    size_t items = 1;
    clEnqueueNDRangeKernel(queue, innocent, 1, NULL, &items, NULL, 0, NULL, NULL);
    clEnqueueNDRangeKernel(queue, poke, 1, NULL, &items, NULL, 0, NULL, NULL);
    if (!strcmp(words[1], "freed"))
        clSVMFree(context, memory);
    clFlush(queue);
    clSetUserEventStatus(gate, CL_COMPLETE);
    return clFinish(queue) != CL_OUT_OF_RESOURCES;
}
