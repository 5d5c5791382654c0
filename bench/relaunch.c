/*
 * Launches again and again over one large SVM allocation that the host has written and then leaves
 * alone. The kernel updates a word of each 64 KiB. With `idle` it is given no allocation and does
 * nothing, which shows what a launch costs by itself.
 */
#include "harness.h"

enum { STRIDE = (64 << 10) / sizeof(cl_uint), GROUP = 16 };

/* It reads the same arguments when idle, since those may cross the bus too. */
static const char *source = "kernel void bump(global uint *words, uint stride)\n"
                            "{\n"
                            "    ulong address = (ulong)words + 4 * get_global_id(0) * stride;\n"
                            "    if (address)\n"
                            "        ++*(global uint *)address;\n"
                            "}\n";

static cl_kernel kernel;
static size_t items;

static void relaunch(size_t index)
{
    (void)index;
    launch(kernel, items, GROUP);
    CHECK(clFinish(queue));
}

static bool has_fine_grain(void)
{
    cl_device_svm_capabilities levels;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof levels, &levels, NULL));
    return levels & CL_DEVICE_SVM_FINE_GRAIN_BUFFER;
}

int main(int argc, char **argv)
{
    const char *kind = argc == 4 ? argv[1] : "";
    bool fine = !strcmp(kind, "fine"), idle = !strcmp(kind, "idle");
    if (!fine && !idle && strcmp(kind, "coarse"))
        die("usage: relaunch coarse|fine|idle MIB LAUNCHES");
    size_t bytes = parse_count(argv[2]) << 20, count = parse_count(argv[3]);
    items = bytes / sizeof(cl_uint) / STRIDE;
    open_queue();
    if (fine && !has_fine_grain())
        die("the device has no fine-grain SVM");

    cl_uint *words = NULL, stride = idle ? 0 : STRIDE;
    if (!idle) {
        cl_svm_mem_flags flags = CL_MEM_READ_WRITE | (fine ? CL_MEM_SVM_FINE_GRAIN_BUFFER : 0);
        if (!(words = clSVMAlloc(context, flags, bytes, 0)))
            die("clSVMAlloc fails");
        CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, words, bytes, 0, NULL, NULL));
        for (size_t i = 0; i < items; i++)
            words[i * STRIDE] = i;
        CHECK(clEnqueueSVMUnmap(queue, words, 0, NULL, NULL));
    }
    kernel = build_kernel(source, "bump");
    CHECK(clSetKernelArgSVMPointer(kernel, 0, words));
    SET_ARG(kernel, 1, stride);

    size_t launches = time_steps(relaunch, count);

    if (!idle && verifying()) {
        CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, words, bytes, 0, NULL, NULL));
        for (size_t i = 0; i < items; i++)
            expect(words[i * STRIDE], i + launches, i);
    }
}
