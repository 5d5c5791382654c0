/* User queues, on every GPU. */
#include "client.h"


#define CACHED_MEMORY (MEM(GTT) | MEM(WRITABLE))

static struct queue *queue;
static struct memory data;

static void prepare(void) {
    simulate_time();
    start();
    queue = new_queue();
    data = new_memory(PAGE, SHARED_MEMORY);
}

/* Returns when the GPU waits for word 0 to be 1. */
static void run_to_gate(struct job *job) {
    emit_write(job, data.va + 4, 1);
    wait_for_one(job, data.va);
    signal_event(job, done_event);
    call(queue, job);
    while (!data.words[1])
        usleep(100);
}

STREAM(a_dispatch_runs_and_interrupts) {
    prepare();
    data.words[0] = 42;
    CHECK(copy_on(queue, data.words, data.words + 64) == DONE && data.words[64] == 42);
    CHECK(((uint64_t *)event_page.words)[done_event] == ~0ull);
    CHECK(destroy_queue(queue) == 0);
    FAILS(destroy_queue(queue), EINVAL);
}

STREAM(pointers_count_dwords_and_only_the_read_pointer_wraps) {
    prepare();
    for (uint32_t i = 1; i <= 300; i++) {
        put(queue, WORDS(3u << 30 | 3 << 16 | WRITE_DATA << 8, 5 << 8 | 1 << 20, SPLIT(data.va), i));
        if (i % 100)
            continue;
        ring(queue);
        while (data.words[0] != i)
            usleep(100);
        CHECK(queue->pointers.words[2] == 5 * i % 1024);
    }
    queue->written += 1024;
    ring(queue);
    CHECK(outcome() == RESET);
    SAID("the doorbell went from 1500 to 2524");
}

STREAM(the_write_pointer_must_be_in_memory_too) {
    prepare();
    put(queue, WORDS(NOP_PAD));
    *queue->doorbell = 1;
    CHECK(outcome() == RESET);
    SAID("but the write pointer only 0");
}

STREAM(registers_carry_over_but_caches_do_not) {
    prepare();
    CHECK(finish(queue, begin_ib()) == DONE);
    for (int stale = 0; stale < 2; stale++) {
        struct job *job = new_ib();
        if (!stale)
            acquire(job, EVERYTHING);
        dispatch(job, COPY, data.va, data.va + 256);
        CHECK(finish(queue, job) == (stale ? RESET : DONE));
    }
    SAID("ACQUIRE_MEM with");
}

STREAM(nothing_writes_l2_back_for_a_user_queue) {
    prepare();
    struct job *job = begin_ib();
    dispatch(job, COPY, data.va, new_memory(PAGE, is("gfx942") ? MEM(VRAM) | MEM(WRITABLE) : CACHED_MEMORY).va);
    call(queue, job);
    job = new_ib();
    release(job, 0, data.va + 8);
    call(queue, job);
    CHECK(outcome() == RESET && !data.words[2]);
    SAID("may still be in L2");
    /* The other queues live on. */
    CHECK(finish(new_queue(), new_ib()) == DONE);
}

STREAM(coherent_is_not_uncached_on_gfx950_or_gfx12) {
    prepare();
    struct job *job = begin_ib();
    dispatch(job, COPY, data.va, new_memory(PAGE, CACHED_MEMORY | MEM(COHERENT)).va);
    release(job, 0, data.va + 8);
    int cached = is("gfx950") || generation == 12;
    CHECK(finish(queue, job) == (cached ? RESET : DONE));
    CHECK(!cached || said("may still be in L2"));
}

STREAM(nothing_flushes_the_hdp_for_a_user_queue) {
    prepare();
    struct memory local = new_memory(PAGE, MEM(VRAM) | MEM(PUBLIC));
    struct memory registers = new_memory(PAGE, MEM(MMIO_REMAP) | MEM(WRITABLE));
    for (uint32_t round = 1; round <= 3; round++) {
        local.words[0] = round;
        if (round < 3)
            registers.words[KFD_MMIO_REMAP_HDP_MEM_FLUSH_CNTL] = 1;
        /* An APU's VRAM is system memory to KFD. */
        int fails = round == 3 && !is_apu();
        CHECK(copy_on(queue, local.words, data.words) == (fails ? RESET : DONE));
        CHECK(!fails || said("HDP_MEM_FLUSH_CNTL"));
    }
}

STREAM(a_release_needs_an_eop_buffer) {
    start();
    queue = plan_queue();
    queue->args.eop_buffer_address = 0;
    CHECK(create_queue(queue) == 0 && finish(queue, new_ib()) == RESET);
    SAID("no EOP buffer");
}

STREAM(an_interrupt_needs_the_events_slot_written) {
    prepare();
    uint32_t other = new_event(KFD_IOC_EVENT_SIGNAL, 1);
    struct job *job = new_ib();
    PACKET(job, RELEASE_MEM, 5 << 8 | 0x28, 1 << 29 | 2 << 24, SPLIT(data.va), 1, 0, other);
    CHECK(finish(queue, job) == DONE && data.words[0] && !is_set(other));
    /* With a wrong context, the kernel searches the slots. With 0, it drops the interrupt. */
    for (uint32_t context = 0; context <= 99; context += 99) {
        job = new_ib();
        PACKET(job, RELEASE_MEM, 5 << 8 | 0x28, 1 << 29 | 2 << 24, SPLIT(event_page.va + 8 * other), 1, 0, context);
        CHECK(finish(queue, job) == DONE && is_set(other) == (context || is("gfx900")));
    }
}

STREAM(a_fault_evicts_the_process_for_good) {
    prepare();
    struct queue *bystander = new_queue();
    CHECK(copy_on(queue, data.words, (void *)0x123450678) == FAULT);
    SAID("write at 0x123450678 by work-item [0, 0, 0]");
    CHECK(exception.va == 0x123450000 && exception.gpu_id == gpu_id);
    CHECK(exception.failure.NotPresent && exception.failure.ReadOnly);
    CHECK(destroy_queue(queue) == 0);
    struct queue *later = new_queue();
    SAID("will never run");
    struct job *job = new_ib();
    emit_write(job, data.va, 1);
    call(bystander, job);
    call(later, job);
    CHECK(wait_event(&(struct kfd_event_data){.event_id = done_event}, 20) == KFD_IOC_WAIT_RESULT_TIMEOUT);
    CHECK(!data.words[0] && destroy_queue(later) == 0);
    /* The render node still works. */
    CHECK(run(new_job()) == 0);
}

STREAM(a_bo_needs_its_permission) {
    prepare();
    CHECK(copy_on(queue, data.words, new_memory(PAGE, MEM(GTT)).words) == FAULT);
    SAID("without that permission");
    CHECK(!exception.failure.NotPresent && exception.failure.ReadOnly);
}

STREAM(a_gem_bo_is_not_resident) {
    not_compared("the simulator faults where Linux's mapping happens to work");
    prepare();
    CHECK(copy_on(queue, (void *)new_buffer(PAGE, GTT, 0, RW).va, data.words) == FAULT);
    SAID("by GEM_VA");
}

STREAM_WITH(":job-timeout-ms=1", a_queue_has_no_time_out_and_can_be_destroyed_while_busy) {
    prepare();
    struct job *job = begin_ib();
    dispatch(job, POLL_SYSTEM, data.va, data.va + 256);
    signal_event(job, done_event);
    call(queue, job);
    while (!data.words[64])
        usleep(100);
    usleep(10000);
    for (uint32_t seen = data.words[64]; data.words[64] == seen;)
        usleep(100);
    FAILS(unmap_from(queue->ring.handle, gpu_id), EBUSY);
    CHECK(destroy_queue(queue) == 0 && unmap_from(queue->ring.handle, gpu_id) == 0);
    CHECK(!is_set(done_event) && finish(new_queue(), new_ib()) == DONE);
}

STREAM(unmapping_does_not_wait_for_the_queue) {
    prepare();
    struct memory target = new_memory(PAGE, SHARED_MEMORY);
    struct job *later = new_ib();
    emit_write(later, target.va, 1);
    run_to_gate(new_ib());
    CHECK(unmap_from(target.handle, gpu_id) == 0 && free_memory(target.handle) == 0);
    data.words[0] = 1;
    CHECK(outcome() == DONE && finish(queue, later) == FAULT);
    SAID("was freed or unmapped");
}

STREAM(a_reset_ends_the_queues_but_new_ones_work) {
    prepare();
    struct memory local = new_memory(PAGE, MEM(VRAM) | MEM(PUBLIC));
    local.words[0] = 1;
    run_to_gate(new_ib());
    CHECK(control("reset") == 0 && outcome() == RESET && hardware.memory_lost);
    CHECK(local.words[0] == (uint32_t)is_apu());
    CHECK(destroy_queue(queue) == 0 && finish(new_queue(), new_ib()) == DONE);
}

STREAM(a_userptr_follows_its_pages) {
    prepare();
    struct memory user = new_memory(PAGE, MEM(USERPTR) | MEM(WRITABLE));
    void *page = (void *)user.words;
    CHECK(mmap(page, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page);
    user.words[0] = 5;
    CHECK(copy_on(queue, page, data.words) == DONE && data.words[0] == 5);

    CHECK(mprotect(page, PAGE, PROT_READ) == 0);
    SAID("no queue runs");
    struct job *job = new_ib();
    signal_event(job, done_event);
    call(queue, job);
    CHECK(wait_event(&(struct kfd_event_data){.event_id = done_event}, 20) == KFD_IOC_WAIT_RESULT_TIMEOUT);
    CHECK(mprotect(page, PAGE, PROT_READ | PROT_WRITE) == 0 && outcome() == DONE);

    /* Linux looks for the pages a millisecond later, and takes what is there by then. */
    CHECK(munmap(page, PAGE) == 0 && usleep(stretched(2000)) == 0);
    CHECK(mmap(page, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == page);
    CHECK(copy_on(queue, page, data.words) == FAULT);
    SAID("a userptr whose pages the process has unmapped");
}

STREAM(without_xnack_a_range_needs_access) {
    prepare();
    uint32_t *pages = host_pages(2);
    pages[0] = 7;
    CHECK(set_attribute(pages, PAGE, KFD_IOCTL_SVM_ATTR_ACCESS, gpu_id) == 0);
    CHECK(copy_on(queue, pages, data.words) == DONE && data.words[0] == 7);
    CHECK(madvise(pages, PAGE, MADV_DONTNEED) == 0);
    CHECK(copy_on(queue, pages, data.words) == DONE && data.words[0] == 0);
    CHECK(copy_on(queue, pages + 1024, data.words) == FAULT);
    SAID("XNACK is off");
}

STREAM(a_queue_can_be_paused) {
    prepare();
    struct kfd_ioctl_update_queue_args update = {queue->ring.va, queue->args.queue_id, PAGE, 0};
    CHECK(KFD(UPDATE_QUEUE, &update) == 0);
    struct job *job = new_ib();
    signal_event(job, done_event);
    call(queue, job);
    CHECK(wait_event(&(struct kfd_event_data){.event_id = done_event}, 20) == KFD_IOC_WAIT_RESULT_TIMEOUT);
    update.queue_percentage = 100;
    CHECK(KFD(UPDATE_QUEUE, &update) == 0 && outcome() == DONE);
}

STREAM(an_idle_queue_hears_its_doorbell_with_no_system_call) {
    not_compared("it is about simulated time");
    prepare();
    CHECK(finish(queue, new_ib()) == DONE);
    struct job *job = new_ib();
    emit_write(job, data.va, 1);
    sleep(60);
    call(queue, job);
    usleep(1);
    CHECK(data.words[0] == 1);
}

STREAM(an_eviction_pauses_the_queue) {
    not_compared("it is about simulated time");
    prepare();
    struct job *job = new_ib();
    uint64_t start = milliseconds();
    CHECK(control("evict") == 0 && finish(queue, job) == DONE && milliseconds() - start == 5);
}
