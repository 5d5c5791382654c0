/*
 * A correct program with much to trace: a large set, a buffer, a profiled queue, printf, and
 * a kernel that needs scratch memory.
 *
 *     busy NODES LAUNCHES [fork | crash | print]
 */
#include "../gallery/gallery.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define KERNEL SOURCE( \
    kernel void count(global int *global *table, global int *out, int round) { \
        volatile int spill[64]; \
        for (int i = 0; i < 64; i++) \
            spill[i] = *table[0] + i; \
        *out = spill[round & 63]; \
        REPORT; \
    })

int main(int count, char **words)
{
    require(count >= 3, "usage: busy NODES LAUNCHES [fork | crash | print]");
    int nodes = atoi(words[1]), launches = atoi(words[2]);
    const char *mode = count > 3 ? words[3] : "";
    if (!strcmp(mode, "fork")) {
        /* The driver has started, and has opened the trace. */
        cl_platform_id platform;
        clGetPlatformIDs(1, &platform, NULL);
        fork();
    }

    cl_kernel kernel = start(strcmp(mode, "print") ? "#define REPORT\n" KERNEL
                                                   : "#define REPORT printf(\"%d\", round)\n" KERNEL);
    cl_device_id device;
    clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof device, &device, NULL);
    cl_queue_properties profiled[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    cl_command_queue queues[] = {queue, clCreateCommandQueueWithProperties(context, device, profiled, NULL)};
    void **table = clSVMAlloc(context, FINE, nodes * sizeof *table, 0);
    for (int node = 0; node < nodes; node++)
        table[node] = clSVMAlloc(context, FINE, 24, 0);
    show("node", table[nodes - 1]);
    cl_mem outs[2];
    for (int which = 0; which < 2; which++)
        outs[which] = clCreateBuffer(context, 0, sizeof(cl_int), NULL, NULL);
    clSetKernelArgSVMPointer(kernel, 0, table);
    declare(kernel, nodes, table);

    /* The launches wait, so that they go in batches. */
    cl_event gate = clCreateUserEvent(context, NULL);
    hold(queues[0], gate), hold(queues[1], gate);
    size_t items = 1;
    for (int round = 0; round < launches; round++) {
        clSetKernelArg(kernel, 1, sizeof(cl_mem), &outs[round % 2]);
        clSetKernelArg(kernel, 2, sizeof round, &round);
        require(!clEnqueueNDRangeKernel(queues[round % 2], kernel, 1, NULL, &items, NULL, 0, NULL, NULL),
                "a launch");
    }
    clFlush(queues[0]), clFlush(queues[1]);
    clSetUserEventStatus(gate, CL_COMPLETE);
    require(!clFinish(queues[0]) && !clFinish(queues[1]), "the launches");
    if (!strcmp(mode, "crash"))
        raise(SIGKILL);
    for (int node = 0; node < nodes; node++)
        clSVMFree(context, table[node]);
    int status = 0;
    wait(&status);
    return status != 0;
}
