/*
 * clBuildProgram of several small programs, each once. From the second run on they are in the
 * driver's cache on disk. The first program is not timed: it pays for starting the compiler.
 */
#include "harness.h"

enum { PROGRAMS = 5, ITEMS = 64 };

static const char *template = "kernel void scale(global uint *out)\n"
                              "{\n"
                              "    out[get_global_id(0)] = %u * (uint)get_global_id(0);\n"
                              "}\n";

static struct times build_and_run(cl_uint factor)
{
    char text[256];
    const char *source = text;
    snprintf(text, sizeof text, template, factor);
    cl_program program = CREATE(clCreateProgramWithSource, context, 1, &source, NULL);
    struct times start = now();
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    struct times taken = since(start);

    cl_uint words[ITEMS] = {0};
    cl_kernel kernel = CREATE(clCreateKernel, program, "scale");
    cl_mem out = buffer_of(words, sizeof words);
    SET_ARG(kernel, 0, out);
    launch(kernel, ITEMS, ITEMS);
    read_buffer(out, words, sizeof words);
    for (size_t i = 0; verifying() && i < ITEMS; i++)
        expect(words[i], factor * i, i);
    return taken;
}

int main(void)
{
    struct times samples[PROGRAMS];
    open_queue();
    build_and_run(2);
    for (cl_uint i = 0; i < PROGRAMS; i++)
        samples[i] = build_and_run(3 + i);
    report_times("time", median(samples, PROGRAMS), 1);
}
