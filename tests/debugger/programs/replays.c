/* Mistakes in command buffers. With -DFIXED=1 there are none. */
#include "../gallery/gallery.h"

#include <string.h>

/* Older headers have other parameters for these calls. */
#define SYNC cl_uint, const cl_uint *, cl_uint *, void **
static void *(*create)(cl_uint, const cl_command_queue *, const cl_ulong *, cl_int *);
static cl_int (*launch)(void *, void *, void *, cl_kernel, cl_uint, void *, size_t *, void *, SYNC);
static cl_int (*fill)(void *, void *, void *, void *, const void *, size_t, size_t, SYNC);
static cl_int (*finalize)(void *);
static cl_int (*enqueue)(cl_uint, void *, void *, cl_uint, void *, void *);

static void *find(const char *name)
{
    cl_platform_id platform;
    require(!clGetPlatformIDs(1, &platform, NULL), "finding a platform");
    return clGetExtensionFunctionAddressForPlatform(platform, name);
}

int main(int, char **argv)
{
    cl_kernel kernel = start(SOURCE(kernel void add_one(global int *data) { data[get_global_id(0)]++; }));
    create = find("clCreateCommandBufferKHR");
    launch = find("clCommandNDRangeKernelKHR");
    fill = find("clCommandSVMMemFillKHR");
    finalize = find("clFinalizeCommandBufferKHR");
    enqueue = find("clEnqueueCommandBufferKHR");
    const char *mistake = FIXED ? "" : argv[1];

    cl_device_id device;
    clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL);
    cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};
    queue = clCreateCommandQueueWithProperties(context, device, properties, NULL);
    int *data = clSVMAlloc(context, FINE, 4 * sizeof *data, 0), *other = clSVMAlloc(context, FINE, 4, 0);
    int *spare = clSVMAlloc(context, FINE, 4, 0), zero = 0;
    size_t one = 1, items = strcmp(mistake, "overrun") ? 4 : 5;
    cl_uint filled, waits = strcmp(mistake, "unordered") != 0;
    *other = 0;

    void *buffer = create(1, &queue, NULL, NULL);
    fill(buffer, NULL, NULL, data, &zero, 4, 16, 0, NULL, &filled, NULL); /* filled */
    clSetKernelArgSVMPointer(kernel, 0, data);
    launch(buffer, NULL, NULL, kernel, 1, NULL, &items, NULL, waits, waits ? &filled : NULL, NULL, NULL); /* launched */
    clSetKernelArgSVMPointer(kernel, 0, other);
    launch(buffer, NULL, NULL, kernel, 1, NULL, &one, NULL, 0, NULL, NULL, NULL); /* other */
    fill(buffer, NULL, NULL, spare, &zero, 4, 4, 0, NULL, NULL, NULL); /* spare */
    require(!finalize(buffer), "finalising");
    if (!strncmp(mistake, "freed", 5))
        clSVMFree(context, strcmp(mistake, "freed-argument") ? spare : other); /* freed */

    for (int round = 0; round < 2; round++) {
        printf("status %d\n", enqueue(0, NULL, buffer, 0, NULL, NULL)); /* enqueued */
        clEnqueueBarrierWithWaitList(queue, 0, NULL, NULL);
    }
    clFinish(queue);
    return verdict(FIXED && data[3] == 1 && *other == 2);
}
