/* dma-buf, implicit sync, and the order of page-table updates. */
#include "harness.h"

#define EXPLICIT AMDGPU_GEM_CREATE_EXPLICIT_SYNC

struct client {
    int gpu;
    uint32_t context;
};

static void use(struct client client) {
    gpu = client.gpu;
    context = client.context;
}

static struct client open_client(int minor) {
    char path[40];
    sprintf(path, "/dev/dri/renderD%d", minor);
    CHECK((gpu = open(path, O_RDWR)) >= 0);
    return (struct client){gpu, context = new_context()};
}

static struct buffer import_at(int fd, struct buffer original) {
    original.handle = import_bo(fd);
    CHECK(gem_va(AMDGPU_VA_OP_MAP, original.handle, original.va, 0, PAGE, RW) == 0);
    return original;
}

CASE(only_some_bos_can_be_exported) {
    open_gpu();
    struct drm_get_cap cap = {DRM_CAP_PRIME};
    CHECK(DRM(GET_CAP, &cap) == 0 && cap.value == 3);
    FAILS(export_bo(9), ENOENT);
    FAILS(export_bo(userptr(host_pages(1), PAGE, REGISTER)), EPERM);
    FAILS(export_bo(create(PAGE, GTT, AMDGPU_GEM_CREATE_VM_ALWAYS_VALID)), EPERM);
    struct drm_prime_handle prime = {create(2 * PAGE, GTT, 0), O_NONBLOCK};
    FAILS(DRM(PRIME_HANDLE_TO_FD, &prime), EINVAL);
    prime.flags = 0;
    CHECK(DRM(PRIME_HANDLE_TO_FD, &prime) == 0 && fcntl(prime.fd, F_GETFD) == 0);
    CHECK(lseek(prime.fd, 0, SEEK_END) == 2 * PAGE && import_bo(prime.fd) == prime.handle);
    CHECK(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, prime.fd, 0) == MAP_FAILED && errno == EACCES);
    FAILS(import_bo(gpu), EINVAL);
    FAILS(import_bo(999), EBADF);
}

CASE(metadata_goes_with_the_bo) {
    open_client(128);
    struct drm_amdgpu_gem_metadata set = {
        create(PAGE, VRAM, 0), AMDGPU_GEM_METADATA_OP_SET_METADATA, {3, 4, 257, {5, 6}}};
    FAILS(DRM(AMDGPU_GEM_METADATA, &set), EINVAL);
    set.data.data_size_bytes = 4;
    CHECK(DRM(AMDGPU_GEM_METADATA, &set) == 0);
    int fd = export_bo(set.handle);

    open_client(128);
    struct drm_amdgpu_gem_metadata get = {9, AMDGPU_GEM_METADATA_OP_GET_METADATA, {.data = {1, 1}}};
    FAILS(DRM(AMDGPU_GEM_METADATA, &get), ENOENT);
    get.handle = import_bo(fd);
    CHECK(DRM(AMDGPU_GEM_METADATA, &get) == 0 && get.data.flags == 3 && get.data.tiling_info == 4);
    CHECK(get.data.data_size_bytes == 4 && get.data.data[0] == 5 && get.data.data[1] == 1);
    get.op = 3;
    if (unless_compared("Linux ignores an unknown operation"))
        FAILS(DRM(AMDGPU_GEM_METADATA, &get), EINVAL);
    SAID("GEM_METADATA: unknown operation 3");
}

CASE(another_file_gets_the_same_bo_and_keeps_it_alive) {
    open_client(128);
    struct buffer original = new_buffer(PAGE, VRAM, 0, RW);
    original.words[1] = 7;
    int fd = export_bo(original.handle);
    CHECK(munmap((void *)original.words, PAGE) == 0 && close(gpu) == 0);

    open_client(128);
    struct buffer imported = import_at(fd, original);
    CHECK(import_bo(fd) == imported.handle && close(fd) == 0 && control("evict") == 0);
    CHECK(run(writer(imported, 5)) == 0);
    uint64_t used;
    int is_exact = unless_compared("Linux's use of VRAM includes its own BOs");
    CHECK(query(AMDGPU_INFO_VRAM_USAGE, 0, &used, 8) == 0 && (!is_exact || used == PAGE));
    uint32_t *words = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, gpu, mmap_offset(imported.handle));
    CHECK(words[0] == 5 && words[1] == 7 && munmap(words, PAGE) == 0);
    CHECK(close_bo(imported.handle) == 0);
    CHECK(query(AMDGPU_INFO_VRAM_USAGE, 0, &used, 8) == 0 && (!is_exact || used == 0));
}

CASE_ON("gfx1100,gfx90a", another_gpu_shares_the_pages_of_gtt) {
    open_client(128);
    struct buffer original = new_buffer(PAGE, GTT, 0, RW);
    int fd = export_bo(original.handle);
    open_client(129);
    struct buffer imported = import_at(fd, original);
    uint64_t used;
    CHECK(run(writer(imported, 5)) == 0 && original.words[0] == 5);
    CHECK(query(AMDGPU_INFO_GTT_USAGE, 0, &used, 8) == 0 && used == 2 * PAGE);
    CHECK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, gpu, mmap_offset(imported.handle)) == MAP_FAILED);
    SAID("only its exporter can map it");
    CHECK(*(uint32_t *)mmap(NULL, PAGE, PROT_READ, MAP_SHARED, export_bo(imported.handle), 0) == 5);
}

/* The VRAM that the exporter has in use after another GPU's job has written to its BO. */
static uint64_t vram_after_a_peers_job(void) {
    struct client owner = open_client(128);
    struct buffer original = new_buffer(PAGE, VRAM, 0, RW);
    int fd = export_bo(original.handle);
    open_client(129);
    CHECK(run(writer(import_at(fd, original), 5)) == 0 && original.words[0] == 5);
    uint64_t used, later;
    CHECK(query(AMDGPU_INFO_VRAM_USAGE, 0, &used, 8) == 0 && used == 0);
    use(owner);
    CHECK(query(AMDGPU_INFO_VRAM_USAGE, 0, &used, 8) == 0 && run(writer(original, 6)) == 0);
    CHECK(query(AMDGPU_INFO_VRAM_USAGE, 0, &later, 8) == 0 && later == PAGE);
    return used;
}

CASE_ON("gfx1100,gfx90a", vram_moves_to_gtt_for_another_gpu) { CHECK(vram_after_a_peers_job() == 0); }

CASE_ON("gfx1100:p2p,gfx90a", with_p2p_it_stays) { CHECK(vram_after_a_peers_job() == PAGE); }

/* Whether a job of `second` that lists `later` waits for one of `first` that lists `earlier`. */
static int waits(struct client first, uint32_t earlier, struct client second, uint32_t later) {
    use(first);
    struct job *job = new_job();
    list(job, earlier);
    int64_t sequence;
    volatile uint32_t *gate = submit_to_gate(job, &sequence);
    use(second);
    list(job = new_job(), later);
    sequence = submit(job);
    usleep(stretched(1000));
    int busy = wait_job(sequence, 0);
    *gate = 1;
    CHECK(wait_job(sequence, FOREVER) == 0);
    return busy;
}

CASE(only_another_files_jobs_wait_for_a_shared_bo) {
    simulate_time();
    for (int explicit = 0; explicit < 2; explicit++) {
        struct client owner = open_client(128), sibling = {gpu, new_context()};
        uint32_t own = create(PAGE, GTT, explicit ? EXPLICIT : 0);
        int fd = export_bo(own);
        struct client near = open_client(128);
        uint32_t same = import_bo(fd);
        CHECK(!waits(owner, own, sibling, own));
        CHECK(waits(owner, own, near, same) == !explicit);
        CHECK(waits(near, same, owner, own) == !explicit);
    }
}

CASE_ON("gfx1100,gfx1100", explicit_sync_does_not_reach_another_gpu) {
    simulate_time();
    for (int explicit = 0; explicit < 2; explicit++) {
        struct client owner = open_client(128);
        uint32_t own = create(PAGE, GTT, explicit ? EXPLICIT : 0);
        int fd = export_bo(own);
        struct client near = open_client(128);
        uint32_t same = import_bo(fd);
        struct client far = open_client(129);
        uint32_t foreign = import_bo(fd);
        CHECK(waits(far, foreign, owner, own) == !explicit);
        CHECK(waits(owner, own, far, foreign) && waits(near, same, far, foreign));
    }
}

enum step { UNMAP = 1, CLOSE = 2, MAP = 4, MAP_ALWAYS_VALID = 8, LIST_IT = 16 };

/* Whether a job waits for an unrelated one that was running during these steps. */
static int waits_after(int steps) {
    open_gpu();
    struct buffer old = new_buffer(PAGE, GTT, 0, RW);
    struct job *job = new_job();
    int64_t sequence;
    volatile uint32_t *gate = submit_to_gate(new_job(), &sequence);
    CHECK(!(steps & UNMAP) || gem_va(AMDGPU_VA_OP_UNMAP, old.handle, old.va, 0, PAGE, 0) == 0);
    CHECK(!(steps & CLOSE) || close_bo(old.handle) == 0);
    if (steps & (MAP | MAP_ALWAYS_VALID)) {
        uint64_t flags = steps & MAP ? 0 : AMDGPU_GEM_CREATE_VM_ALWAYS_VALID;
        uint32_t handle = new_buffer(PAGE, GTT, flags, RW).handle;
        if (steps & LIST_IT)
            list(job, handle);
    }
    context = new_context();
    sequence = submit(job);
    usleep(stretched(1000));
    int busy = wait_job(sequence, 0);
    *gate = 1;
    CHECK(wait_job(sequence, FOREVER) == 0);
    return busy;
}

CASE(new_mappings_queue_behind_a_close) {
    simulate_time();
    CHECK(control("unmap-waits on") == 0);
    CHECK(!waits_after(MAP | LIST_IT) && !waits_after(MAP_ALWAYS_VALID));
    CHECK(waits_after(CLOSE | MAP | LIST_IT));
    CHECK(waits_after(CLOSE | MAP_ALWAYS_VALID));
}

CASE(new_mappings_queue_behind_an_unmap) {
    not_compared("it is about Linux 6.12");
    simulate_time();
    CHECK(control("unmap-waits on") == 0);
    CHECK(!waits_after(UNMAP) && !waits_after(UNMAP | MAP) && waits_after(UNMAP | MAP | LIST_IT));
    CHECK(control("unmap-waits off") == 0 && !waits_after(UNMAP | MAP | LIST_IT));
}

CASE_ON("gfx1100:linux=7.2", in_linux_7_2_every_job_queues_behind_an_unmap) {
    simulate_time();
    CHECK(control("unmap-waits on") == 0 && waits_after(UNMAP) && !waits_after(CLOSE));
}
