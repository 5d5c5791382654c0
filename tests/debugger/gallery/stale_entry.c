/* A member of the set is freed, and the kernel is launched again and again. */
#include "gallery.h"

static const char *source = SOURCE(kernel void store(global int *out) { *out = 1; });

int main(void)
{
    cl_kernel kernel = start(source);
    cl_int *out = clSVMAlloc(context, FINE, 4, 0);
    void *cache = clSVMAlloc(context, FINE, 5000, 0); /* allocated */
    show("memory", cache);
    clSetKernelArgSVMPointer(kernel, 0, out);
    declare(kernel, 2, (void *[]){out, cache});
    clSVMFree(context, cache); /* freed */
    if (FIXED)
        declare(kernel, 1, (void *[]){out});
    for (int round = 0; round < 5; round++)
        run(kernel, 1);
    return verdict(*out == 1);
}
