/* Memory that leaves KFD or spans GPUs, guests, and the secondary contexts of Linux 7.2. */
#include "client.h"

#include <signal.h>

/* Linux 6.12's header lacks it. */
#define CREATE_PROCESS _IO('K', 0x27)

static int export_memory(uint64_t handle) {
    struct kfd_ioctl_export_dmabuf_args args = {handle, O_CLOEXEC};
    return KFD(EXPORT_DMABUF, &args) ? -1 : (int)args.dmabuf_fd;
}

static enum outcome write_on(struct queue *queue, uint64_t va, uint32_t value) {
    struct job *job = new_ib();
    emit_write(job, va, value);
    return finish(queue, job);
}

static void fault(struct queue *queue) {
    CHECK(write_on(queue, 8 * MIB, 1) == FAULT);
    CHECK(exception.va == 8 * MIB && exception.gpu_id == gpu_id && exception.failure.NotPresent);
    SAID("VM fault");
}

CASE_ON("gfx90a", memory_moves_to_the_render_node_after_a_fault) {
    start();
    struct queue *queue = new_queue();
    struct memory local = new_memory(PAGE, MEM(VRAM) | MEM(WRITABLE));
    CHECK(write_on(queue, local.va + 4, 7) == DONE);
    fault(queue);
    FAILS(export_memory(local.handle + 99), EINVAL);
    FAILS(export_memory(new_memory(PAGE, MEM(USERPTR)).handle), EPERM);
    int fd = export_memory(local.handle);
    CHECK(unmap_from(local.handle, gpu_id) == 0 && free_memory(local.handle) == 0);

    open_gpu();
    struct buffer moved = {import_bo(fd), local.va, local.words};
    CHECK(close(fd) == 0 && gem_va(AMDGPU_VA_OP_MAP, moved.handle, moved.va, 0, PAGE, RW) == 0);
    CHECK(run(writer(moved, 5)) == 0 && moved.words[0] == 5 && moved.words[1] == 7);
}

CASE_ON("gfx1030:linux=6.1:small-bar", linux_6_1_exports_nothing_but_the_cpu_can_read_private_vram) {
    start();
    struct queue *queue = new_queue();
    struct memory local = new_memory(PAGE, MEM(VRAM) | MEM(WRITABLE));
    CHECK(write_on(queue, local.va, 7) == DONE);
    fault(queue);
    FAILS(export_memory(local.handle), ENOTTY);
    CHECK(local.words[0] == 7);
}

static int64_t import_memory(int fd, uint64_t va) {
    struct kfd_ioctl_import_dmabuf_args args = {va, 0, gpu_id, fd};
    return KFD(IMPORT_DMABUF, &args) ? -1 : (int64_t)args.handle;
}

CASE_ON("gfx1100", an_imported_bo_is_resident_until_it_is_freed) {
    start();
    struct queue *queue = new_queue();
    struct buffer bo = new_buffer(PAGE, VRAM, AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED, RW);
    struct drm_amdgpu_gem_metadata set = {bo.handle, AMDGPU_GEM_METADATA_OP_SET_METADATA, {0, 0, 4, {9}}};
    CHECK(DRM(AMDGPU_GEM_METADATA, &set) == 0 && bo.words[0] == 0);
    uint32_t metadata = 0, fd = export_bo(bo.handle);
    struct kfd_ioctl_get_dmabuf_info_args info = {0, ADDRESS(&metadata), .dmabuf_fd = fd};
    FAILS(KFD(GET_DMABUF_INFO, &info), EINVAL);
    CHECK(info.metadata_size == 4 && KFD(GET_DMABUF_INFO, &info) == 0 && metadata == 9);
    CHECK(info.size == PAGE && info.gpu_id == gpu_id && info.flags == (MEM(VRAM) | MEM(PUBLIC)));
    /* It is the CPU's use that makes a BO public, and not the flag. */
    info.dmabuf_fd = export_bo(create(PAGE, VRAM, AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED));
    CHECK(KFD(GET_DMABUF_INFO, &info) == 0 && info.flags == MEM(VRAM));
    FAILS(import_memory(kfd, 8 * MIB), EINVAL);
    FAILS(import_memory(999, 8 * MIB), EBADF);

    if (!unless_compared("Linux evicts KFD's BOs too, and restores them"))
        return;
    uint64_t before, during, after;
    CHECK(control("evict") == 0 && query(AMDGPU_INFO_VRAM_USAGE, 0, &before, 8) == 0);
    int64_t handle = import_memory(fd, 8 * MIB);
    CHECK(close(fd) == 0 && map_on(handle, gpu_id) == 0);
    CHECK(write_on(queue, 8 * MIB, 7) == DONE && bo.words[0] == 7);
    CHECK(control("evict") == 0 && query(AMDGPU_INFO_VRAM_USAGE, 0, &during, 8) == 0);
    CHECK(unmap_from(handle, gpu_id) == 0 && free_memory(handle) == 0);
    CHECK(control("evict") == 0 && query(AMDGPU_INFO_VRAM_USAGE, 0, &after, 8) == 0);
    CHECK(during == before + PAGE && after == before);
}

/* From now on the client's calls go to the second GPU. */
static struct queue *queue_on_second_gpu(void) {
    gpu_id = id_of_node(2);
    CHECK(acquire_vm(gpu = open("/dev/dri/renderD129", O_RDWR), gpu_id) == 0);
    CHECK(map_on(event_page.handle, gpu_id) == 0);
    return new_queue();
}

CASE_ON("gfx90a:p2p,gfx90a:small-bar", with_p2p_a_gpu_maps_the_vram_behind_a_large_bar) {
    start();
    CHECK(property(0, "io_links_count") == 1);
    CHECK(property(1, "p2p_links_count") == 0 && property(2, "p2p_links_count") == 1);
    CHECK(strstr(slurp("/sys/class/kfd/kfd/topology/nodes/2/p2p_links/0/properties"), "node_to 1\nweight 40\n"));
    struct memory first = new_memory(PAGE, MEM(VRAM) | MEM(WRITABLE) | MEM(COHERENT));
    struct queue *queue = queue_on_second_gpu();
    struct memory second = new_memory(PAGE, MEM(VRAM) | MEM(WRITABLE));
    FAILS(map_on(second.handle, id_of_node(1)), EINVAL);
    CHECK(map_on(first.handle, gpu_id) == 0 && write_on(queue, first.va, 7) == DONE);
    CHECK(map_on(import_memory(export_memory(first.handle), 8 * MIB), gpu_id) == 0);
    CHECK(write_on(queue, 8 * MIB + 4, 8) == DONE && first.words[0] == 7 && first.words[1] == 8);
}

CASE_ON("gfx90a,gfx90a", without_p2p_it_does_not) {
    start();
    CHECK(property(1, "p2p_links_count") == 0);
    struct memory first = new_memory(PAGE, MEM(VRAM) | MEM(WRITABLE));
    queue_on_second_gpu();
    FAILS(map_on(first.handle, gpu_id), EINVAL);
    FAILS(import_memory(export_memory(first.handle), 8 * MIB), EINVAL);
    SAID("only with p2p");
}

CASE_ON("gfx90a,gfx90a", a_fault_stops_one_gpu_of_those_that_share_memory) {
    start();
    uint32_t second = id_of_node(2);
    struct queue *guilty = new_queue();
    struct memory shared[] = {new_memory(PAGE, SHARED_MEMORY),
                              new_memory(PAGE, MEM(USERPTR) | MEM(WRITABLE) | MEM(COHERENT))};
    CHECK(write_on(guilty, shared[0].va + 4, 1) == DONE && write_on(guilty, shared[1].va + 4, 1) == DONE);
    fault(guilty);

    struct queue *innocent = queue_on_second_gpu();
    for (size_t i = 0; i < COUNT(shared); i++) {
        CHECK(map_on(shared[i].handle, second) == 0 && write_on(innocent, shared[i].va, 2) == DONE);
        CHECK(shared[i].words[0] == 2 && shared[i].words[1] == 1);
    }
}

CASE_ON("gfx90a:sriov:noretry=0", a_guest_has_its_fault_event_but_no_xnack_on_gfx90a) {
    start();
    CHECK(set_xnack(-1) == 0);
    FAILS(set_xnack(1), EPERM);
    fault(new_queue());
    CHECK(last_fault().status == 0);
}

CASE_ON("gfx90a:sriov:linux=6.1", linux_6_1_allows_it_there) {
    start();
    CHECK(set_xnack(1) == 1);
}

CASE_ON("gfx942:sriov", and_gfx942_has_it) {
    start();
    CHECK(set_xnack(1) == 1);
}

CASE_ON("gfx1151:old-save-area", an_old_kernel_wants_exactly_its_own_save_area) {
    start();
    CHECK(property(1, "cwsr_size") == -1 && property(1, "ctl_stack_size") == -1);
    /* For 40 compute units with 384 and with 256 KiB of VGPRs. */
    uint32_t sizes[] = {19185664, 13942784};
    for (int small = 0; small < 2; small++) {
        struct queue *queue = plan_queue();
        queue->args.ctl_stack_size = 4 * PAGE;
        queue->args.ctx_save_restore_size = sizes[small];
        queue->args.ctx_save_restore_address = new_memory(sizes[small] + 1280 * 32, MEM(GTT)).va;
        CHECK(small ? create_queue(queue) == 0 : create_queue(queue) == -1 && errno == EINVAL);
    }
}

CASE_ON("gfx1151:linux=7.2:vram-mib=32768", linux_7_2_uses_a_large_carve_out) {
    start();
    uint64_t used;
    CHECK(allocate(MIB, MIB, MEM(VRAM), NULL) > 0);
    CHECK(query(AMDGPU_INFO_VRAM_USAGE, 0, &used, 8) == 0 && used == MIB);
}

CASE_ON("gfx1151:linux=7.2:vram-mib=16:gtt-mib=64", linux_7_2_lets_an_apu_have_all_of_gtt_as_vram) {
    open_kfd();
    CHECK(acquire_vm(gpu, gpu_id) == 0 && allocate(MIB, 64 * MIB, MEM(VRAM), NULL) > 0);
    FAILS(allocate(100 * MIB, PAGE, MEM(VRAM), NULL), ENOMEM);
}

CASE_ON("gfx90a:linux=7.2", linux_7_2_checks_a_small_ring_and_the_old_padding) {
    start();
    struct queue *queue = plan_queue(), large = *queue, padded = *queue;
    queue->args.ring_size = large.args.ring_size = 1024;
    large.args.ring_base_address = new_memory(2 * PAGE, SHARED_MEMORY).va;
    padded.args.pad = 3;
    FAILS(create_queue(&large), EINVAL);
    FAILS(create_queue(&padded), EINVAL);
    CHECK(create_queue(queue) == 0);
}

static volatile sig_atomic_t bus_errors;
static void count_bus_error(int number) { bus_errors++; }

CASE_ON("gfx90a:linux=7.2", linux_7_2_sends_sigbus_when_the_gpu_goes) {
    start();
    CHECK(signal(SIGBUS, count_bus_error) != SIG_ERR && !is_set(done_event));
    CHECK(control("unplug") == 0 && bus_errors == 1 && is_set(done_event) && !is_set(reset_event));
}

CASE_ON("gfx90a", linux_6_12_has_no_secondary_contexts) {
    not_compared("it is about Linux 6.12");
    open_kfd();
    FAILS(ioctl(kfd, CREATE_PROCESS), ENOTTY);
}

/* All that the client's calls depend on. */
struct client {
    int kfd, gpu;
    struct memory event_page;
    struct queue *queue;
};

static struct client start_client(int secondary) {
    open_kfd();
    CHECK(!secondary || ioctl(kfd, CREATE_PROCESS) == 0);
    start_opened();
    return (struct client){kfd, gpu, event_page, new_queue()};
}

static struct queue *use(struct client client) {
    kfd = client.kfd;
    gpu = client.gpu;
    event_page = client.event_page;
    return client.queue;
}

CASE_ON("gfx90a:linux=7.2", a_secondary_context_has_no_host_memory) {
    struct client primary = start_client(0);
    struct kfd_ioctl_get_version_args version;
    CHECK(KFD(GET_VERSION, &version) == 0 && version.minor_version == 23);
    open_kfd();
    CHECK(ioctl(kfd, CREATE_PROCESS) == 0 && set_xnack(1) == 1);
    FAILS(ioctl(kfd, CREATE_PROCESS), EINVAL);
    FAILS(acquire_vm(primary.gpu, gpu_id), EINVAL);
    start_opened();
    uint64_t page = ADDRESS(host_pages(1));
    FAILS(allocate(page, PAGE, MEM(USERPTR), &page), EOPNOTSUPP);
    FAILS(set_attribute((void *)page, PAGE, KFD_IOCTL_SVM_ATTR_ACCESS, gpu_id), EOPNOTSUPP);
    if (unless_compared("Linux resolves a secondary context's retry faults"))
        CHECK(write_on(new_queue(), page, 1) == FAULT);
    SAID("a secondary KFD context has no SVM");
}

CASE_ON("gfx1100:linux=7.2", a_fault_stays_in_its_context_and_a_reset_does_not) {
    struct client clients[] = {start_client(0), start_client(1), start_client(1)};
    fault(use(clients[1]));
    for (int i = 0; i < 3; i += 2) {
        struct queue *queue = use(clients[i]);
        CHECK(!is_set(fault_event) && finish(queue, new_ib()) == DONE);
    }
    if (!unless_compared("the guest's GPU cannot be reset as a whole"))
        return;
    CHECK(control("reset") == 0);
    for (int i = 0; i < 3; i++) {
        use(clients[i]);
        CHECK(is_set(reset_event));
    }
}

CASE_ON("gfx90a:linux=7.2:vram-mib=64", a_secondary_context_ends_with_its_last_mapping) {
    struct client first = start_client(1);
    CHECK(allocate(MIB, 40 * MIB, MEM(VRAM), NULL) > 0 && close(kfd) == 0 && close(gpu) == 0);
    start_client(1);
    FAILS(allocate(MIB, 40 * MIB, MEM(VRAM), NULL), ENOMEM);
    CHECK(counted("alive", "queues") == 2 && counted("alive", "files") == 2);
    CHECK(munmap((void *)first.queue->doorbell, 2 * PAGE) == 0);
    CHECK(counted("alive", "queues") == 1 && counted("alive", "files") == 1);
    CHECK(counted("alive", "events") == 3 && allocate(MIB, 40 * MIB, MEM(VRAM), NULL) > 0);
}
