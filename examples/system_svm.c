/*
 * A kernel follows pointers into memory that the driver has never been told about.
 *
 * With fine-grain system SVM the GPU takes page faults as the CPU does, so a list may run through
 * the heap, the stack, static data and a mapped file. There is no clSVMAlloc here, no
 * clSetKernelExecInfo, and no map. The program then puts a new mapping in place of the file's page,
 * and the same kernel finds the new node.
 *
 *     cc system_svm.c -o system_svm -lOpenCL
 *     rescl run --sim gfx90a -- ./system_svm
 *
 * It exits with 77 on a device without system SVM; `rescl doctor` tells why that is.
 */
#define _DEFAULT_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { NO_SYSTEM_SVM = 77 };

struct node {
    struct node *next;
    cl_ulong value;
    cl_ulong visits;
};

static const char *source =
    "struct node { global struct node *next; ulong value, visits; };\n"
    "\n"
    "kernel void walk(global struct node *node, global ulong *sum)\n"
    "{\n"
    "    for (*sum = 0; node; node = node->next) {\n"
    "        *sum += node->value;\n"
    "        node->visits++;\n"
    "    }\n"
    "}\n";

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "system_svm: %s failed\n", what);
        exit(EXIT_FAILURE);
    }
}

static bool has_system_svm(cl_device_id device)
{
    cl_device_svm_capabilities levels = 0;
    clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof levels, &levels, NULL);
    return levels & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM;
}

/* Runs the kernel, and compares its sum with the host's. */
static void walk(cl_command_queue queue, cl_kernel kernel, struct node *list)
{
    cl_ulong sum = 0, expected = 0;
    size_t one = 1;
    require(!clSetKernelArgSVMPointer(kernel, 0, list) && !clSetKernelArgSVMPointer(kernel, 1, &sum),
            "clSetKernelArgSVMPointer");
    require(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 0, NULL, NULL) &&
                !clFinish(queue),
            "the launch");
    for (const struct node *node = list; node; node = node->next)
        expected += node->value;
    printf("the kernel's sum is %lu, the host's %lu\n", (unsigned long)sum, (unsigned long)expected);
    require(sum == expected, "the comparison");
}

int main(void)
{
    cl_platform_id platform;
    cl_device_id device;
    require(!clGetPlatformIDs(1, &platform, NULL) &&
                !clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL),
            "finding a GPU");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    require(context, "clCreateContext");
    /* Asked after the context is made: another runtime may have taken the GPU until then. */
    if (!has_system_svm(device)) {
        fprintf(stderr, "system_svm: the device has no fine-grain system SVM\n");
        return NO_SYSTEM_SVM;
    }
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    require(queue && !clBuildProgram(program, 1, &device, "-cl-std=CL3.0", NULL, NULL), "the build");
    cl_kernel kernel = clCreateKernel(program, "walk", NULL);

    size_t page = sysconf(_SC_PAGESIZE);
    FILE *file = tmpfile();
    require(file && !ftruncate(fileno(file), page), "making a file");
    struct node *in_file = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
    struct node *on_heap = malloc(sizeof *on_heap);
    require(in_file != MAP_FAILED && on_heap, "allocation");

    static struct node in_data = {.value = 100};
    struct node on_stack = {.next = &in_data, .value = 10};
    *on_heap = (struct node){.next = &on_stack, .value = 1};
    *in_file = (struct node){.value = 1000};
    in_data.next = in_file;
    walk(queue, kernel, on_heap);
    require(in_file->visits == 1, "the kernel's write to the file");

    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    require(mmap(in_file, page, PROT_READ | PROT_WRITE, flags, -1, 0) == in_file, "mmap");
    in_file->value = 5000;
    walk(queue, kernel, on_heap);
    require(on_heap->visits == 2 && on_stack.visits == 2 && in_data.visits == 2 &&
                in_file->visits == 1,
            "the kernel's writes");
    printf("OK: heap, stack, static and mapped memory, none of it declared\n");

    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    munmap(in_file, page);
    fclose(file);
    free(on_heap);
    return EXIT_SUCCESS;
}
