/* Two owners both free the memory. */
#include "gallery.h"

static const char *source = SOURCE(kernel void store(global int *out) { *out = 1; });

int main(void)
{
    cl_kernel kernel = start(source);
    cl_int *owner = clSVMAlloc(context, FINE, 48, 0); /* allocated */
    cl_int *borrower = owner;
    show("memory", owner), show("address", owner);
    clSetKernelArgSVMPointer(kernel, 0, borrower);
    run(kernel, 1);
    int is_right = *borrower == 1;
    clSVMFree(context, owner); /* freed */
    if (!FIXED)
        clSVMFree(context, borrower); /* wrong call */
    return verdict(is_right);
}
