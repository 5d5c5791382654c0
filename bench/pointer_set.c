/*
 * Launches that reach small SVM allocations through pointers declared with clSetKernelExecInfo.
 *
 *   stream   The set never changes.
 *   change   Each launch has another set, in another order, and is timed beside qsort of that array.
 */
#include "harness.h"

enum { ITEMS = 64, BYTES = ITEMS * sizeof(cl_uint), TARGETS = 16 };

static const char *source = "kernel void mix_in(global const ulong *table, uint value)\n"
                            "{\n"
                            "    global uint *out = (global uint *)table[value % 16];\n"
                            "    out[get_global_id(0)] = 3 * out[get_global_id(0)] + value;\n"
                            "}\n";

static cl_kernel kernel;
/* The allocations that launches write, spread over the set. In a small set they repeat. */
static void *targets[TARGETS];

static void **allocate_svm(size_t count)
{
    void **pointers = allocate(count, sizeof(void *));
    for (size_t i = 0; i < count; i++)
        if (!(pointers[i] = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0)))
            die("clSVMAlloc fails after %zu allocations", i);
    return pointers;
}

static void choose_targets(void **pointers, size_t count)
{
    for (size_t i = 0; i < TARGETS; i++) {
        targets[i] = pointers[i * count / TARGETS];
        CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, targets[i], BYTES, 0, NULL, NULL));
        memset(targets[i], 0, BYTES);
        CHECK(clEnqueueSVMUnmap(queue, targets[i], 0, NULL, NULL));
    }
    cl_mem table = buffer_of(targets, sizeof targets);
    SET_ARG(kernel, 0, table);
}

static void declare(void **pointers, size_t count)
{
    CHECK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, count * sizeof(void *), pointers));
}

static void enqueue(size_t index)
{
    cl_uint value = index;
    SET_ARG(kernel, 1, value);
    launch(kernel, ITEMS, ITEMS);
}

static void verify(size_t launches)
{
    for (size_t target = 0; target < TARGETS; target++) {
        cl_uint wanted = 0, *words = targets[target];
        for (size_t i = 0; i < launches; i++)
            if (targets[i % TARGETS] == words)
                wanted = 3 * wanted + i;
        CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, words, BYTES, 0, NULL, NULL));
        for (size_t i = 0; i < ITEMS; i++)
            expect(words[i], wanted, target * ITEMS + i);
        CHECK(clEnqueueSVMUnmap(queue, words, 0, NULL, NULL));
    }
    CHECK(clFinish(queue));
}

static size_t time_stream(size_t size, size_t count)
{
    void **pointers = allocate_svm(size);
    choose_targets(pointers, size);
    declare(pointers, size);
    return time_steps(enqueue, count);
}

static void swap(void **a, void **b)
{
    void *first = *a;
    *a = *b;
    *b = first;
}

static int compare_pointers(const void *a, const void *b)
{
    uintptr_t left = *(const uintptr_t *)a, right = *(const uintptr_t *)b;
    return (left > right) - (left < right);
}

static size_t time_changes(size_t size, size_t count)
{
    enum { WARM_UP = 2 };
    size_t rounds = WARM_UP + count;
    /* Each round brings in an allocation that no earlier set held. */
    void **pool = allocate_svm(size + rounds);
    void **set = allocate(size, sizeof(void *)), **copy = allocate(size, sizeof(void *));
    struct times *changes = allocate(rounds, sizeof *changes), *sorts = allocate(rounds, sizeof *sorts);
    choose_targets(pool, size - 1);
    for (size_t round = 0; round < rounds; round++) {
        memcpy(set, pool, size * sizeof(void *));
        set[size - 1] = pool[size + round];
        for (size_t i = size - 1; i > 0; i--)
            swap(&set[i], &set[next_random() % (i + 1)]);
        memcpy(copy, set, size * sizeof(void *));

        struct times start = now();
        qsort(copy, size, sizeof(void *), compare_pointers);
        sorts[round] = since(start);

        start = now();
        declare(set, size);
        enqueue(round);
        CHECK(clFinish(queue));
        changes[round] = since(start);
    }
    report_times("time", median(changes + WARM_UP, count), 1);
    report_times("qsort", median(sorts + WARM_UP, count), 1);
    return rounds;
}

int main(int argc, char **argv)
{
    if (argc != 4 || (strcmp(argv[1], "stream") && strcmp(argv[1], "change")))
        die("usage: pointer_set stream|change ALLOCATIONS LAUNCHES");
    bool stream = !strcmp(argv[1], "stream");
    size_t size = parse_count(argv[2]), count = parse_count(argv[3]);
    if (!stream && (size < 2 || count > 10000))
        die("a changing set needs at least 2 allocations, and takes at most 10000 launches");
    open_queue();
    kernel = build_kernel(source, "mix_in");
    size_t launches = stream ? time_stream(size, count) : time_changes(size, count);
    if (verifying())
        verify(launches);
}
