/* The size given for the set takes in the count that follows the pointers. */
#include "gallery.h"

static const char *source = SOURCE(kernel void store(global int *out) { *out = 1; });

int main(void)
{
    cl_kernel kernel = start(source);
    cl_int *out = clSVMAlloc(context, FINE, 4, 0);
    struct { void *pointers[1]; size_t count; } set = {{out}, 1};
    size_t size = FIXED ? sizeof set.pointers : sizeof set;
    show("address", (void *)set.count);
    forbid_system_memory(kernel);
    clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, size, &set); /* wrong call */
    clSetKernelArgSVMPointer(kernel, 0, out);
    run(kernel, 1);
    return verdict(*out == 1);
}
