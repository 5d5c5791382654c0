/* What the benchmarks share. Each prints its figures as lines of "name value" for run.py. */
#pragma once

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 210
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) check((call), #call)
/* For a call that returns an object, and takes `&status` last. */
#define CREATE(call, ...)                                                                          \
    ({                                                                                             \
        cl_int status;                                                                             \
        __auto_type object = call(__VA_ARGS__, &status);                                           \
        check(status, #call);                                                                      \
        object;                                                                                    \
    })
#define SET_ARG(kernel, index, value) CHECK(clSetKernelArg(kernel, index, sizeof(value), &(value)))

extern cl_device_id device;
extern cl_context context;
extern cl_command_queue queue;

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Ends the program with the status that run.py shows as "n/a". */
_Noreturn void unsupported(const char *what);
void check(cl_int status, const char *what);
void *allocate(size_t count, size_t size);
size_t parse_count(const char *text);
uint32_t next_random(void);

/* The first `count` devices of the first platform. `device` is the first of them. */
void find_devices(cl_uint count, cl_device_id *devices);
/* The same, with a context on them. */
void open_context_of(cl_uint count, cl_device_id *devices);
/* The same for one device. */
void open_context(void);
/* The same, with an in-order queue. */
void open_queue(void);
void build(cl_program program, const char *options);
cl_kernel build_kernel(const char *source, const char *name);
cl_mem buffer_of(const void *contents, size_t bytes);
void read_buffer(cl_mem buffer, void *to, size_t bytes);
void launch(cl_kernel kernel, size_t items, size_t group);

/* False under BENCH_NO_VERIFY=1, which is for a device that does not run kernels. */
bool verifying(void);
void expect(uint32_t got, uint32_t wanted, size_t index);

/* Seconds on the clock, and of all the process's threads together. */
struct times {
    double wall, cpu;
};

struct times now(void);
struct times since(struct times start);
/* Of each of the two on its own. */
struct times median(const struct times *samples, size_t count);
void report(const char *name, double value);
/* Prints NAME_wall and NAME_cpu, for one of `operations`. */
void report_times(const char *name, struct times total, size_t operations);

/* With BENCH_STATS=DIRECTORY, the simulator writes its counts to NAME.json there. */
void save_simulator_counts(const char *name);
/* The two ends of the steady state. The second prints its ioctls for each operation. */
void begin_counting(void);
void end_counting(size_t operations);

enum { BATCHES = 5 };

/*
 * Calls `step` with 0, 1, 2 and so on: to warm up, then for BATCHES batches of `count` that each
 * end with clFinish. Prints the median batch's "time" for one step, and returns the number of calls.
 * It also prints "host_cpu", which is the CPU time without that of a simulated GPU's threads.
 * Under BENCH_ONE_BATCH=1 there is only one batch after the warm-up.
 */
size_t time_steps(void (*step)(size_t index), size_t count);
