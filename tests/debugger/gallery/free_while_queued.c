/* clSVMFree does not wait for the commands that use the memory. */
#include "gallery.h"

static const char *source = SOURCE(
    kernel void copy(global int *to, global int *from) { *to = *from; });

int main(void)
{
    cl_kernel kernel = start(source);
    size_t items = 1;
    cl_int *to = clSVMAlloc(context, FINE, 4, 0);
    cl_int *from = clSVMAlloc(context, FINE, 64, 0); /* allocated */
    *from = 9;
    show("memory", from);
    clSetKernelArgSVMPointer(kernel, 0, to);
    clSetKernelArgSVMPointer(kernel, 1, from);
    cl_event gate = clCreateUserEvent(context, NULL);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 1, &gate, NULL);
    if (FIXED)
        clEnqueueSVMFree(queue, 1, (void *[]){from}, NULL, NULL, 0, NULL, NULL);
    else
        clSVMFree(context, from); /* wrong call */
    clSetUserEventStatus(gate, CL_COMPLETE);
    clFinish(queue);
    return verdict(*to == 9);
}
