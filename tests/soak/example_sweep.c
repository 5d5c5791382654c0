/*
 * The SVM example as a function. Where the example would exit, this releases what it had made and
 * returns, so that the caller can look for leaks and run it again.
 */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include <setjmp.h>
#include <stdlib.h>

enum kind { CONTEXT, QUEUE, PROGRAM, KERNEL, EVENT, SVM };

static struct {
    enum kind kind;
    void *object;
} made[16];
static int count;
static jmp_buf way_out;

static void *keep(enum kind kind, void *object)
{
    made[count].kind = kind;
    return made[count++].object = object;
}

static cl_int release(void *object)
{
    for (int i = 0; object && i < count; i++) {
        if (made[i].object != object)
            continue;
        made[i].object = NULL;
        switch (made[i].kind) {
        case CONTEXT: return clReleaseContext(object);
        case QUEUE: return clReleaseCommandQueue(object);
        case PROGRAM: return clReleaseProgram(object);
        case KERNEL: return clReleaseKernel(object);
        case EVENT: return clReleaseEvent(object);
        case SVM: clSVMFree(made[0].object, object);
        }
    }
    return CL_SUCCESS;
}

static cl_int keep_event(cl_int status, cl_event *event)
{
    if (status == CL_SUCCESS)
        keep(EVENT, *event);
    return status;
}

#define clCreateContext(...) keep(CONTEXT, clCreateContext(__VA_ARGS__))
#define clCreateCommandQueueWithProperties(...) \
    keep(QUEUE, clCreateCommandQueueWithProperties(__VA_ARGS__))
#define clCreateProgramWithSource(...) keep(PROGRAM, clCreateProgramWithSource(__VA_ARGS__))
#define clCreateKernel(...) keep(KERNEL, clCreateKernel(__VA_ARGS__))
#define clSVMAlloc(...) keep(SVM, clSVMAlloc(__VA_ARGS__))
#define clEnqueueNDRangeKernel(...) keep_event(clEnqueueNDRangeKernel(__VA_ARGS__), &done)
#define clReleaseContext release
#define clReleaseCommandQueue release
#define clReleaseProgram release
#define clReleaseKernel release
#define clReleaseEvent release
#define clSVMFree(context, pointer) release(pointer)
#define exit(status) longjmp(way_out, 1)
#define main example
#include "../../examples/svm_tree.c"

int run_example(void)
{
    count = 0;
    if (setjmp(way_out) == 0)
        return example(1, (char *[]){"svm_tree", NULL});
    for (int i = count - 1; i >= 0; i--)
        release(made[i].object);
    return EXIT_FAILURE;
}
