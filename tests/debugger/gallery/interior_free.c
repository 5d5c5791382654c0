/* A cursor is freed in place of the allocation that it moved through. */
#include "gallery.h"

static const char *source = SOURCE(kernel void store(global int *out) { *out = 1; });

int main(void)
{
    cl_kernel kernel = start(source);
    cl_int *array = clSVMAlloc(context, FINE, 32, 0); /* allocated */
    cl_int *cursor = array + 3;
    show("memory", array), show("address", cursor);
    clSetKernelArgSVMPointer(kernel, 0, cursor);
    run(kernel, 1);
    int is_right = array[3] == 1;
    clSVMFree(context, FIXED ? array : cursor); /* wrong call */
    return verdict(is_right);
}
