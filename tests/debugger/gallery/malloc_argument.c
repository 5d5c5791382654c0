/* The argument comes from malloc, though system SVM is off for the kernel. */
#include "gallery.h"

static const char *source = SOURCE(kernel void store(global int *out) { *out = 1; });

int main(void)
{
    cl_kernel kernel = start(source);
    cl_int *out = FIXED ? clSVMAlloc(context, FINE, 4, 0) : malloc(4);
    *out = 0;
    show("address", out);
    forbid_system_memory(kernel);
    clSetKernelArgSVMPointer(kernel, 0, out);
    run(kernel, 1);
    return verdict(*out == 1);
}
