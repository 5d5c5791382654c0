/* Small launches with one changing argument: as a stream, or each followed by clFinish. */
#include "harness.h"

enum { ITEMS = 64 };

/* The result depends on the order, so a lost or overtaken launch shows. */
static const char *source = "kernel void mix_in(global uint *out, uint value)\n"
                            "{\n"
                            "    out[get_global_id(0)] = 3 * out[get_global_id(0)] + value;\n"
                            "}\n";

static cl_kernel kernel;

static void enqueue(size_t index)
{
    cl_uint value = index;
    SET_ARG(kernel, 1, value);
    launch(kernel, ITEMS, ITEMS);
}

static void enqueue_and_finish(size_t index)
{
    enqueue(index);
    CHECK(clFinish(queue));
}

int main(int argc, char **argv)
{
    if (argc != 3 || (strcmp(argv[1], "stream") && strcmp(argv[1], "finish")))
        die("usage: launch stream|finish LAUNCHES");
    size_t count = parse_count(argv[2]);
    open_queue();
    cl_uint words[ITEMS] = {0}, wanted = 0;
    cl_mem out = buffer_of(words, sizeof words);
    kernel = build_kernel(source, "mix_in");
    SET_ARG(kernel, 0, out);

    size_t launches = time_steps(strcmp(argv[1], "stream") ? enqueue_and_finish : enqueue, count);

    if (verifying()) {
        read_buffer(out, words, sizeof words);
        for (size_t i = 0; i < launches; i++)
            wanted = 3 * wanted + i;
        for (size_t i = 0; i < ITEMS; i++)
            expect(words[i], wanted, i);
    }
}
