/* A minimal client of the render node. */
#include "harness.h"

int gpu;
uint32_t context;

void open_gpu(void) {
    gpu = open("/dev/dri/renderD128", O_RDWR | O_CLOEXEC);
    CHECK(gpu >= 0);
    context = new_context();
}

uint32_t new_context(void) {
    union drm_amdgpu_ctx ctx = {.in.op = AMDGPU_CTX_OP_ALLOC_CTX};
    CHECK(DRM(AMDGPU_CTX, &ctx) == 0);
    return ctx.out.alloc.ctx_id;
}

uint64_t context_flags(void) {
    union drm_amdgpu_ctx ctx = {.in = {.op = AMDGPU_CTX_OP_QUERY_STATE2, .ctx_id = context}};
    CHECK(DRM(AMDGPU_CTX, &ctx) == 0);
    return ctx.out.state.flags;
}

int query(uint32_t what, uint32_t argument, void *out, uint32_t size) {
    struct drm_amdgpu_info info = {(uintptr_t)out, size, what, .query_hw_ip.type = argument};
    return DRM(AMDGPU_INFO, &info);
}

struct drm_amdgpu_info_gpuvm_fault last_fault(void) {
    struct drm_amdgpu_info_gpuvm_fault fault;
    CHECK(query(AMDGPU_INFO_GPUVM_FAULT, 0, &fault, sizeof(fault)) == 0);
    return fault;
}

int has_faulted_at(uint64_t va) {
    if (is_compared())
        usleep(stretched(0));
    return last_fault().addr == (va & 0xfffffffff000);
}

int64_t create(uint64_t size, uint64_t domains, uint64_t flags) {
    union drm_amdgpu_gem_create bo = {.in = {size, PAGE, domains, flags}};
    return DRM(AMDGPU_GEM_CREATE, &bo) ? -1 : (int64_t)bo.out.handle;
}

int64_t userptr(const volatile void *address, uint64_t size, uint32_t flags) {
    struct drm_amdgpu_gem_userptr bo = {(uintptr_t)address, size, flags};
    return DRM(AMDGPU_GEM_USERPTR, &bo) ? -1 : (int64_t)bo.handle;
}

int close_bo(uint32_t handle) { return DRM(GEM_CLOSE, &(struct drm_gem_close){handle}); }

int gem_va(uint32_t operation, uint32_t handle, uint64_t va, uint64_t offset, uint64_t size,
           uint32_t flags) {
    struct drm_amdgpu_gem_va request = {handle, 0, operation, flags, va, offset, size};
    return DRM(AMDGPU_GEM_VA, &request);
}

int64_t mmap_offset(uint32_t handle) {
    union drm_amdgpu_gem_mmap map = {.in.handle = handle};
    return DRM(AMDGPU_GEM_MMAP, &map) ? -1 : (int64_t)map.out.addr_ptr;
}

int export_bo(uint32_t handle) {
    struct drm_prime_handle prime = {handle, DRM_CLOEXEC | DRM_RDWR};
    return DRM(PRIME_HANDLE_TO_FD, &prime) ? -1 : prime.fd;
}

int64_t import_bo(int fd) {
    struct drm_prime_handle prime = {.fd = fd};
    return DRM(PRIME_FD_TO_HANDLE, &prime) ? -1 : (int64_t)prime.handle;
}

struct buffer new_buffer(uint64_t size, uint64_t domain, uint64_t flags, uint32_t access) {
    static _Atomic uint64_t used;
    struct buffer buffer = {create(size, domain, flags), HIGH + (used += size + MIB) - size};
    CHECK(gem_va(AMDGPU_VA_OP_MAP, buffer.handle, buffer.va, 0, size, access) == 0);
    buffer.words =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, gpu, mmap_offset(buffer.handle));
    CHECK(buffer.words != MAP_FAILED);
    return buffer;
}

struct buffer share(void *address, uint64_t size, uint32_t access) {
    struct buffer buffer = {userptr(address, size, REGISTER), (uintptr_t)address, address};
    CHECK(gem_va(AMDGPU_VA_OP_MAP, buffer.handle, buffer.va, 0, size, access) == 0);
    return buffer;
}

struct job *new_job(void) {
    struct job *job = calloc(1, sizeof(*job));
    job->ib = new_buffer(PAGE, GTT, 0, RWX);
    job->chunk.va_start = job->ib.va;
    job->chunk.ip_type = AMDGPU_HW_IP_COMPUTE;
    job->chunk.flags = AMDGPU_IB_FLAG_EMIT_MEM_SYNC;
    list(job, job->ib.handle);
    return job;
}

void list(struct job *job, uint32_t handle) {
    if (!(job->listed & (job->listed - 1)))
        job->list = realloc(job->list, (2 * job->listed + 1) * sizeof(*job->list));
    job->list[job->listed++] = (struct drm_amdgpu_bo_list_entry){handle};
}

void add_chunk(struct job *job, uint32_t id, const void *data, size_t size) {
    job->extra[job->extras++] = (struct drm_amdgpu_cs_chunk){id, size / 4, (uintptr_t)data};
}

void emit(struct job *job, const uint32_t *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        job->ib.words[job->dwords++] = words[i];
}

void packet(struct job *job, uint32_t opcode, const uint32_t *body, size_t count) {
    emit(job, WORDS(3u << 30 | (count - 1) << 16 | opcode << 8));
    emit(job, body, count);
}

int64_t submit(struct job *job) {
    if (!job->chunk.ib_bytes) {
        while (job->dwords % 8 || !job->dwords)
            emit(job, WORDS(NOP_PAD));
        job->chunk.ib_bytes = job->dwords * 4;
    }
    struct drm_amdgpu_bo_list_in bos = {~0u, ~0u, job->listed, sizeof(*job->list),
                                        (uintptr_t)job->list};
    uint32_t extras = job->extras;
    CHUNK(job, IB, job->chunk);
    CHUNK(job, BO_HANDLES, bos);
    uint64_t chunks[COUNT(job->extra)];
    for (size_t i = 0; i < job->extras; i++)
        chunks[i] = (uintptr_t)&job->extra[i];
    union drm_amdgpu_cs cs = {.in = {context, 0, job->extras, 0, (uintptr_t)chunks}};
    job->extras = extras;
    /* Linux gives EAGAIN if a userptr's pages change during the call. */
    while (DRM(AMDGPU_CS, &cs))
        if (errno != EAGAIN || !is_compared())
            return -1;
    return cs.out.handle;
}

int wait_job(uint64_t sequence, uint64_t deadline) {
    union drm_amdgpu_wait_cs wait = {
        .in = {sequence, deadline, AMDGPU_HW_IP_COMPUTE, 0, 0, context}};
    return DRM(AMDGPU_WAIT_CS, &wait) ? -1 : (int)wait.out.status;
}

int run(struct job *job) {
    int64_t sequence = submit(job);
    CHECK(sequence > 0);
    return wait_job(sequence, FOREVER);
}

void emit_write(struct job *job, uint64_t va, uint32_t value) {
    PACKET(job, WRITE_DATA, 5 << 8 | 1 << 20, SPLIT(va), value);
}

struct job *writer(struct buffer target, uint32_t value) {
    struct job *job = new_job();
    list(job, target.handle);
    emit_write(job, target.va, value);
    return job;
}

static volatile uint32_t *latest_gates[8];
static _Atomic size_t gate_count;

pid_t open_gate_from_outside(volatile uint32_t *gate, uint64_t microseconds) {
    pid_t child = fork();
    if (!child) {
        usleep(microseconds);
        *gate = 1;
        _exit(0);
    }
    return child;
}

void open_gates(void) {
    for (size_t i = 0; i < COUNT(latest_gates) && latest_gates[i]; i++)
        *latest_gates[i] = 1;
}

volatile uint32_t *emit_gate(struct job *job) {
    struct buffer gate = new_buffer(PAGE, GTT, 0, RW | AMDGPU_VM_MTYPE_UC);
    latest_gates[gate_count++ % COUNT(latest_gates)] = gate.words;
    list(job, gate.handle);
    emit_write(job, gate.va + 4, 1);
    PACKET(job, WAIT_REG_MEM, 1 << 4 | 3, SPLIT(gate.va), 1, ~0u, 4);
    return gate.words;
}

volatile uint32_t *submit_to_gate(struct job *job, int64_t *sequence) {
    volatile uint32_t *gate = emit_gate(job);
    CHECK((*sequence = submit(job)) > 0);
    while (!gate[1])
        usleep(100);
    return gate;
}
