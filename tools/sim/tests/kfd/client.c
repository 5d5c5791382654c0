#include "client.h"

#define NODES "/sys/class/kfd/kfd/topology/nodes"

int kfd;
uint32_t gpu_id, done_event, fault_event, reset_event;
struct memory event_page;
struct kfd_hsa_memory_exception_data exception;
struct kfd_hsa_hw_exception_data hardware;

const char *with_options(const char *options) {
    char *text;
    return asprintf(&text, "%s%s", getenv("GPU") ?: "", options) < 0 ? NULL : text;
}

int64_t property(int node, const char *name) {
    char path[100], key[100];
    sprintf(path, NODES "/%d/properties", node);
    sprintf(key, "\n%s ", name);
    const char *line = strstr(slurp(path), key);
    return line ? atoll(line + strlen(key)) : -1;
}

uint32_t id_of_node(int node) {
    char path[100];
    sprintf(path, NODES "/%d/gpu_id", node);
    return atoi(slurp(path));
}

/* Linux 7.2 does not wait for the job that clears a new VM's root directory, which may then erase
 * what KFD has mapped (amdgpu_vm_make_compute). It does wait for a later update. */
static void update_page_tables(void) {
    uint32_t handle = create(PAGE, GTT, AMDGPU_GEM_CREATE_VM_ALWAYS_VALID);
    CHECK(gem_va(AMDGPU_VA_OP_MAP, handle, HIGH + MIB / 2, 0, PAGE, R) == 0 && close_bo(handle) == 0);
}

void open_kfd(void) {
    open_gpu();
    if (is_compared())
        update_page_tables();
    CHECK((kfd = open("/dev/kfd", O_RDWR | O_CLOEXEC)) >= 0);
    gpu_id = id_of_node(1);
}

int acquire_vm(int render, uint32_t id) {
    return KFD(ACQUIRE_VM, &(struct kfd_ioctl_acquire_vm_args){render, id});
}

int set_xnack(int mode) {
    struct kfd_ioctl_set_xnack_mode_args args = {mode};
    return KFD(SET_XNACK_MODE, &args) ? -1 : args.xnack_enabled;
}

int set_memory_policy(void) {
    return KFD(SET_MEMORY_POLICY, &(struct kfd_ioctl_set_memory_policy_args){.gpu_id = gpu_id});
}

void start(void) {
    start_without_policy();
    CHECK(set_memory_policy() == 0);
}

void start_without_policy(void) {
    open_kfd();
    start_opened();
}

void start_opened(void) {
    generation = property(1, "gfx_target_version") / 10000;
    CHECK(acquire_vm(gpu, gpu_id) == 0);
    event_page = new_memory(KFD_SIGNAL_EVENT_LIMIT * 8, SHARED_MEMORY);
    struct kfd_ioctl_create_event_args first = {event_page.handle, .auto_reset = 1};
    CHECK(KFD(CREATE_EVENT, &first) == 0);
    done_event = first.event_id;
    fault_event = new_event(KFD_IOC_EVENT_MEMORY, 1);
    reset_event = new_event(KFD_IOC_EVENT_HW_EXCEPTION, 1);
    int shaders = open(getenv("SHADERS"), O_RDONLY);
    if (shaders >= 0) {
        struct memory memory = new_memory(2 * PAGE, MEM(GTT) | MEM(EXECUTABLE));
        code = (struct buffer){1, memory.va, memory.words};
        CHECK(read(shaders, (void *)code.words, PAGE) > 0);
    }
}

int64_t allocate(uint64_t va, uint64_t size, uint32_t flags, uint64_t *offset) {
    struct kfd_ioctl_alloc_memory_of_gpu_args args = {va, size, 0, offset ? *offset : 0, gpu_id,
                                                      flags};
    if (KFD(ALLOC_MEMORY_OF_GPU, &args))
        return -1;
    if (offset)
        *offset = args.mmap_offset;
    return args.handle;
}

int map_on(uint64_t handle, uint32_t id) {
    return KFD(MAP_MEMORY_TO_GPU, &(struct kfd_ioctl_map_memory_to_gpu_args){handle, ADDRESS(&id), 1});
}

int unmap_from(uint64_t handle, uint32_t id) {
    struct kfd_ioctl_unmap_memory_from_gpu_args args = {handle, ADDRESS(&id), 1};
    return KFD(UNMAP_MEMORY_FROM_GPU, &args);
}

int free_memory(uint64_t handle) { return KFD(FREE_MEMORY_OF_GPU, &handle); }

struct memory new_memory(uint64_t size, uint32_t flags) {
    void *place = host_pages((size + PAGE - 1) / PAGE);
    uint64_t offset = ADDRESS(place);
    struct memory memory = {allocate(ADDRESS(place), size, flags, &offset), ADDRESS(place), place};
    CHECK(map_on(memory.handle, gpu_id) == 0);
    if (!(flags & MEM(USERPTR)))
        CHECK(mmap(place, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                   flags & MEM(MMIO_REMAP) ? kfd : gpu, offset) == place);
    return memory;
}

int64_t new_event(uint32_t type, int auto_reset) {
    struct kfd_ioctl_create_event_args args = {.event_type = type, .auto_reset = auto_reset};
    return KFD(CREATE_EVENT, &args) ? -1 : (int64_t)args.event_id;
}

int wait_event(struct kfd_event_data *event, uint32_t timeout_ms) {
    struct kfd_ioctl_wait_events_args args = {ADDRESS(event), 1, 1, timeout_ms};
    return KFD(WAIT_EVENTS, &args) ? -1 : (int)args.wait_result;
}

int is_set(uint32_t event) {
    return wait_event(&(struct kfd_event_data){.event_id = event}, 0) == KFD_IOC_WAIT_RESULT_COMPLETE;
}

struct queue *plan_queue(void) {
    struct queue *queue = calloc(1, sizeof(*queue));
    queue->ring = new_memory(PAGE, SHARED_MEMORY);
    queue->pointers = new_memory(PAGE, SHARED_MEMORY);
    queue->args = (struct kfd_ioctl_create_queue_args){
        .ring_base_address = queue->ring.va,
        .ring_size = PAGE,
        .write_pointer_address = queue->pointers.va,
        .read_pointer_address = queue->pointers.va + 8,
        .gpu_id = gpu_id,
        .queue_percentage = 100,
        .eop_buffer_address = new_memory(PAGE, MEM(VRAM) | MEM(WRITABLE)).va,
        .eop_buffer_size = PAGE,
    };
    if (property(1, "cwsr_size") > 0) {
        int64_t xccs = property(1, "num_xcc");
        int64_t cus = property(1, "simd_count") / property(1, "simd_per_cu") / xccs;
        int64_t engines = property(1, "array_count") / property(1, "simd_arrays_per_engine") / xccs;
        int64_t waves = cus * 40 < engines * 512 ? cus * 40 : engines * 512;
        if (property(1, "gfx_target_version") >= 100000)
            waves = cus * 32;
        queue->args.ctl_stack_size = property(1, "ctl_stack_size");
        queue->args.ctx_save_restore_size = property(1, "cwsr_size");
        uint64_t size = (queue->args.ctx_save_restore_size + waves * 32) * xccs;
        queue->args.ctx_save_restore_address = new_memory(size, MEM(GTT) | MEM(WRITABLE)).va;
    }
    return queue;
}

int create_queue(struct queue *queue) {
    if (KFD(CREATE_QUEUE, &queue->args))
        return -1;
    uint64_t offset = queue->args.doorbell_offset, within = offset % (2 * PAGE);
    char *doorbells = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, kfd, offset - within);
    CHECK(doorbells != MAP_FAILED);
    queue->doorbell = (uint64_t *)(doorbells + within);
    return 0;
}

struct queue *new_queue(void) {
    struct queue *queue = plan_queue();
    CHECK(create_queue(queue) == 0);
    return queue;
}

int destroy_queue(struct queue *queue) {
    return KFD(DESTROY_QUEUE, &(struct kfd_ioctl_destroy_queue_args){queue->args.queue_id});
}

void put(struct queue *queue, const uint32_t *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        queue->ring.words[queue->written++ % (PAGE / 4)] = words[i];
}

void ring(struct queue *queue) {
    *(volatile uint64_t *)queue->pointers.words = queue->written;
    *queue->doorbell = queue->written;
}

struct job *new_ib(void) {
    struct job *job = calloc(1, sizeof(*job));
    struct memory memory = new_memory(PAGE, SHARED_MEMORY);
    job->ib = (struct buffer){0, memory.va, memory.words};
    return job;
}

uint32_t usual(uint32_t address) {
    const struct setting *setting = settings();
    while (setting->address != address)
        setting++;
    return setting->value | (address == RSRC1 && is("gfx1100") ? PRIV : 0) |
           (address == RSRC2 && generation < 12 ? TRAP_PRESENT : 0);
}

struct job *begin_ib(void) {
    struct job *job = new_ib();
    acquire(job, EVERYTHING);
    /* The rest are the MQD's to set. */
    for (const struct setting *setting = settings(); setting->name; setting++)
        if (strstr(setting->name, "_PGM_") || strstr(setting->name, "NUM_THREAD") ||
            strstr(setting->name, "LIMITS"))
            set(job, setting->address, usual(setting->address));
    return job;
}

void signal_event(struct job *job, uint32_t event) {
    uint32_t write_back = generation == 9 ? 1 << 15 | 1 << 19 : 1 << 21;
    PACKET(job, RELEASE_MEM, 5 << 8 | 0x14 | write_back, 1 << 29 | 2 << 24,
           SPLIT(event_page.va + 8 * event), event, 0, event);
}

void call(struct queue *queue, struct job *job) {
    put(queue, WORDS(3u << 30 | 2 << 16 | INDIRECT_BUFFER << 8, SPLIT(job->ib.va),
                     job->dwords | 1 << 23));
    ring(queue);
}

enum outcome outcome(void) {
    struct kfd_event_data events[] = {
        {.event_id = done_event}, {.event_id = fault_event}, {.event_id = reset_event}};
    struct kfd_ioctl_wait_events_args args = {ADDRESS(events), COUNT(events), 0, ~0u};
    CHECK(KFD(WAIT_EVENTS, &args) == 0 && args.wait_result == KFD_IOC_WAIT_RESULT_COMPLETE);
    exception = events[1].memory_exception_data;
    hardware = events[2].hw_exception_data;
    if (hardware.gpu_id)
        not_compared("the simulator ends a queue that breaks a rule, where hardware would hang");
    return exception.gpu_id ? FAULT : hardware.gpu_id ? RESET : DONE;
}

enum outcome finish(struct queue *queue, struct job *job) {
    signal_event(job, done_event);
    call(queue, job);
    return outcome();
}

enum outcome copy_on(struct queue *queue, const volatile void *source, volatile void *target) {
    /* One IB for all, since a new mapping could fill a hole that the caller has just made. */
    static struct job *job;
    static uint32_t preamble;
    if (!job)
        preamble = (job = begin_ib())->dwords;
    job->dwords = preamble;
    dispatch(job, COPY, ADDRESS(source), ADDRESS(target));
    return finish(queue, job);
}

int svm(uint32_t op, const volatile void *start, uint64_t size, uint32_t *type, uint32_t *value) {
    uint64_t args[] = {ADDRESS(start), size, op | 1ull << 32, *type | (uint64_t)*value << 32};
    int status = ioctl(kfd, AMDKFD_IOC_SVM + (8 << _IOC_SIZESHIFT), args);
    *type = args[3];
    *value = args[3] >> 32;
    return status;
}

int set_attribute(const volatile void *start, uint64_t size, uint32_t type, uint32_t value) {
    return svm(KFD_IOCTL_SVM_OP_SET_ATTR, start, size, &type, &value);
}
