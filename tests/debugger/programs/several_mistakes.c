/* Mistakes after which a program can go on. The comments tell the test what to expect, and where. */
#include "../gallery/gallery.h"

static const char *source = SOURCE(
    kernel void store(global char *out, int index) { out[index] = 1; });

static void store(cl_kernel kernel, cl_int index)
{
    clSetKernelArg(kernel, 1, sizeof index, &index);
    run(kernel, 1);
}

int main(void)
{
    cl_kernel kernel = start(source);
    char *small = clSVMAlloc(context, FINE, 10, 0), *coarse = clSVMAlloc(context, 0, 100, 0);
    cl_mem buffer = clCreateBuffer(context, 0, 10, NULL, NULL);
    void *host = malloc(8);

    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    store(kernel, 10); /* finds overrun */
    clSetKernelArgSVMPointer(kernel, 0, small);
    store(kernel, -1); /* finds overrun */

    clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, coarse + 50, 50, 0, NULL, NULL);
    declare(kernel, 1, (void *[]){coarse});
    store(kernel, 0); /* finds suspected launch-while-mapped */
    clEnqueueSVMUnmap(queue, coarse + 50, 0, NULL, NULL);

    cl_event gate = clCreateUserEvent(context, NULL);
    size_t items = 1;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 1, &gate, NULL);
    clSVMFree(context, coarse); /* finds free-in-use */
    clSetUserEventStatus(gate, CL_COMPLETE);
    clEnqueueSVMFree(queue, 1, (void *[]){coarse}, NULL, NULL, 0, NULL, NULL); /* finds double-free */
    clFinish(queue);

    forbid_system_memory(kernel);
    declare(kernel, 1, &host); /* finds system-pointer */
    store(kernel, 0);
    clSVMFree(context, host); /* finds invalid-free */
    small[10] = 0;
    clSVMFree(context, small); /* finds overrun */
    return 0;
}
