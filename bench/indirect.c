/*
 * Launches that may reach any of a number of small allocations of device USM, through pointers.
 * Without USM they are SVM, and all are declared with clSetKernelExecInfo.
 *
 *   stream   The allocations never change.
 *   churn    Before each launch one of them is freed, and another is made.
 */
#include "usm.h"

enum { ITEMS = 64, BYTES = ITEMS * sizeof(cl_uint) };

static const char *source = "kernel void add_one(global const ulong *table)\n"
                            "{\n"
                            "    ((global uint *)*table)[get_global_id(0)]++;\n"
                            "}\n";

static cl_kernel kernel;
/* Launches write the first. With churn there is one more, which they could reach. */
static void **pointers;
static size_t count;

static void declare(void)
{
    if (!has_usm)
        CHECK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, count * sizeof *pointers, pointers));
}

static void enqueue(__attribute__((unused)) size_t index)
{
    usm_allow_indirect_access(kernel);
    launch(kernel, ITEMS, ITEMS);
}

static void replace_one_and_enqueue(size_t index)
{
    void **replaced = &pointers[1 + next_random() % (count - 1)];
    if (has_usm)
        usm_free(*replaced);
    else
        CHECK(clEnqueueSVMFree(queue, 1, replaced, NULL, NULL, 0, NULL, NULL));
    *replaced = usm_allocate(DEVICE_USM, BYTES);
    declare();
    enqueue(index);
}

int main(int argc, char **argv)
{
    if (argc != 4 || (strcmp(argv[1], "stream") && strcmp(argv[1], "churn")))
        die("usage: indirect stream|churn ALLOCATIONS LAUNCHES");
    bool has_churn = !strcmp(argv[1], "churn");
    count = parse_count(argv[2]) + has_churn;
    open_queue();
    find_usm();
    kernel = build_kernel(source, "add_one");
    pointers = allocate(count, sizeof *pointers);
    for (size_t i = 0; i < count; i++)
        pointers[i] = usm_allocate(DEVICE_USM, BYTES);
    usm_fill(pointers[0], 0, BYTES);
    cl_mem table = buffer_of(pointers, sizeof *pointers);
    SET_ARG(kernel, 0, table);
    declare();

    size_t launches = time_steps(has_churn ? replace_one_and_enqueue : enqueue, parse_count(argv[3]));
    cl_uint words[ITEMS];
    usm_copy(CL_TRUE, words, pointers[0], BYTES);
    for (size_t i = 0; verifying() && i < ITEMS; i++)
        expect(words[i], launches, i);
}
