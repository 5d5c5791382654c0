/* Queries, BOs and GPUVM: the kernel's answers and error codes. */
#include "harness.h"

enum { MAP = AMDGPU_VA_OP_MAP, UNMAP = AMDGPU_VA_OP_UNMAP };
enum {
    READONLY = AMDGPU_GEM_USERPTR_READONLY,
    VALIDATE = AMDGPU_GEM_USERPTR_VALIDATE,
    ANONONLY = AMDGPU_GEM_USERPTR_ANONONLY,
};

CASE(version_and_capabilities) {
    open_gpu();
    char name[8] = "-------";
    struct drm_version version = {.name_len = 3, .name = name};
    CHECK(DRM(VERSION, &version) == 0 && !strcmp(name, "amd----") && version.name_len == 6);
    CHECK(version.version_major == 3 && version.version_minor == (is_compared() ? 64 : 61));
    struct drm_get_cap cap = {DRM_CAP_SYNCOBJ_TIMELINE};
    CHECK(DRM(GET_CAP, &cap) == 0 && cap.value == 1);
    FAILS(DRM(GET_CAP, &(struct drm_get_cap){0x99}), EINVAL);
    SAID("error: GET_CAP: unknown capability 0x99");
}

CASE(unknown_requests_are_named_and_bad_pointers_refused) {
    open_gpu();
    uint32_t word;
    FAILS(ioctl(gpu, DRM_IOWR(0x7f, uint32_t), &word), EINVAL);
    SAID("error: unknown ioctl 0xc004647f");
    if (unless_compared("GEM_OP is not modelled"))
        FAILS(DRM(AMDGPU_GEM_OP, &(struct drm_amdgpu_gem_op){0}), EINVAL);
    SAID("error: ioctl GEM_OP is not modelled");
    FAILS(query(0x77, 0, &word, 4), EINVAL);
    SAID("error: INFO: unsupported query 0x77");
    FAILS(DRM(VERSION, NULL), EFAULT);
    FAILS(query(AMDGPU_INFO_ACCEL_WORKING, 0, NULL, 4), EINVAL);
    FAILS(query(AMDGPU_INFO_ACCEL_WORKING, 0, (void *)"constant", 4), EFAULT);
}

CASE_ON("gfx1100:gtt-mib=64:vram-mib=128", the_device_describes_itself) {
    open_gpu();
    struct drm_amdgpu_info_device device;
    CHECK(query(AMDGPU_INFO_DEV_INFO, 0, &device, sizeof(device)) == 0);
    CHECK(device.family == AMDGPU_FAMILY_GC_11_0_0 && device.cu_active_number == 96);
    CHECK(device.virtual_address_offset == 0x10000 && device.virtual_address_max == 1ull << 47);
    CHECK(device.high_va_offset == HIGH && device.high_va_max == 0xffffffffffbf0000);
    int units = 0;
    for (int i = 0; i < 16; i++)
        units += __builtin_popcount(device.cu_bitmap[i / 4][i % 4]);
    CHECK(units == 96);
    device.chip_rev = 77;
    CHECK(query(AMDGPU_INFO_DEV_INFO, 0, &device, 4) == 0 && device.chip_rev == 77);

    struct drm_amdgpu_info_hw_ip ip;
    CHECK(query(AMDGPU_INFO_HW_IP_INFO, AMDGPU_HW_IP_COMPUTE, &ip, sizeof(ip)) == 0);
    CHECK(ip.ip_discovery_version == 0x0b0000 && ip.available_rings == 0xf);
    CHECK(ip.ib_start_alignment == 32 && ip.ib_size_alignment == 32);
    FAILS(query(AMDGPU_INFO_HW_IP_INFO, AMDGPU_HW_IP_NUM, &ip, sizeof(ip)), EINVAL);

    struct drm_amdgpu_memory_info memory;
    CHECK(query(AMDGPU_INFO_MEMORY, 0, &memory, sizeof(memory)) == 0);
    CHECK(memory.vram.usable_heap_size == 120 * MIB && memory.gtt.max_allocation == 48 * MIB);

    uint32_t value;
    struct drm_amdgpu_info read = {(uintptr_t)&value, 4, AMDGPU_INFO_READ_MMR_REG,
                                   .read_mmr_reg = {0x263f, 1, ~0u}};
    FAILS(DRM(AMDGPU_INFO, &read), EFAULT);
    SAID("register 0x263f");
}

CASE_ON("gfx1100:drm-minor=54:gc=9.4.2", an_older_kernel_and_another_chip) {
    open_gpu();
    struct drm_amdgpu_info_hw_ip ip;
    FAILS(query(AMDGPU_INFO_GPUVM_FAULT, 0, &ip, 16), EINVAL);
    CHECK(query(AMDGPU_INFO_HW_IP_INFO, AMDGPU_HW_IP_COMPUTE, &ip, sizeof(ip)) == 0);
    CHECK(ip.ip_discovery_version == 0x090402 && ip.hw_ip_version_major == 9);
}

CASE_ON("gfx1100:gtt-mib=64:vram-mib=16", gem_create_checks_flags_and_sizes) {
    open_gpu();
    FAILS(create(PAGE, GTT, AMDGPU_GEM_CREATE_COHERENT), EINVAL);
    SAID("error: GEM_CREATE: unsupported flags 0x2000");
    FAILS(create(PAGE, AMDGPU_GEM_DOMAIN_DOORBELL, 0), EINVAL);
    SAID("unsupported domains 0x40");
    FAILS(create(0, GTT, 0), ENOSPC);
    FAILS(create(64 * MIB, GTT, 0), ENOMEM);
    FAILS(create(64 * MIB, VRAM, 0), ENOMEM);
    uint64_t used;
    CHECK(create(32 * MIB - 1, VRAM, 0) == 1);
    CHECK(query(AMDGPU_INFO_GTT_USAGE, 0, &used, 8) == 0 && used == 32 * MIB);
    CHECK(create(1, GTT, 0) == 2 && close_bo(1) == 0);
    FAILS(close_bo(1), EINVAL);
    CHECK(create(1, GTT, 0) == 1);
}

CASE(mmap_shares_a_bo_and_keeps_it_alive) {
    open_gpu();
    FAILS(mmap_offset(create(PAGE, VRAM, AMDGPU_GEM_CREATE_NO_CPU_ACCESS)), EPERM);
    FAILS(mmap_offset(userptr(host_pages(1), PAGE, REGISTER)), EPERM);
    struct buffer buffer = new_buffer(2 * PAGE, VRAM, 0, RW);
    int64_t offset = mmap_offset(buffer.handle);
    FAILS((intptr_t)mmap(NULL, 3 * PAGE, PROT_READ, MAP_SHARED, gpu, offset), EINVAL);
    FAILS((intptr_t)mmap(NULL, PAGE, PROT_READ, MAP_SHARED, gpu, offset + PAGE), EINVAL);
    FAILS((intptr_t)mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, gpu, offset), EINVAL);
    volatile uint32_t *again = host_pages(1);
    CHECK(mmap((void *)again, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED, gpu, offset) == again);
    CHECK(close_bo(buffer.handle) == 0 && close(gpu) == 0);
    buffer.words[3] = 9;
    CHECK(again[3] == 9 && again[0] == 0);
}

CASE(a_huge_bo_is_committed_only_where_it_is_touched) {
    not_compared("it is about the simulator's own use of memory");
    open_gpu();
    uint64_t size = 20ull << 30, last = size - 4, resident;
    struct buffer huge = new_buffer(size, VRAM, 0, RW);
    struct job *job = writer(huge, 1);
    emit_write(job, huge.va + last, 2);
    CHECK(run(job) == 0 && huge.words[0] == 1 && huge.words[last / 4] == 2);
    CHECK(sscanf(slurp("/proc/self/statm"), "%*u %lu", &resident) == 1);
    CHECK(resident * PAGE < 64 * MIB);
}

CASE(gem_userptr_checks_flags_and_pages) {
    open_gpu();
    char *pages = host_pages(4);
    FAILS(userptr(pages + 8, PAGE, REGISTER), EINVAL);
    FAILS(userptr(pages, 100, REGISTER), EINVAL);
    FAILS(userptr(pages, PAGE, REGISTER | 16), EINVAL);
    SAID("error: GEM_USERPTR: unsupported flags 0x10");
    FAILS(userptr(pages, PAGE, VALIDATE), EACCES);
    CHECK(userptr(pages, PAGE, REGISTER) > 0 && userptr(pages, 2 * PAGE, REGISTER) > 0);

    struct buffer bo = new_buffer(PAGE, GTT, 0, RW);
    FAILS(userptr(bo.words, PAGE, REGISTER | VALIDATE), EFAULT);
    char *file = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0);
    CHECK(userptr(file, PAGE, READONLY | VALIDATE) > 0);
    FAILS(userptr(file, PAGE, READONLY | VALIDATE | ANONONLY), EPERM);

    CHECK(mprotect(pages + PAGE, PAGE, PROT_READ) == 0);
    CHECK(mprotect(pages + 2 * PAGE, PAGE, PROT_NONE) == 0 && munmap(pages + 3 * PAGE, PAGE) == 0);
    FAILS(userptr(pages, 2 * PAGE, REGISTER | VALIDATE), EPERM);
    CHECK(userptr(pages, 2 * PAGE, READONLY | VALIDATE) > 0);
    if (unless_compared("Linux 7.2 has a case of its own for ANONONLY"))
        FAILS(userptr(pages, 2 * PAGE, READONLY | VALIDATE | ANONONLY), EPERM);
    CHECK(userptr(pages, PAGE, REGISTER | VALIDATE | ANONONLY) > 0);
    FAILS(userptr(pages + 2 * PAGE, PAGE, REGISTER | VALIDATE), EFAULT);
    FAILS(userptr(pages + 3 * PAGE, PAGE, REGISTER | VALIDATE), EFAULT);
    CHECK(userptr(pages + 3 * PAGE, PAGE, REGISTER) > 0);
}

CASE_ON("gfx1100:linux=7.2", linux_7_2_checks_a_userptrs_address_and_only_its_first_vma) {
    open_gpu();
    char *pages = host_pages(2);
    CHECK(mprotect(pages + PAGE, PAGE, PROT_READ) == 0);
    CHECK(userptr(pages, 2 * PAGE, READONLY | VALIDATE | ANONONLY) > 0);
    FAILS(userptr((void *)HIGH, PAGE, REGISTER), EFAULT);
    FAILS(userptr(pages, 0, REGISTER), ENOSPC);
}

CASE_ON("gfx1100:linux=7.2", linux_7_2_takes_more_flags_for_a_bo) {
    open_gpu();
    CHECK(create(PAGE, GTT, AMDGPU_GEM_CREATE_COHERENT) == 1);
    CHECK(create(PAGE, GTT, AMDGPU_GEM_CREATE_UNCACHED) == 2);
    CHECK(create(PAGE, VRAM, AMDGPU_GEM_CREATE_VRAM_WIPE_ON_RELEASE) == 3);
    FAILS(create(PAGE, GTT, 1ull << 40), EINVAL);
    SAID("unsupported flags");
}

CASE(sizes_are_checked_and_the_lowest_free_handle_is_taken) {
    open_gpu();
    FAILS(create(0, GTT, 0), ENOSPC);
    FAILS(create(256ull << 30, GTT, 0), ENOMEM);
    FAILS(create(256ull << 30, VRAM, 0), ENOMEM);
    CHECK(create(1, VRAM, 0) == 1 && create(1, GTT, 0) == 2 && close_bo(1) == 0);
    FAILS(close_bo(1), EINVAL);
    CHECK(create(1, GTT, 0) == 1);
}

CASE_ON("gfx90a:linux=7.2", the_address_space_and_the_rings_of_gfx90a) {
    open_gpu();
    struct drm_amdgpu_info_device device;
    CHECK(query(AMDGPU_INFO_DEV_INFO, 0, &device, sizeof(device)) == 0);
    CHECK(device.virtual_address_offset == 0x10000 && device.virtual_address_max == 1ull << 47);
    CHECK(device.high_va_offset == HIGH && device.high_va_max == 0xffffffffffbf0000);
    CHECK(!device.tcp_cache_size && !device.gl2c_cache_size);
    uint32_t most[AMDGPU_HW_IP_NUM];
    CHECK(query(AMDGPU_INFO_MAX_IBS, 0, most, sizeof(most)) == 0 && most[AMDGPU_HW_IP_COMPUTE] == 125);
    struct drm_amdgpu_info_hw_ip ip;
    CHECK(query(AMDGPU_INFO_HW_IP_INFO, AMDGPU_HW_IP_COMPUTE, &ip, sizeof(ip)) == 0);
    CHECK(ip.ib_start_alignment == 32 && ip.ib_size_alignment == 32);
}

CASE(gem_va_checks_addresses) {
    open_gpu();
    uint32_t bo = create(2 * PAGE, GTT, 0), other = create(PAGE, GTT, 0);
    uint64_t top = 0xffffffffffbf0000;
    uint64_t refused[][3] = {
        {0xf000, 0, PAGE}, {1ull << 47, 0, PAGE}, {HIGH - PAGE, 0, PAGE}, {top, 0, PAGE},
        {MIB + 8, 0, PAGE}, {MIB, 8, PAGE},       {MIB, 0, 8},            {MIB, 0, 0},
        {MIB, PAGE, 2 * PAGE}, {MIB, -PAGE, 2 * PAGE}, {MIB, 0, -PAGE},
    };
    for (size_t i = 0; i < COUNT(refused); i++)
        FAILS(gem_va(MAP, bo, refused[i][0], refused[i][1], refused[i][2], RW), EINVAL);
    CHECK(gem_va(MAP, bo, 0x10000, 0, PAGE, RW) == 0);
    CHECK(gem_va(MAP, bo, top - PAGE, 0, PAGE, RW | AMDGPU_VM_MTYPE_UC) == 0);
    FAILS(gem_va(MAP, 99, MIB, 0, PAGE, RW), ENOENT);
    FAILS(gem_va(MAP, bo, MIB, 0, PAGE, 1 << 10), EINVAL);
    SAID("error: GEM_VA: unsupported flags 0x400");
    FAILS(gem_va(9, bo, MIB, 0, PAGE, RW), EINVAL);
    SAID("error: GEM_VA: unknown operation 9");

    CHECK(gem_va(MAP, bo, MIB, 0, 2 * PAGE, RW) == 0);
    FAILS(gem_va(MAP, other, MIB + PAGE, 0, PAGE, RW), EINVAL);
    FAILS(gem_va(UNMAP, bo, MIB + PAGE, 0, PAGE, 0), ENOENT);
    FAILS(gem_va(UNMAP, other, MIB, 0, PAGE, 0), ENOENT);
    CHECK(gem_va(UNMAP, bo, MIB, 0, 0, 0) == 0 && gem_va(MAP, other, MIB, 0, PAGE, RW) == 0);
    CHECK(close_bo(bo) == 0 && gem_va(MAP, other, 0x10000, 0, PAGE, RW) == 0);
}

CASE(replace_and_clear_split_mappings) {
    open_gpu();
    struct buffer wide = new_buffer(3 * PAGE, GTT, 0, RW), patch = new_buffer(PAGE, GTT, 0, RW);
    CHECK(gem_va(AMDGPU_VA_OP_REPLACE, patch.handle, wide.va + PAGE, 0, PAGE, RW) == 0);
    struct job *job = writer(wide, 1);
    list(job, patch.handle);
    emit_write(job, wide.va + PAGE, 2);
    emit_write(job, wide.va + 2 * PAGE, 3);
    CHECK(run(job) == 0 && patch.words[0] == 2);
    CHECK(wide.words[0] == 1 && wide.words[1024] == 0 && wide.words[2048] == 3);
    CHECK(gem_va(AMDGPU_VA_OP_CLEAR, 0, wide.va, 0, 3 * PAGE, 0) == 0);
    CHECK(gem_va(MAP, wide.handle, wide.va, 0, 3 * PAGE, RW) == 0);
}

CASE(contexts_check_their_arguments) {
    open_gpu();
    union drm_amdgpu_ctx ctx = {.in = {AMDGPU_CTX_OP_ALLOC_CTX, 0, 0, AMDGPU_CTX_PRIORITY_HIGH}};
    FAILS(DRM(AMDGPU_CTX, &ctx), EACCES);
    ctx.in.flags = 2;
    FAILS(DRM(AMDGPU_CTX, &ctx), EINVAL);
    SAID("error: CTX: unsupported flags 0x2");
    ctx.in = (struct drm_amdgpu_ctx_in){AMDGPU_CTX_OP_FREE_CTX, 0, context + 1};
    FAILS(DRM(AMDGPU_CTX, &ctx), EINVAL);
    ctx.in.ctx_id = context;
    CHECK(DRM(AMDGPU_CTX, &ctx) == 0);
    FAILS(submit(new_job()), EINVAL);
}

CASE(failures_can_be_injected) {
    CHECK(control("fail GEM_CREATE ENOMEM 2") == 0 && control("fail CS EAGAIN") == 0);
    open_gpu();
    FAILS(create(PAGE, GTT, 0), ENOMEM);
    FAILS(create(PAGE, GTT, 0), ENOMEM);
    struct job *job = new_job();
    FAILS(submit(job), EAGAIN);
    CHECK(submit(job) == 1);
    const char *bad[] = {NULL, "", "fail NOTHING EINTR", "fail CS EWHAT", "fail CS EINTR -1"};
    for (size_t i = 0; i < COUNT(bad); i++) {
        CHECK(control(bad[i]) == -1);
        SAID("error: rescl_sim_control");
    }
}
