/* Unified shared memory, as SYCL uses it. `svm_source` and `svm_target` are device USM here. */
#include "../usm.h"
#include "calls.h"

CALL(usm_write, USM | TO_SVM | IN_PARTS)
{
    usm_copy(CL_FALSE, (char *)svm_target + next_part(), host_source, bytes);
    wanted = FILLER;
}

CALL(usm_read, USM | TO_HOST)
{
    usm_copy(CL_TRUE, host_target, svm_source, bytes);
    wanted = FILLER;
}

CALL(usm_copy, USM | TO_SVM)
{
    usm_copy(CL_FALSE, svm_target, svm_source, bytes);
    wanted = FILLER;
}

CALL(usm_fill, USM | TO_SVM)
{
    usm_fill(svm_target, FILLER, bytes);
    wanted = FILLER;
}

CALL(usm_launch, USM | TO_SVM)
{
    usm_allow_indirect_access(add_one);
    usm_argument(add_one, 0, svm_target);
    add();
}

CALL(usm_allocation, USM | TO_SVM)
{
    usm_free(usm_allocate(DEVICE_USM, bytes));
    if (!index)
        add();
}

static void use_temporary_usm(enum usm_kind kind)
{
    void *memory = usm_allocate(kind, bytes);
    usm_allow_indirect_access(add_through);
    usm_argument(add_through, 1, memory);
    launch(add_through, SMALL, SMALL);
    words = SMALL;
    wanted++;
    usm_free_blocking(memory);
}

CALL(temporary_device_usm, USM)
{
    use_temporary_usm(DEVICE_USM);
}

CALL(temporary_host_usm, USM)
{
    use_temporary_usm(HOST_USM);
}

CALL(temporary_shared_usm, USM)
{
    use_temporary_usm(SHARED_USM);
}
