/* usm MISTAKE KIND: makes that mistake with host, device or shared USM. "none" is no mistake. */
#include "../gallery/gallery.h"

#include <CL/cl_ext.h>
#include <string.h>

#define CALL(name, ...) ((name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name))(__VA_ARGS__)
#define IS(name) !strcmp(words[1], name)

enum { HOST, DEVICE, SHARED, KINDS };

static const char *source = R"(
    kernel void store(global int *global *table, global int *direct, int index) {
        (*table ? *table : direct)[index] = 1; /* accessed */
    })";

static cl_platform_id platform;
static cl_device_id device;

static void *allocate(int kind, size_t size)
{
    return kind == HOST     ? CALL(clHostMemAllocINTEL, context, NULL, size, 0, NULL)
           : kind == DEVICE ? CALL(clDeviceMemAllocINTEL, context, device, NULL, size, 0, NULL)
                            : CALL(clSharedMemAllocINTEL, context, device, NULL, size, 0, NULL);
}

int main(int count, char **words)
{
    require(count == 3, "the usage");
    cl_kernel kernel = start(source);
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL);
    int kind = !strcmp(words[2], "host") ? HOST : !strcmp(words[2], "device") ? DEVICE : SHARED;
    cl_int **table = allocate(SHARED, sizeof *table), index = IS("overrun") ? 10 : 9;
    cl_int *memory = allocate(kind, 40); /* allocated */
    cl_int *spare = allocate(kind, 8 << 20);
    show("memory", memory);

    forbid_system_memory(kernel);
    for (int each = HOST; each < KINDS; each++) {
        cl_bool is_set = each != kind || !(IS("undeclared") || IS("listed"));
        cl_uint name = CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL + each;
        require(!clSetKernelExecInfo(kernel, name, sizeof is_set, &is_set), "a flag");
    }
    if (IS("listed")) {
        void *list[] = {memory, spare};
        require(!clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL, sizeof list, list), "the list");
    }
    *table = IS("freed-argument") ? NULL : memory;
    int is_freed_early = IS("dangling") || IS("freed-argument") || IS("double-free");
    if (is_freed_early)
        CALL(clMemFreeINTEL, context, memory); /* freed */
    if (IS("double-free") || IS("interior-free"))
        CALL(clMemBlockingFreeINTEL, context, memory + IS("interior-free")); /* wrong call */
    if (IS("host-access"))
        *(volatile cl_int *)memory = 1;

    CALL(clSetKernelArgMemPointerINTEL, kernel, 0, table);
    CALL(clSetKernelArgMemPointerINTEL, kernel, 1, IS("freed-argument") ? memory : NULL);
    clSetKernelArg(kernel, 2, sizeof index, &index);
    cl_event gate = clCreateUserEvent(context, NULL);
    hold(queue, gate);
    if (IS("free-in-use")) {
        CALL(clEnqueueMemFillINTEL, queue, memory, &index, sizeof index, 40, 0, NULL, NULL);
        is_freed_early = !CALL(clMemFreeINTEL, context, memory);
    } else if (!IS("double-free")) {
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, (size_t[]){1}, NULL, 0, NULL, NULL);
    }
    clSetUserEventStatus(gate, CL_COMPLETE);

    /* The launch may not have run yet, which is no mistake with this call. */
    CALL(clMemBlockingFreeINTEL, context, table);
    if (!is_freed_early && !IS("leak"))
        CALL(clMemBlockingFreeINTEL, context, memory);
    clFinish(queue);
    CALL(clMemFreeINTEL, context, spare);
}
