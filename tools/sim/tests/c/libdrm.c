/* Debian's libdrm and libdrm_amdgpu, which work on real GPUs, as witnesses. */
#include "harness.h"

#include <amdgpu.h>
#include <xf86drm.h>

static amdgpu_device_handle initialise(const char *path) {
    amdgpu_device_handle device;
    uint32_t major, minor;
    int fd = open(path, O_RDWR | O_CLOEXEC);
    CHECK(amdgpu_device_initialize(fd, &major, &minor, &device) == 0 && major == 3);
    CHECK(close(fd) == 0);
    return device;
}

CASE_ON("gfx1100,gfx1100", libdrm_enumerates_the_gpus) {
    drmDevicePtr devices[4];
    CHECK(drmGetDevices2(DRM_DEVICE_GET_PCI_REVISION, devices, 4) == 2);
    amdgpu_device_handle handles[2];
    for (int i = 0; i < 2; i++) {
        drmPciDeviceInfoPtr pci = devices[i]->deviceinfo.pci;
        CHECK(devices[i]->bustype == DRM_BUS_PCI && devices[i]->businfo.pci->bus == i + 1);
        CHECK(pci->vendor_id == 0x1002 && pci->device_id == 0x744c && pci->revision_id == 0xc8);
        handles[i] = initialise(devices[i]->nodes[DRM_NODE_RENDER]);
        drmDevicePtr again;
        CHECK(drmGetDevice2(amdgpu_device_get_fd(handles[i]), 0, &again) == 0);
        CHECK(drmDevicesEqual(again, devices[i]));
        struct amdgpu_gpu_info info;
        CHECK(amdgpu_query_gpu_info(handles[i], &info) == 0 && info.num_shader_engines == 6);
    }
    CHECK(handles[0] != handles[1] && initialise("/dev/dri/renderD128") == handles[0]);
}

static uint64_t map(amdgpu_device_handle device, amdgpu_bo_handle bo) {
    uint64_t va;
    amdgpu_va_handle range;
    CHECK(amdgpu_va_range_alloc(device, amdgpu_gpu_va_range_general, PAGE, PAGE, 0, &va, &range,
                                AMDGPU_VA_RANGE_HIGH) == 0);
    CHECK(amdgpu_bo_va_op(bo, 0, PAGE, va, 0, AMDGPU_VA_OP_MAP) == 0);
    return va;
}

CASE(libdrm_amdgpu_runs_a_write) {
    amdgpu_device_handle device = initialise("/dev/dri/renderD128");
    amdgpu_bo_handle bos[2];
    uint32_t *commands, *target = host_pages(1);
    struct amdgpu_bo_alloc_request allocation = {PAGE, PAGE, GTT};
    CHECK(amdgpu_bo_alloc(device, &allocation, &bos[0]) == 0);
    CHECK(amdgpu_bo_cpu_map(bos[0], (void **)&commands) == 0);
    CHECK(amdgpu_create_bo_from_user_mem(device, target, PAGE, &bos[1]) == 0);
    uint64_t va = map(device, bos[1]);
    uint32_t stream[] = {
        0xc0033700, 5 << 8 | 1 << 20, SPLIT(va), 0xc0ffee, NOP_PAD, NOP_PAD, NOP_PAD};
    memcpy(commands, stream, sizeof(stream));

    struct amdgpu_cs_ib_info ib = {.ib_mc_address = map(device, bos[0]), .size = COUNT(stream)};
    struct amdgpu_cs_request request = {
        .ip_type = AMDGPU_HW_IP_COMPUTE, .number_of_ibs = 1, .ibs = &ib};
    struct amdgpu_cs_fence fence = {.ip_type = AMDGPU_HW_IP_COMPUTE};
    CHECK(amdgpu_bo_list_create(device, 2, bos, NULL, &request.resources) == 0);
    CHECK(amdgpu_cs_ctx_create(device, &fence.context) == 0);
    CHECK(amdgpu_cs_submit(fence.context, 0, &request, 1) == 0);
    fence.fence = request.seq_no;
    uint32_t done;
    CHECK(amdgpu_cs_query_fence_status(&fence, AMDGPU_TIMEOUT_INFINITE, 0, &done) == 0 && done);
    CHECK(target[0] == 0xc0ffee);

    CHECK(amdgpu_bo_list_destroy(request.resources) == 0 && amdgpu_cs_ctx_free(fence.context) == 0);
    CHECK(amdgpu_bo_free(bos[0]) == 0 && amdgpu_bo_free(bos[1]) == 0);
    CHECK(amdgpu_device_deinitialize(device) == 0);
}
