/* A kernel keeps its arguments, and one of them is freed between two launches. */
#include "gallery.h"

static const char *source = SOURCE(
    kernel void accumulate(global int *total, global int *step) { *total += *step; });

int main(void)
{
    cl_kernel kernel = start(source);
    cl_int *total = clSVMAlloc(context, FINE, 4, 0);
    cl_int *step = clSVMAlloc(context, FINE, 4, 0); /* allocated */
    *total = 0, *step = 4;
    show("memory", step), show("address", step);
    clSetKernelArgSVMPointer(kernel, 0, total);
    clSetKernelArgSVMPointer(kernel, 1, step);
    run(kernel, 1);
    if (!FIXED)
        clSVMFree(context, step); /* freed */
    run(kernel, 1);
    return verdict(*total == 8);
}
