/* Correct uses of memory, each one step from a mistake that the checks look for. */
#include "../gallery/gallery.h"

static const char *source = SOURCE(
    kernel void copy(global int *to, global int *from, int index) { *to = from[index]; });

static cl_kernel kernel;
static cl_device_id device;
static cl_int *result;

static void enqueue(cl_command_queue on, void *from, cl_int index, cl_event *done)
{
    size_t items = 1;
    *result = 0;
    if (from)
        clSetKernelArgSVMPointer(kernel, 1, from);
    clSetKernelArg(kernel, 2, sizeof index, &index);
    require(!clEnqueueNDRangeKernel(on, kernel, 1, NULL, &items, NULL, 0, NULL, done), "a launch");
}

/* Without a pointer, the argument stays as it is. */
static void expect(void *from, cl_int index, cl_int value, const char *what)
{
    enqueue(queue, from, index, NULL);
    require(!clFinish(queue) && *result == value, what);
}

static cl_int *holding(cl_svm_mem_flags flags, size_t count, cl_int value)
{
    cl_int *memory = clSVMAlloc(context, flags, count * sizeof value, 0);
    require(!clEnqueueSVMMemFill(queue, memory, &value, sizeof value, count * sizeof value, 0, NULL, NULL)
                && !clFinish(queue), "a fill");
    return memory;
}

static void ends_and_null_entries(void)
{
    cl_int *array = holding(FINE, 1024, 1);
    declare(kernel, 4, (void *[]){NULL, array + 5, array + 1024, array});
    expect(array + 1024, -1, 1, "a pointer just past the end");
    declare(kernel, 1, (void *[]){result});
}

static void read_only_memory_is_written_by_commands_and_the_host(void)
{
    cl_int *first = holding(CL_MEM_READ_ONLY, 1 << 19, 2), *second = holding(CL_MEM_READ_ONLY, 3000, 3);
    expect(first, 1 << 18, 2, "a fill of read-only memory");
    clEnqueueSVMMemcpy(queue, CL_FALSE, first, second, 12000, 0, NULL, NULL);
    expect(first, 2999, 3, "a copy to read-only memory");
    cl_int *untouched = clSVMAlloc(context, CL_MEM_READ_ONLY | CL_MEM_SVM_FINE_GRAIN_BUFFER, 16384, 0);
    expect(untouched, 2000, untouched[2000], "fresh read-only memory");
    untouched[2000] = 4;
    expect(untouched, 2000, 4, "the host's write to read-only memory");
}

static void harmless_maps(void)
{
    cl_int *coarse = holding(0, 16, 5), *fine = holding(FINE, 16, 6);
    clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, coarse, 64, 0, NULL, NULL);
    expect(coarse, 0, 5, "a map for reading");
    clEnqueueSVMUnmap(queue, coarse, 0, NULL, NULL);
    clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, fine, 64, 0, NULL, NULL);
    expect(fine, 0, 6, "a map of fine-grain memory");

    cl_event gate = clCreateUserEvent(context, NULL);
    hold(queue, gate);
    enqueue(queue, coarse, 0, NULL);
    clEnqueueSVMMap(queue, CL_FALSE, CL_MAP_WRITE, coarse, 64, 0, NULL, NULL);
    clSetUserEventStatus(gate, CL_COMPLETE);
    require(!clFinish(queue) && *result == 5, "a map that is queued behind a launch");
}

static void CL_CALLBACK free_and_tell(cl_event event, cl_int status, void *data)
{
    (void)event, (void)status;
    clSVMFree(context, ((void **)data)[0]);
    clSetUserEventStatus(((void **)data)[1], CL_COMPLETE);
}

static void frees_right_after_the_last_use(void)
{
    cl_queue_properties any_order[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};
    cl_command_queue other = clCreateCommandQueueWithProperties(context, device, any_order, NULL);
    for (int round = 0; round < 40; round++) {
        void *memory = holding(FINE, 4, 7);
        cl_event done, freed = clCreateUserEvent(context, NULL);
        void *data[] = {memory, freed};
        enqueue(round % 8 < 4 ? queue : other, memory, 0, &done);
        if (round % 4 == 0) {
            clWaitForEvents(1, &done);
            clSVMFree(context, memory);
        } else if (round % 4 == 1) {
            clSetEventCallback(done, CL_COMPLETE, free_and_tell, data);
            clFlush(queue), clFlush(other);
            clWaitForEvents(1, &freed);
        } else {
            clEnqueueSVMFree(round % 4 == 2 ? queue : other, 1, data, NULL, NULL, 1, &done, NULL);
        }
        require(!clFinish(queue) && !clFinish(other) && *result == 7, "a free after the last use");
    }
    clSVMFree(context, NULL);
}

static void buffers(void)
{
    cl_int *svm = holding(0, 16, 8), *host = malloc(64);
    *host = 9;
    cl_mem over[] = {clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 64, svm, NULL),
                     clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 64, host, NULL)};
    for (int which = 0; which < 2; which++) {
        clSetKernelArg(kernel, 1, sizeof(cl_mem), &over[which]);
        enqueue(queue, NULL, 0, NULL);
        clReleaseMemObject(over[which]);
        require(!clFinish(queue) && *result == 8 + which, "a release under a launch");
    }
    expect(svm, 0, 8, "SVM that a released buffer was over");

    cl_device_svm_capabilities svm_level;
    clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof svm_level, &svm_level, NULL);
    if (svm_level & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM) {
        declare(kernel, 1, (void *[]){host});
        expect(host, 0, 9, "system memory that a released buffer was over");
    }
}

int main(void)
{
    kernel = start(source);
    clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof device, &device, NULL);
    result = clSVMAlloc(context, FINE, sizeof *result, 0);
    clSetKernelArgSVMPointer(kernel, 0, result);
    ends_and_null_entries();
    read_only_memory_is_written_by_commands_and_the_host();
    harmless_maps();
    frees_right_after_the_last_use();
    buffers();
    return 0;
}
