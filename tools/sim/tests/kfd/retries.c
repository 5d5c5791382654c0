/* Retry faults and SVM ranges, on the GPUs that have XNACK for each process. */
#include "client.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

static struct queue *queue;
static struct memory data;

static void prepare(void) {
    start();
    CHECK(set_xnack(1) == 1);
    queue = new_queue();
    data = new_memory(PAGE, SHARED_MEMORY);
    CHECK(copy_on(queue, data.words, data.words + 64) == DONE);
}

static uint32_t gpu_reads(const volatile void *address) {
    CHECK(copy_on(queue, address, data.words) == DONE);
    return data.words[0];
}

/* `pages` pages of a mapping of a file that has one, which starts with 9. */
static uint32_t *file_pages(size_t pages) {
    int file = memfd_create("file", 0);
    CHECK(ftruncate(file, PAGE) == 0 && write(file, &(uint32_t){9}, 4) == 4);
    char *room = host_pages(1024), *place = room + -ADDRESS(room) % (2 * MIB);
    CHECK(mmap(place, pages * PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, 0) == place);
    return (uint32_t *)place;
}

STREAM(a_shader_reaches_any_memory_of_the_process) {
    prepare();
    static uint32_t in_data = 1;
    static const uint32_t constant = 5;
    uint32_t on_stack = 2, *in_heap = malloc(4), *mapped = host_pages(1);
    *in_heap = 3;
    *mapped = 4;
    volatile uint32_t *places[] = {&in_data, &on_stack, in_heap, mapped};
    for (uint32_t i = 0; i < COUNT(places); i++) {
        CHECK(gpu_reads(places[i]) == i + 1);
        CHECK(copy_on(queue, &constant, places[i]) == DONE && *places[i] == 5);
    }
    CHECK(gpu_reads(file_pages(1)) == 9);
}

STREAM(a_page_may_be_replaced_or_moved) {
    prepare();
    uint32_t *page = host_pages(1), *elsewhere = host_pages(1);
    *page = 1;
    CHECK(gpu_reads(page) == 1);
    CHECK(mmap(page, PAGE, PROT_READ | PROT_WRITE, PRIVATE | MAP_FIXED, -1, 0) == page);
    *page = 2;
    CHECK(gpu_reads(page) == 2);
    /* Linux 7.2.12 has an oops on the GPU's next fault if mremap moves a page that is in VRAM. */
    CHECK(*(volatile uint32_t *)page == 2);
    CHECK(mremap(page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere) == elsewhere);
    CHECK(gpu_reads(elsewhere) == 2 && copy_on(queue, page, data.words) == FAULT);
    SAID("the process has nothing mapped there");
    CHECK(exception.va == ADDRESS(page));
}

STREAM(a_read_only_page_is_not_written) {
    prepare();
    uint32_t *page = host_pages(1);
    CHECK(copy_on(queue, data.words, page) == DONE && mprotect(page, PAGE, PROT_READ) == 0);
    CHECK(gpu_reads(page) == 0 && copy_on(queue, data.words, page) == FAULT);
    SAID("the process's own mapping does not allow that");
    if (unless_compared("on Linux the flags depend on which of two interrupts comes last"))
        CHECK(!exception.failure.NotPresent && !exception.failure.ReadOnly);
}

/* Loads the shaders anew, just above the page that it gives. The search for their ELF header,
 * which names who faulted, comes upon that page. */
static uint32_t *page_below_code(void) {
    char *pages = host_pages(3);
    memcpy(pages + PAGE, (void *)code.words, PAGE);
    code.va = ADDRESS(pages + PAGE);
    uint64_t offset = code.va;
    CHECK(map_on(allocate(code.va, 2 * PAGE, MEM(USERPTR) | MEM(EXECUTABLE), &offset), gpu_id) == 0);
    return (uint32_t *)pages;
}

STREAM(naming_the_culprit_keeps_the_reason) {
    prepare();
    uint32_t *page = page_below_code();
    CHECK(mprotect(page, PAGE, PROT_READ) == 0 && gpu_reads(page) == 0);
    CHECK(copy_on(queue, data.words, page) == FAULT);
    SAID("the process's own mapping does not allow that");
}

STREAM(naming_the_culprit_maps_nothing) {
    prepare();
    uint32_t *page = page_below_code();
    CHECK(copy_on(queue, (void *)(1ull << 60), data.words) == RESET);
    CHECK(said_first("memory violation") && said("the wave would hang"));
    CHECK(allocate(ADDRESS(page), PAGE, MEM(GTT), NULL) >= 0);
}

STREAM(an_unseen_munmap_is_a_fault) {
    prepare();
    uint32_t *page = host_pages(1);
    CHECK(gpu_reads(page) == 0 && syscall(SYS_munmap, page, PAGE) == 0);
    CHECK(copy_on(queue, page, data.words) == FAULT);
    SAID("the process has nothing mapped there");
}

STREAM(an_address_outside_the_page_tables_is_not_retried) {
    prepare();
    CHECK(copy_on(queue, (void *)0xdeadbeefdeadbee0, data.words) == RESET);
    CHECK(said_first("read at 0xdeadbeefdeadbee0") && said("the wave would hang"));
}

/* Starts a shader that keeps adding to the page. */
static uint32_t *busy_page(void) {
    prepare();
    volatile uint32_t *page = host_pages(3) + PAGE;
    struct job *job = begin_ib();
    dispatch(job, POLL_SYSTEM, data.va, ADDRESS(page));
    signal_event(job, done_event);
    call(queue, job);
    while (!*page)
        usleep(100);
    return (uint32_t *)page;
}

STREAM(a_page_may_vanish_under_a_shader) {
    uint32_t *page = busy_page();
    CHECK(munmap(page, PAGE) == 0 && outcome() == FAULT && exception.va == ADDRESS(page));
    SAID("unmapped or protected that page meanwhile");
    FAILS(msync(page, PAGE, MS_ASYNC), ENOMEM);
}

STREAM(a_page_may_become_read_only_under_a_shader) {
    uint32_t *page = busy_page();
    CHECK(mprotect(page, PAGE, PROT_READ) == 0 && outcome() == FAULT);
    SAID("unmapped or protected that page meanwhile");
    FAILS(read(open("/dev/zero", O_RDONLY), page, 1), EFAULT);
}

STREAM(fork_does_not_wait_for_a_queue) {
    busy_page();
    int status;
    if (!fork()) {
        FAILS(set_xnack(-1), EBADF);
        FAILS(msync((void *)queue->doorbell, 8, MS_ASYNC), ENOMEM);
        /* A mapping of a BO stays, and is shared. */
        data.words[0] = 1;
        open_kfd();
        _exit(set_xnack(-1) || acquire_vm(gpu, gpu_id));
    }
    CHECK(wait(&status) > 0 && status == 0 && outcome() == DONE);
}

STREAM(a_fault_needs_all_pages_of_its_granule) {
    prepare();
    CHECK(copy_on(queue, file_pages(2), data.words) == FAULT);
    SAID("HMM cannot get the pages");
}

STREAM(a_cpu_mapping_of_a_bo_cannot_be_followed) {
    prepare();
    CHECK(copy_on(queue, new_buffer(PAGE, GTT, 0, RW).words, data.words) == FAULT);
    SAID("HMM cannot get the pages");
}

STREAM(a_userptrs_own_address_cannot_be_followed) {
    prepare();
    uint32_t *pages = host_pages(2);
    CHECK(map_on(allocate(MIB, PAGE, MEM(USERPTR), &(uint64_t){ADDRESS(pages)}), gpu_id) == 0);
    CHECK(gpu_reads(pages + 1024) == 0 && copy_on(queue, pages, data.words) == FAULT);
    SAID("a userptr's");
}

STREAM(a_fault_takes_its_neighbours_from_later_allocations) {
    prepare();
    char *room = host_pages(2048), *granule = room + -ADDRESS(room) % (2 * MIB);
    gpu_reads(granule);
    uint64_t last = ADDRESS(granule) + 2 * MIB - PAGE;
    FAILS(allocate(last, PAGE, MEM(GTT), NULL), EADDRINUSE);
    FAILS(allocate(MIB, PAGE, MEM(USERPTR), &(uint64_t){last}), EADDRINUSE);
    CHECK(allocate(last + PAGE, PAGE, MEM(GTT), NULL) > 0);
    CHECK(munmap((void *)last, PAGE) == 0 && allocate(last, PAGE, MEM(GTT), NULL) > 0);
    /* Also when malloc unmaps it. */
    char *block = malloc(64 * MIB);
    uint64_t inside = ADDRESS(block) / PAGE * PAGE;
    gpu_reads(block);
    free(block);
    block = malloc(64 * MIB);
    CHECK(allocate(inside, PAGE, MEM(GTT), NULL) > 0);
}

/* As malloc does to its heap. */
static void *grow_and_trim(void *page) {
    for (;;) {
        syscall(SYS_mmap, page, PAGE, PROT_READ | PROT_WRITE, PRIVATE | MAP_FIXED, -1, 0ul);
        syscall(SYS_mprotect, page, PAGE, PROT_NONE);
        usleep(1);
    }
    return NULL;
}

STREAM(a_neighbour_that_comes_and_goes_is_no_fault) {
    prepare();
    char *room = host_pages(2048), *granule = room + -ADDRESS(room) % (2 * MIB);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, grow_and_trim, granule + MIB) == 0);
    for (int i = 0; i < (is_compared() ? 10 : 200); i++)
        CHECK(madvise(granule, 2 * MIB, MADV_DONTNEED) == 0 && gpu_reads(granule) == 0);
}

STREAM(attributes_limit_the_gpu) {
    not_compared("the simulator ends an access that Linux has the GPU retry for ever");
    prepare();
    uint32_t *page = host_pages(1);
    CHECK(set_attribute(page, PAGE, KFD_IOCTL_SVM_ATTR_SET_FLAGS, KFD_IOCTL_SVM_FLAG_GPU_RO) == 0);
    CHECK(gpu_reads(page) == 0 && copy_on(queue, data.words, page) == FAULT);
    SAID("GPU_RO");
}

STREAM(a_range_that_is_not_coherent_is_cached) {
    prepare();
    uint32_t *page = host_pages(1);
    for (int cached = 0; cached < 2; cached++) {
        struct job *job = begin_ib();
        dispatch(job, COPY, data.va, ADDRESS(page));
        release(job, 0, data.va + 256);
        int fails = cached && !has_dies();
        CHECK(finish(queue, job) == (fails ? RESET : DONE) && (!fails || said("still be in L2")));
        CHECK(set_attribute(page, PAGE, KFD_IOCTL_SVM_ATTR_CLR_FLAGS, KFD_IOCTL_SVM_FLAG_COHERENT) == 0);
    }
}

STREAM(gfx950_caches_a_coherent_range_in_system_memory) {
    prepare();
    uint32_t *page = host_pages(1);
    CHECK(set_attribute(page, PAGE, KFD_IOCTL_SVM_ATTR_PREFERRED_LOC, KFD_IOCTL_SVM_LOCATION_SYSMEM) == 0);
    CHECK(set_attribute(page, PAGE, KFD_IOCTL_SVM_ATTR_SET_FLAGS, KFD_IOCTL_SVM_FLAG_EXT_COHERENT) == 0);
    for (int extended = 1; extended >= 0; extended--) {
        struct job *job = begin_ib();
        dispatch(job, COPY, data.va, ADDRESS(page));
        release(job, 0, data.va + 256);
        CHECK(finish(queue, job) == (!extended && is("gfx950") ? RESET : DONE));
        CHECK(set_attribute(page, PAGE, KFD_IOCTL_SVM_ATTR_CLR_FLAGS, KFD_IOCTL_SVM_FLAG_EXT_COHERENT) == 0);
    }
    CHECK(!is("gfx950") || said("still be in L2"));
}

STREAM(code_for_xnack_off_is_refused_with_it_on) {
    start();
    data = new_memory(PAGE, SHARED_MEMORY);
    /* s_load_dword s4, s[2:3]; s_load_dword s0, s[0:1]; s_waitcnt lgkmcnt(0); s_endpgm */
    const uint32_t clause[] = {0xc0020101, 0, 0xc0020000, 0, 0xbf8cc07f, 0xbf810000};
    memcpy((void *)code.words, clause, sizeof(clause));
    for (int on = 0; on < 2; on++) {
        CHECK(set_xnack(on) == on);
        queue = new_queue();
        CHECK(copy_on(queue, data.words, data.words) == (on ? RESET : DONE));
        CHECK(destroy_queue(queue) == 0);
    }
    SAID("cannot be replayed");
}

/* The journal's test reads this one. */
STREAM(only_anonymous_pages_beyond_heap_and_stack_migrate) {
    prepare();
    char *room = host_pages(2048), *granule = room + -ADDRESS(room) % (2 * MIB);
    gpu_reads(&room);
    gpu_reads(malloc(4));
    gpu_reads(file_pages(1));
    CHECK(set_attribute(granule, 2 * MIB, KFD_IOCTL_SVM_ATTR_PREFERRED_LOC, 0) == 0);
    gpu_reads(granule);
    gpu_reads(granule + 2 * MIB);
    gpu_reads(granule + 3 * MIB);
    CHECK(set_attribute(granule + 2 * MIB, PAGE, KFD_IOCTL_SVM_ATTR_PREFETCH_LOC, 0) == 0);
}
