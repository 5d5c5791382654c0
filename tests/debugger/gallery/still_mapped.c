/* Coarse-grain memory is filled through a map, and not unmapped before the launch. */
#include "gallery.h"

static const char *source = SOURCE(
    kernel void copy(global int *to, global int *from) { *to = *from; });

int main(void)
{
    cl_kernel kernel = start(source);
    cl_int *to = clSVMAlloc(context, FINE, 4, 0);
    cl_int *from = clSVMAlloc(context, CL_MEM_READ_WRITE, 128, 0); /* allocated */
    show("memory", from);
    clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, from, 128, 0, NULL, NULL);
    *from = 6;
    if (FIXED)
        clEnqueueSVMUnmap(queue, from, 0, NULL, NULL);
    clSetKernelArgSVMPointer(kernel, 0, to);
    clSetKernelArgSVMPointer(kernel, 1, from);
    run(kernel, 1);
    return verdict(*to == 6);
}
