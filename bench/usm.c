#include "usm.h"

#include <CL/cl_ext.h>

bool has_usm;

static clDeviceMemAllocINTEL_fn device_alloc;
static clHostMemAllocINTEL_fn host_alloc;
static clSharedMemAllocINTEL_fn shared_alloc;
static clMemFreeINTEL_fn mem_free, blocking_free;
static clEnqueueMemcpyINTEL_fn copy;
static clEnqueueMemFillINTEL_fn fill;
static clSetKernelArgMemPointerINTEL_fn set_argument;
static cl_device_svm_capabilities svm;

void find_usm(void)
{
    static char extensions[1 << 14];
    cl_platform_id platform;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
    CHECK(clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, sizeof extensions, extensions, NULL));
    clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof svm, &svm, NULL);
    has_usm = strstr(extensions, "cl_intel_unified_shared_memory");
    device_alloc = clGetExtensionFunctionAddressForPlatform(platform, "clDeviceMemAllocINTEL");
    host_alloc = clGetExtensionFunctionAddressForPlatform(platform, "clHostMemAllocINTEL");
    shared_alloc = clGetExtensionFunctionAddressForPlatform(platform, "clSharedMemAllocINTEL");
    mem_free = clGetExtensionFunctionAddressForPlatform(platform, "clMemFreeINTEL");
    blocking_free = clGetExtensionFunctionAddressForPlatform(platform, "clMemBlockingFreeINTEL");
    copy = clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueMemcpyINTEL");
    fill = clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueMemFillINTEL");
    set_argument = clGetExtensionFunctionAddressForPlatform(platform, "clSetKernelArgMemPointerINTEL");
}

static void *svm_allocate(bool is_fine, size_t bytes)
{
    if (!(svm & (is_fine ? CL_DEVICE_SVM_FINE_GRAIN_BUFFER : CL_DEVICE_SVM_COARSE_GRAIN_BUFFER)))
        unsupported("USM, or that kind of SVM");
    return clSVMAlloc(context, CL_MEM_READ_WRITE | (is_fine ? CL_MEM_SVM_FINE_GRAIN_BUFFER : 0), bytes, 0);
}

void *usm_allocate(enum usm_kind kind, size_t bytes)
{
    void *memory = !has_usm             ? svm_allocate(kind != DEVICE_USM, bytes)
                   : kind == DEVICE_USM ? device_alloc(context, device, NULL, bytes, 0, NULL)
                   : kind == HOST_USM   ? host_alloc(context, NULL, bytes, 0, NULL)
                                        : shared_alloc(context, device, NULL, bytes, 0, NULL);
    if (!memory)
        die("an allocation of %zu bytes fails", bytes);
    return memory;
}

void usm_free(void *memory)
{
    if (has_usm)
        CHECK(mem_free(context, memory));
    else
        clSVMFree(context, memory);
}

void usm_free_blocking(void *memory)
{
    if (has_usm) {
        CHECK(blocking_free(context, memory));
    } else {
        CHECK(clFinish(queue));
        clSVMFree(context, memory);
    }
}

void usm_copy(cl_bool blocks, void *to, const void *from, size_t bytes)
{
    CHECK((has_usm ? copy : clEnqueueSVMMemcpy)(queue, blocks, to, from, bytes, 0, NULL, NULL));
}

void usm_fill(void *to, cl_uint value, size_t bytes)
{
    CHECK((has_usm ? fill : clEnqueueSVMMemFill)(queue, to, &value, sizeof value, bytes, 0, NULL, NULL));
}

void usm_argument(cl_kernel kernel, cl_uint index, const void *pointer)
{
    CHECK((has_usm ? set_argument : clSetKernelArgSVMPointer)(kernel, index, pointer));
}

void usm_allow_indirect_access(cl_kernel kernel)
{
    const cl_bool yes = CL_TRUE;
    const cl_uint flags[] = {CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL,
                             CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL,
                             CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL};
    for (int i = 0; has_usm && i < 3; i++)
        CHECK(clSetKernelExecInfo(kernel, flags[i], sizeof yes, &yes));
}
