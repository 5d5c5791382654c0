/* usm COUNT: a kernel reaches USM of each kind through pointers, beside COUNT more BOs of device USM. */
#include "../debugger/gallery/gallery.h"

#include <CL/cl_ext.h>

#define CALL(name, ...) ((name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name))(__VA_ARGS__)

enum { MIB = 1 << 20, ROUNDS = 4 };

int main(int count, char **words)
{
    cl_kernel kernel = start("kernel void k(global int *global *table) { *table[get_global_id(0)] += 1; }");
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL);
    for (int more = count > 1 ? atoi(words[1]) : 0; more; more--)
        require(CALL(clDeviceMemAllocINTEL, context, device, NULL, MIB, 0, NULL) != NULL, "more USM");
    for (cl_uint kind = 0; kind < 3; kind++) {
        cl_uint name = CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL + kind;
        require(!clSetKernelExecInfo(kernel, name, sizeof(cl_bool), &(cl_bool){CL_TRUE}), "a flag");
    }

    cl_int **table = CALL(clHostMemAllocINTEL, context, NULL, 3 * sizeof *table, 0, NULL);
    CALL(clSetKernelArgMemPointerINTEL, kernel, 0, table);
    for (cl_int round = 0; round < ROUNDS; round++) {
        size_t size = round % 2 ? 2 * MIB : 4;
        table[0] = CALL(clHostMemAllocINTEL, context, NULL, size, 0, NULL);
        table[1] = CALL(clSharedMemAllocINTEL, context, device, NULL, size, 0, NULL);
        table[2] = CALL(clDeviceMemAllocINTEL, context, device, NULL, size, 0, NULL);
        cl_int copied = *table[0] = *table[1] = round;
        CALL(clEnqueueMemFillINTEL, queue, table[2], &round, 4, 4, 0, NULL, NULL);
        if (round >= ROUNDS / 2)
            CALL(clEnqueueMigrateMemINTEL, queue, table[1], size, 0, 0, NULL, NULL);
        run(kernel, 3);
        CALL(clEnqueueMemcpyINTEL, queue, CL_TRUE, &copied, table[2], 4, 0, NULL, NULL);
        require(*table[0] == round + 1 && *table[1] == round + 1 && copied == round + 1, "the results");
        for (int kind = 0; kind < 3; kind++)
            require(!CALL(clMemBlockingFreeINTEL, context, table[kind]), "a free");
    }
    puts("OK");
}
