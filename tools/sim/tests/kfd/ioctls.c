/* What KFD's ioctls take and refuse. */
#include "client.h"

#include <linux/kfd_sysfs.h>
#include <pthread.h>

static int has_svm(void) { return property(1, "capability") & HSA_CAP_SVMAPI_SUPPORTED; }

static uint32_t minor_version(void) {
    struct kfd_ioctl_get_version_args version;
    CHECK(KFD(GET_VERSION, &version) == 0 && version.major_version == 1);
    return version.minor_version;
}

CASE_ON("gfx1030", the_topology_lists_caches) {
    CHECK(!strcmp(slurp("/sys/module/amdgpu/initstate"), "live\n"));
    int vector_caches = 0, count = property(1, "caches_count");
    const char *text = "";
    for (int i = 0; i < count; i++) {
        char path[100];
        sprintf(path, "/sys/class/kfd/kfd/topology/nodes/1/caches/%d/properties", i);
        text = slurp(path);
        vector_caches += strstr(text, "level 1\nsize 16\n") && strstr(text, "sibling_map 1,0,");
    }
    CHECK(strstr(text, "level 3\nsize 131072\n"));
    CHECK(vector_caches == property(1, "simd_count") / property(1, "simd_per_cu"));
}

CASE_ON("gfx90a,gfx1100:no-kfd,gfx900", only_the_gpus_of_the_topology_are_listed) {
    open_kfd();
    CHECK(property(1, "capability") & ~property(2, "capability") & HSA_CAP_SRAM_EDCSUPPORTED);
    struct kfd_process_device_apertures all[4];
    struct kfd_ioctl_get_process_apertures_new_args args = {ADDRESS(all)};
    CHECK(KFD(GET_PROCESS_APERTURES_NEW, &args) == 0 && args.num_of_nodes == 2);
    CHECK(KFD(GET_PROCESS_APERTURES_NEW, &args) == 0 && all[1].gpu_id == id_of_node(2));
}

CASE_ON("gfx90a", queries) {
    open_kfd();
    CHECK(minor_version() == (is_compared() ? 23 : KFD_IOCTL_MINOR_VERSION) && has_svm());
    struct kfd_process_device_apertures all[4];
    struct kfd_ioctl_get_process_apertures_new_args args = {ADDRESS(all), 1};
    CHECK(KFD(GET_PROCESS_APERTURES_NEW, &args) == 0 && all[0].gpu_id == gpu_id);
    CHECK(all[0].lds_base == 1ull << 48 && all[0].scratch_limit == (2ull << 48 | ~0u));
    CHECK(all[0].gpuvm_base == 0x10000 && all[0].gpuvm_limit == (1ull << 47) - 1);
    args.num_of_nodes = 4;
    FAILS(KFD(GET_PROCESS_APERTURES_NEW, &args), EINVAL);
    struct kfd_ioctl_get_clock_counters_args clocks = {.gpu_id = gpu_id};
    CHECK(KFD(GET_CLOCK_COUNTERS, &clocks) == 0 && clocks.gpu_clock_counter);
    CHECK(clocks.system_clock_freq == 1000000000);
    uint32_t tiles[40] = {1};
    struct kfd_ioctl_get_tile_config_args tiling = {ADDRESS(tiles), 0, COUNT(tiles), 0, gpu_id};
    CHECK(KFD(GET_TILE_CONFIG, &tiling) == 0 && tiling.num_tile_configs == 32 && !tiles[0]);
    tiling.num_macro_tile_configs = 1;
    FAILS(KFD(GET_TILE_CONFIG, &tiling), EFAULT);
    FAILS(KFD(GET_VERSION, NULL), EFAULT);
    if (!unless_compared("SMI_EVENTS is not modelled, and Linux injects no errors"))
        return;
    FAILS(KFD(SMI_EVENTS, &clocks), EINVAL);
    SAID("SMI_EVENTS is not modelled");
    CHECK(control("fail GET_CLOCK_COUNTERS EINTR") == 0);
    FAILS(KFD(GET_CLOCK_COUNTERS, &clocks), EINTR);
}

CASE_ON("gfx90a:no-kfd-access", the_device_may_be_forbidden) {
    FAILS(open("/dev/kfd", O_RDWR), EACCES);
    FAILS(access("/dev/kfd", W_OK), EACCES);
    CHECK(has_svm());
}

CASE_ON("gfx90a:no-kfd", the_device_may_be_missing) { FAILS(open("/dev/kfd", O_RDWR), ENOENT); }

CASE_ON("gfx90a:no-hmm", a_kernel_may_lack_svm) {
    start();
    CHECK(!has_svm());
    FAILS(set_xnack(-1), EPERM);
    FAILS(set_attribute(host_pages(1), PAGE, KFD_IOCTL_SVM_ATTR_ACCESS, gpu_id), EPERM);
}

CASE_ON("gfx90a", the_process_outlives_its_descriptors) {
    open_kfd();
    FAILS(allocate(MIB, PAGE, MEM(GTT), NULL), ENODEV);
    FAILS(acquire_vm(kfd, gpu_id), EINVAL);
    FAILS(acquire_vm(gpu, 1), EINVAL);
    CHECK(acquire_vm(gpu, gpu_id) == 0 && acquire_vm(dup(gpu), gpu_id) == 0 && set_xnack(1) == 1);
    int64_t handle = allocate(MIB, PAGE, MEM(GTT), NULL);
    CHECK(close(kfd) == 0 && close(gpu) == 0);
    open_kfd();
    FAILS(acquire_vm(gpu, gpu_id), EBUSY);
    CHECK(set_xnack(-1) == 1 && map_on(handle, gpu_id) == 0);
}

#define XNACK(gpus, name, by_default, possible)                                                    \
    CASE_ON(gpus, name) {                                                                          \
        open_kfd();                                                                                \
        CHECK(set_xnack(-1) == by_default && set_xnack(0) == 0);                                   \
        CHECK(possible ? set_xnack(1) == 1 : set_xnack(1) == -1 && errno == EPERM);                \
    }
XNACK("gfx90a,gfx942", xnack_is_for_each_process_on_cdna, 0, 1)
XNACK("gfx90a", xnack_is_for_each_process_on_gfx90a, 0, 1)
XNACK("gfx900", xnack_is_off_on_vega, 0, 0)
XNACK("gfx900:noretry=0,gfx90a:noretry=0", xnack_follows_noretry, 1, 1)
XNACK("gfx1010:noretry=0", xnack_is_never_on_rdna, 0, 0)
XNACK("gfx90a,gfx1100", one_gpu_vetoes_xnack, 0, 0)
XNACK("gfx90a,gfx1100:no-kfd", a_gpu_outside_kfd_has_no_say, 0, 1)

CASE_ON("gfx90a", allocations_check_their_arguments) {
    start();
    FAILS(allocate(MIB, 0, MEM(GTT), NULL), EINVAL);
    FAILS(allocate(MIB, PAGE, 0, NULL), EINVAL);
    FAILS(allocate(MIB, PAGE, MEM(DOORBELL), NULL), EINVAL);
    FAILS(allocate(MIB, PAGE, MEM(USERPTR), &(uint64_t){MIB}), EFAULT);
    void *read_only = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    FAILS(allocate(MIB, PAGE, MEM(USERPTR), &(uint64_t){ADDRESS(read_only)}), EPERM);
    FAILS(free_memory(event_page.handle), EPERM);

    uint64_t offset = 0;
    int64_t local = allocate(MIB, 2 * MIB, MEM(VRAM), &offset);
    int stranger = open("/dev/dri/renderD128", O_RDWR);
    CHECK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, stranger, offset) == MAP_FAILED);
    FAILS(unmap_from(local, gpu_id), EINVAL);
    CHECK(map_on(local, gpu_id) == 0 && map_on(local, gpu_id) == 0);
    FAILS(map_on(allocate(2 * MIB, PAGE, MEM(GTT), NULL), gpu_id), EINVAL);
    FAILS(map_on(allocate(0, PAGE, MEM(GTT), NULL), gpu_id), EINVAL);
    FAILS(map_on(allocate(HIGH, PAGE, MEM(GTT), NULL), gpu_id), EINVAL);
    FAILS(map_on(local + 99, gpu_id), ENOMEM);
    FAILS(free_memory(local), EBUSY);
    CHECK(unmap_from(local, gpu_id) == 0 && free_memory(local) == 0);
}

CASE_ON("gfx90a:vram-mib=256", all_available_vram_can_be_had_and_no_more) {
    start();
    struct kfd_ioctl_get_available_memory_args room = {.gpu_id = gpu_id};
    CHECK(KFD(AVAILABLE_MEMORY, &room) == 0 && allocate(MIB, room.available, MEM(VRAM), NULL) > 0);
    FAILS(allocate(1 << 30, 4 * MIB, MEM(VRAM), NULL), ENOMEM);
}

CASE_ON("gfx90a:vram-mib=64:gtt-mib=32,gfx90a:small-bar", allocations) {
    start();
    /* Nothing is overcommitted, and VRAM does not fall back. */
    FAILS(allocate(MIB, 32 * MIB, MEM(GTT), NULL), ENOMEM);
    struct kfd_ioctl_get_available_memory_args room = {.gpu_id = gpu_id};
    CHECK(KFD(AVAILABLE_MEMORY, &room) == 0 && room.available == 56 * MIB);
    int64_t all = allocate(MIB, room.available, MEM(VRAM), NULL);
    FAILS(allocate(MIB, PAGE, MEM(VRAM), NULL), ENOMEM);
    CHECK(map_on(all, gpu_id) == 0);

    uint32_t both[] = {gpu_id, id_of_node(2)};
    struct kfd_ioctl_map_memory_to_gpu_args map = {allocate(1 << 30, PAGE, MEM(GTT), NULL), ADDRESS(both), 2};
    FAILS(KFD(MAP_MEMORY_TO_GPU, &map), ENODEV);
    CHECK(map.n_success == 1 && acquire_vm(open("/dev/dri/renderD129", O_RDWR), both[1]) == 0);
    CHECK(KFD(MAP_MEMORY_TO_GPU, &map) == 0 && map.n_success == 2);
    FAILS(map_on(all, both[1]), EINVAL);
    CHECK(unmap_from(all, gpu_id) == 0 && free_memory(all) == 0);
    CHECK(allocate(MIB, PAGE, MEM(VRAM) | MEM(PUBLIC), NULL) == all);
    gpu_id = both[1];
    FAILS(allocate(MIB, PAGE, MEM(VRAM) | MEM(PUBLIC), NULL), EINVAL);
}

static void *destroy_soon(void *event) {
    usleep(stretched(20000));
    CHECK(KFD(DESTROY_EVENT, event) == 0);
    return NULL;
}

CASE(events) {
    simulate_time();
    open_kfd();
    struct kfd_ioctl_set_event_args manual = {new_event(KFD_IOC_EVENT_SIGNAL, 0)};
    struct kfd_ioctl_set_event_args automatic = {new_event(KFD_IOC_EVENT_SIGNAL, 1)};
    CHECK(manual.event_id == 1 && !is_set(1));
    CHECK(KFD(SET_EVENT, &manual) == 0 && is_set(1) && is_set(1));
    CHECK(KFD(RESET_EVENT, &manual) == 0 && !is_set(1));
    CHECK(KFD(SET_EVENT, &automatic) == 0 && is_set(2) && !is_set(2));
    /* An age tells of what another waiter has consumed. */
    struct kfd_event_data aged = {.signal_event_data = {1}, .event_id = 2};
    CHECK(wait_event(&aged, 0) == KFD_IOC_WAIT_RESULT_COMPLETE);
    CHECK(aged.signal_event_data.last_event_age == 2);
    CHECK(wait_event(&aged, 1) == KFD_IOC_WAIT_RESULT_TIMEOUT);

    struct kfd_ioctl_set_event_args memory = {new_event(KFD_IOC_EVENT_MEMORY, 0)};
    CHECK(memory.event_id == 1u << 30);
    FAILS(KFD(SET_EVENT, &memory), EINVAL);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, destroy_soon, &automatic) == 0);
    CHECK(wait_event(&aged, ~0u) == -1 && errno == EIO);

    /* The kernel made the page, so it is too late to give one, and it has 256 slots. */
    CHECK(acquire_vm(gpu, gpu_id) == 0);
    struct kfd_ioctl_create_event_args late = {new_memory(8 * PAGE, SHARED_MEMORY).handle};
    FAILS(KFD(CREATE_EVENT, &late), EINVAL);
    for (int id = 2; id < 256; id++)
        CHECK(new_event(KFD_IOC_EVENT_SIGNAL, 0) == id);
    FAILS(new_event(KFD_IOC_EVENT_SIGNAL, 0), ENOSPC);
    uint64_t *slots = mmap(NULL, 8 * PAGE, PROT_READ, MAP_SHARED, kfd, 2ull << 62);
    CHECK(slots[4095] == ~0ull && new_event(KFD_IOC_EVENT_SIGNAL, 0) == 256);
}

#define REFUSED(change, error)                                                                     \
    do {                                                                                           \
        struct queue changed = *queue;                                                             \
        changed.args.change;                                                                       \
        FAILS(create_queue(&changed), error);                                                      \
    } while (0)

CASE_ON("gfx90a", queues_need_whole_buffers) {
    start();
    struct queue *queue = plan_queue();
    REFUSED(queue_percentage = 101, EINVAL);
    REFUSED(queue_priority = 16, EINVAL);
    REFUSED(ring_size = 3000, EINVAL);
    REFUSED(ring_size = 2 * PAGE, EINVAL);
    REFUSED(ring_base_address = HIGH, EFAULT);
    REFUSED(write_pointer_address = event_page.va, EINVAL);
    REFUSED(read_pointer_address = MIB, EINVAL);
    REFUSED(eop_buffer_size = 2048, EINVAL);
    REFUSED(ctl_stack_size += PAGE, EINVAL);
    REFUSED(ctx_save_restore_size -= 1, EINVAL);
    REFUSED(ctx_save_restore_size += PAGE, EINVAL);
    if (unless_compared("Linux refuses an unknown type with an error of its own, ENOTSUPP"))
        REFUSED(queue_type = 9, EINVAL);
    SAID("unknown type 9");
    CHECK(create_queue(queue) == 0 && queue->args.queue_id == 0);
    CHECK(new_queue()->args.doorbell_offset == (3ull << 62 | (uint64_t)gpu_id << 46 | 8));
    FAILS(set_xnack(0), EBUSY);
    CHECK(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, kfd, queue->args.doorbell_offset) == MAP_FAILED);
}

CASE_ON("gfx942", a_queue_names_one_of_the_dies) {
    start();
    struct queue *queue = plan_queue();
    REFUSED(queue_percentage |= 8 << 8, EINVAL);
    SAID("no XCC 8");
    queue->args.queue_percentage |= 7 << 8;
    CHECK(create_queue(queue) == 0);
}

CASE(mes_pins_the_write_pointer_in_gtt) {
    not_compared("it is about gfx11");
    start();
    struct queue *queue = plan_queue();
    REFUSED(write_pointer_address = new_memory(PAGE, MEM(USERPTR) | MEM(WRITABLE)).va, EPERM);
    queue->args.write_pointer_address = new_memory(PAGE, MEM(VRAM)).va;
    uint64_t before, after;
    CHECK(query(AMDGPU_INFO_VRAM_USAGE, 0, &before, 8) == 0 && create_queue(queue) == 0);
    CHECK(query(AMDGPU_INFO_VRAM_USAGE, 0, &after, 8) == 0 && after == before - PAGE);
}

CASE(a_ring_must_not_be_cached) {
    start();
    struct queue *queue = plan_queue();
    queue->args.ring_base_address = new_memory(PAGE, MEM(GTT) | MEM(EXECUTABLE)).va;
    CHECK(create_queue(queue) == 0 && finish(queue, new_ib()) == RESET);
    SAID("its ring is in system memory that L2 caches");
}

CASE_ON("gfx90a:linux=6.1", an_old_kernel) {
    open_kfd();
    CHECK(minor_version() == 11);
    FAILS(KFD(RUNTIME_ENABLE, &(struct kfd_ioctl_runtime_enable_args){0}), ENOTTY);
    new_buffer(PAGE, GTT, 0, RW);
    FAILS(acquire_vm(gpu, gpu_id), EINVAL);
    start();
    struct queue *queue = new_queue();
    CHECK(unmap_from(queue->ring.handle, gpu_id) == 0);
    struct kfd_event_data aged = {.signal_event_data = {9}, .event_id = done_event};
    CHECK(wait_event(&aged, 0) == KFD_IOC_WAIT_RESULT_TIMEOUT);
    struct kfd_event_data reset = {.event_id = reset_event};
    CHECK(control("reset") == 0 && wait_event(&reset, 0) == KFD_IOC_WAIT_RESULT_COMPLETE);
    CHECK(!reset.hw_exception_data.gpu_id);
}

static uint32_t get(void *start, uint64_t size, uint32_t type, uint32_t value) {
    uint32_t asked = type;
    CHECK(svm(KFD_IOCTL_SVM_OP_GET_ATTR, start, size, &type, &value) == 0);
    return asked == KFD_IOCTL_SVM_ATTR_ACCESS ? type : value;
}

#define ATTR(name) KFD_IOCTL_SVM_ATTR_##name

CASE_ON("gfx90a", svm_attributes) {
    open_kfd();
    char *pages = host_pages(4);
    FAILS(set_attribute(pages, PAGE, ATTR(ACCESS), gpu_id), EINVAL);
    CHECK(acquire_vm(gpu, gpu_id) == 0 && munmap(pages + 3 * PAGE, PAGE) == 0);
    FAILS(set_attribute(pages, 4 * PAGE, ATTR(ACCESS), gpu_id), EFAULT);
    FAILS(set_attribute(pages + 1, PAGE, ATTR(ACCESS), gpu_id), EINVAL);
    FAILS(set_attribute(pages, PAGE, ATTR(PREFETCH_LOC), KFD_IOCTL_SVM_LOCATION_UNDEFINED), EINVAL);
    FAILS(set_attribute(new_memory(PAGE, MEM(GTT)).words, PAGE, ATTR(ACCESS), gpu_id), EFAULT);
    FAILS(set_attribute(new_memory(PAGE, MEM(USERPTR)).words, PAGE, ATTR(ACCESS), gpu_id), EADDRINUSE);
    /* The request's size must cover the attributes. */
    FAILS(KFD(SVM, &(struct kfd_ioctl_svm_args){ADDRESS(pages), PAGE, 0, 1}), EINVAL);

    CHECK(get(pages, PAGE, ATTR(ACCESS), gpu_id) == ATTR(NO_ACCESS));
    CHECK(set_xnack(1) == 1 && get(pages, PAGE, ATTR(ACCESS), gpu_id) == ATTR(ACCESS));
    CHECK(get(pages, PAGE, ATTR(GRANULARITY), 0) == 9);
    CHECK(set_attribute(pages, 3 * PAGE, ATTR(PREFERRED_LOC), gpu_id) == 0);
    CHECK(set_attribute(pages + PAGE, PAGE, ATTR(PREFERRED_LOC), 0) == 0);
    CHECK(set_attribute(pages, PAGE, ATTR(ACCESS_IN_PLACE), gpu_id) == 0);
    CHECK(set_attribute(pages, PAGE, ATTR(SET_FLAGS), KFD_IOCTL_SVM_FLAG_GPU_RO) == 0);
    CHECK(get(pages + 2 * PAGE, PAGE, ATTR(PREFERRED_LOC), 0) == gpu_id);
    CHECK(get(pages, 2 * PAGE, ATTR(PREFERRED_LOC), 0) == KFD_IOCTL_SVM_LOCATION_UNDEFINED);
    CHECK(get(pages, PAGE, ATTR(ACCESS), gpu_id) == ATTR(ACCESS_IN_PLACE));
    CHECK(get(pages, 2 * PAGE, ATTR(SET_FLAGS), 0) == 3 && get(pages, 2 * PAGE, ATTR(CLR_FLAGS), 0) == ~11u);
    /* They outlast mprotect, but not a new mapping. */
    CHECK(mprotect(pages, PAGE, PROT_READ) == 0 && get(pages, PAGE, ATTR(SET_FLAGS), 0) == 11);
    CHECK(mmap(pages, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == pages);
    CHECK(get(pages, PAGE, ATTR(SET_FLAGS), 0) == 3);
}

CASE_ON("gfx90a", a_failed_call_may_have_done_its_work) {
    open_kfd();
    CHECK(acquire_vm(gpu, gpu_id) == 0);
    uint64_t handle = new_memory(8 * PAGE, SHARED_MEMORY).handle;
    struct kfd_ioctl_unmap_memory_from_gpu_args args = {handle, ADDRESS(&gpu_id), 1};
    CHECK(control("at 1 EINTR") == 0);
    FAILS(KFD(UNMAP_MEMORY_FROM_GPU, &args), EINTR);
    FAILS(unmap_from(handle, gpu_id), EINVAL);
    CHECK(args.n_success == 1 && KFD(UNMAP_MEMORY_FROM_GPU, &args) == 0);
    CHECK(control("at 1 EINTR") == 0);
    FAILS(map_on(handle, gpu_id), EINTR);
    FAILS(free_memory(handle), EBUSY);

    CHECK(control("at 1 ENOMEM") == 0);
    FAILS(KFD(CREATE_EVENT, &(struct kfd_ioctl_create_event_args){handle}), ENOMEM);
    FAILS(KFD(CREATE_EVENT, &(struct kfd_ioctl_create_event_args){handle}), EINVAL);
    CHECK(new_event(KFD_IOC_EVENT_SIGNAL, 1) == 1);
}

CASE_ON("gfx90a", injected_faults_reach_queues) {
    start();
    struct queue *queue = new_queue();
    CHECK(counted("alive", "queues") == 1 && counted("alive", "events") == 3);
    CHECK(control("evict") == 0 && control("timeout") == 0 && finish(queue, new_ib()) == DONE);
    CHECK(control("hang") == 0 && finish(queue, new_ib()) == RESET);
    SAID("its queue was reset");

    queue = new_queue();
    struct job *job = new_ib();
    signal_event(job, done_event);
    CHECK(control("unplug") == 0 && control("replug") == 0);
    call(queue, job);
    CHECK(wait_event(&(struct kfd_event_data){.event_id = done_event}, 20) == KFD_IOC_WAIT_RESULT_TIMEOUT);
    CHECK(!is_set(reset_event) && destroy_queue(queue) == 0);
    FAILS(allocate(MIB, PAGE, MEM(GTT), NULL), ENODEV);
}
