/* CS and WAIT_CS: checks, order, faults, time-outs and resets. */
#include "harness.h"

#include <pthread.h>

#define RESET AMDGPU_CTX_QUERY2_FLAGS_RESET

CASE(cs_checks_its_chunks) {
    open_gpu();
    struct job *job = new_job();
    FAILS(DRM(AMDGPU_CS, &(union drm_amdgpu_cs){.in = {context}}), EINVAL);
    FAILS(DRM(AMDGPU_CS, &(union drm_amdgpu_cs){.in = {context, 0, 1, 0, 8}}), EFAULT);
    job->chunk.ring = 4;
    FAILS(submit(job), EINVAL);
    job->chunk.ring = 0;
    job->chunk.ip_type = AMDGPU_HW_IP_GFX;
    FAILS(submit(job), EINVAL);
    SAID("error: IP type 0 is not modelled");

    job = new_job();
    job->chunk.ib_bytes = 0x100000 * 4;
    FAILS(submit(job), EINVAL);

    job = new_job();
    for (int i = 1; i < 125; i++)
        CHUNK(job, IB, job->chunk);
    CHECK(run(job) == 0);
    CHUNK(job, IB, job->chunk);
    FAILS(submit(job), EINVAL);

    job = new_job();
    struct drm_amdgpu_bo_list_in second = {0};
    CHUNK(job, BO_HANDLES, second);
    FAILS(submit(job), EINVAL);
    job->extra[0].chunk_id = 0x33;
    FAILS(submit(job), EINVAL);
    SAID("error: CS: unknown chunk 0x33");
    job->extra[0].chunk_id = AMDGPU_CHUNK_ID_IB;
    FAILS(submit(job), EINVAL);

    job = new_job();
    list(job, 999);
    FAILS(submit(job), ENOENT);
    FAILS(wait_job(2, 0), EINVAL);
}

CASE(the_user_fence_gets_the_sequence_number) {
    open_gpu();
    struct buffer page = new_buffer(PAGE, GTT, 0, RW);
    struct job *job = new_job();
    struct drm_amdgpu_cs_chunk_fence fence, refused[] = {
        {999}, {page.handle, PAGE}, {create(2 * PAGE, GTT, 0)},
        {userptr(host_pages(1), PAGE, REGISTER)},
    };
    CHUNK(job, FENCE, fence);
    for (size_t i = 0; i < COUNT(refused); i++) {
        fence = refused[i];
        FAILS(submit(job), EINVAL);
    }
    fence = (struct drm_amdgpu_cs_chunk_fence){create(PAGE, VRAM, 0)};
    if (unless_compared("Linux 7.2 takes a fence in VRAM, with a WARNING"))
        FAILS(submit(job), EINVAL);
    fence = (struct drm_amdgpu_cs_chunk_fence){page.handle, 16};
    CHECK(run(job) == 0 && run(job) == 0 && page.words[4] == 2);
    CHUNK(job, FENCE, fence);
    FAILS(submit(job), EINVAL);
}

CASE(a_list_may_be_made_beforehand) {
    open_gpu();
    struct buffer target = new_buffer(PAGE, GTT, 0, RW);
    struct job *job = writer(target, 5);
    CHECK(run(job) == 0);
    target.words[0] = 0;
    union drm_amdgpu_bo_list bos = {
        .in = {AMDGPU_BO_LIST_OP_CREATE, 0, 2, sizeof(*job->list), (uintptr_t)job->list}};
    CHECK(DRM(AMDGPU_BO_LIST, &bos) == 0);
    uint64_t chunk = (uintptr_t)job->extra;
    union drm_amdgpu_cs cs = {.in = {context, bos.out.list_handle, 1, 0, (uintptr_t)&chunk}};
    union drm_amdgpu_cs again = cs;
    CHECK(DRM(AMDGPU_CS, &cs) == 0 && wait_job(FOREVER, FOREVER) == 0 && target.words[0] == 5);
    bos.in = (struct drm_amdgpu_bo_list_in){AMDGPU_BO_LIST_OP_DESTROY, again.in.bo_list_handle};
    CHECK(DRM(AMDGPU_BO_LIST, &bos) == 0);
    FAILS(DRM(AMDGPU_CS, &again), ENOENT);
}

CASE_ON("gfx1100:gtt-mib=16:vram-mib=16", all_listed_bos_must_fit_at_once) {
    open_gpu();
    struct job *job = new_job();
    uint32_t shared = userptr(host_pages(2048), 8 * MIB, REGISTER);
    list(job, shared);
    list(job, shared);
    list(job, create(10 * MIB, VRAM, 0));
    list(job, create(10 * MIB, VRAM, 0));
    CHECK(run(job) == 0);
    uint32_t always = create(4 * MIB, GTT, AMDGPU_GEM_CREATE_VM_ALWAYS_VALID);
    FAILS(submit(job), ENOMEM);
    CHECK(close_bo(always) == 0 && run(job) == 0);
}

CASE(many_userptrs_and_the_longest_list) {
    not_compared("140,000 userptrs take minutes under emulation");
    open_gpu();
    char *pages = host_pages(140000);
    struct job *job = new_job();
    struct buffer last;
    for (int i = 0; i < 140000; i++) {
        struct buffer buffer = share(pages + i * PAGE, PAGE, RW);
        if (job->listed < 131072)
            list(job, (last = buffer).handle);
    }
    emit_write(job, last.va, 7);
    CHECK(run(job) == 0 && last.words[0] == 7);
    list(job, last.handle);
    FAILS(submit(job), EINVAL);
}

CASE(jobs_of_a_ring_run_in_order_and_others_beside_them) {
    simulate_time();
    open_gpu();
    struct buffer target = new_buffer(PAGE, GTT, 0, RW);
    int64_t first;
    volatile uint32_t *gate = submit_to_gate(new_job(), &first);
    int64_t second = submit(writer(target, 2));
    union drm_amdgpu_gem_wait_idle idle = {.in = {target.handle}};
    CHECK(DRM(AMDGPU_GEM_WAIT_IDLE, &idle) == 0 && idle.out.status == 1);

    uint32_t waiting = context;
    context = new_context();
    CHECK(run(writer(target, 1)) == 0 && target.words[0] == 1);
    struct drm_amdgpu_cs_chunk_dep begun = {AMDGPU_HW_IP_COMPUTE, 0, 0, waiting, first};
    struct job *job = new_job();
    CHUNK(job, SCHEDULED_DEPENDENCIES, begun);
    CHECK(run(job) == 0);

    struct drm_amdgpu_cs_chunk_dep after = {AMDGPU_HW_IP_COMPUTE, 0, 0, waiting, second};
    job = writer(target, 3);
    CHUNK(job, DEPENDENCIES, after);
    CHECK(wait_job(submit(job), 0) == 1);
    usleep(stretched(20000));
    CHECK(target.words[0] == 1);
    *gate = 1;
    idle.in = (struct drm_amdgpu_gem_wait_idle_in){target.handle, 0, FOREVER};
    CHECK(DRM(AMDGPU_GEM_WAIT_IDLE, &idle) == 0 && idle.out.status == 0 && target.words[0] == 3);
}

static void *open_later(void *gate) {
    usleep(stretched(30000));
    *(volatile uint32_t *)gate = 1;
    return NULL;
}

CASE(the_33rd_unfinished_job_waits) {
    simulate_time();
    open_gpu();
    int64_t first;
    volatile uint32_t *gate = submit_to_gate(new_job(), &first);
    struct job *job = new_job();
    for (int i = 2; i <= 32; i++)
        CHECK(submit(job) == i);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, open_later, (void *)gate) == 0);
    CHECK(submit(job) == 33 && *gate == 1 && wait_job(first, 0) == 0);
}

#define ROUNDS (is_compared() ? 10 : 200)

static void *submit_many(void *unused) {
    struct buffer target = share(host_pages(1), PAGE, RW);
    for (uint32_t i = 1; i <= ROUNDS; i++)
        CHECK(run(writer(target, i)) == 0 && target.words[0] == i);
    return unused;
}

CASE(threads_may_share_a_context) {
    open_gpu();
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, submit_many, NULL) == 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    CHECK(submit(new_job()) == 4 * ROUNDS + 1);
}

/* The journal test reads what this case leaves. */
CASE(faults_are_recorded_and_fail_no_fence) {
    open_gpu();
    struct buffer unlisted = new_buffer(PAGE, VRAM, 0, RW);
    struct buffer constant = share(host_pages(1), PAGE, R);
    CHECK(last_fault().status == 0);

    struct job *job = new_job();
    emit_write(job, 0x123450678, 1);
    CHECK(run(job) == 0 && has_faulted_at(0x123450678) && last_fault().status & 1 << 18);
    SAID("VM fault in job 1: write at 0x123450678 by WRITE_DATA: nothing is mapped there");

    if (unless_compared("Linux lets a job reach a BO that it does not list")) {
        job = new_job();
        emit_write(job, unlisted.va, 1);
        CHECK(run(job) == 0 && unlisted.words[0] == 0 && has_faulted_at(unlisted.va));
        SAID("BO 1 (4096 bytes) is mapped there but is not in the submission's list");
    }

    CHECK(run(writer(constant, 1)) == 0 && constant.words[0] == 0);
    SAID("without that permission");
    CHECK(run(new_job()) == 0 && has_faulted_at(constant.va) && context_flags() == 0);

    open_gpu();
    CHECK(last_fault().status == 0);
}

CASE(a_fault_may_come_on_record_after_its_fence) {
    open_gpu();
    CHECK(control("late-faults on") == 0);
    struct job *job = new_job();
    emit_write(job, 8 * MIB, 1);
    CHECK(run(job) == 0 && !last_fault().status && last_fault().addr == 8 * MIB);
    SAID("VM fault");
}

CASE(an_ib_must_be_listed_and_executable) {
    open_gpu();
    struct buffer target = new_buffer(PAGE, GTT, AMDGPU_GEM_CREATE_VM_ALWAYS_VALID, RW);
    struct job *job = new_job();
    emit_write(job, target.va, 1);
    job->listed = 0;
    if (unless_compared("Linux lets a job reach a BO that it does not list"))
        CHECK(run(job) == 0 && target.words[0] == 0);
    SAID("not in the submission's list");
    job->listed = 1;
    CHECK(run(job) == 0 && target.words[0] == 1);
    CHECK(gem_va(AMDGPU_VA_OP_REPLACE, job->ib.handle, job->ib.va, 0, PAGE, RW) == 0);
    CHECK(run(job) == 0);
    SAID("without that permission");
}

/* The journal test reads what this case leaves. */
CASE(a_job_keeps_what_is_removed_after_its_submission) {
    open_gpu();
    struct buffer target = share(host_pages(1), PAGE, RW);
    uint32_t untouched = create(PAGE, VRAM, 0);
    struct job *job = new_job();
    list(job, target.handle);
    list(job, untouched);
    list(job, target.handle);
    volatile uint32_t *gate = emit_gate(job);
    emit_write(job, target.va, 4);
    CHECK(submit(job) == 1 && gem_va(AMDGPU_VA_OP_UNMAP, target.handle, target.va, 0, PAGE, 0) == 0);
    CHECK(close_bo(untouched) == 0);
    *gate = 1;
    CHECK(wait_job(1, FOREVER) == 0 && target.words[0] == 4);
    CHECK(close_bo(target.handle) == 0 && close(gpu) == 0);
}

CASE_ON("gfx1100:job-timeout-ms=100", a_stuck_ring_makes_its_context_guilty) {
    simulate_time();
    open_gpu();
    struct buffer target = new_buffer(PAGE, GTT, 0, RW);
    uint32_t innocent = new_context();
    struct job *job = new_job();
    emit_gate(job);
    FAILS(run(job), ETIME);
    SAID("job 1 timed out after 100ms in WAIT_REG_MEM");
    /* Linux counts the reset only after it has signalled the fence. */
    usleep(stretched(0));
    CHECK(context_flags() == (RESET | AMDGPU_CTX_QUERY2_FLAGS_GUILTY));
    FAILS(submit(new_job()), is_compared() ? ETIME : ECANCELED);
    FAILS(wait_job(1, 0), ETIME);
    context = innocent;
    CHECK(context_flags() == RESET && run(writer(target, 1)) == 0 && target.words[0] == 1);
}

CASE_ON("gfx1100:linux=7.2:job-timeout-ms=100", a_ring_reset_skips_the_next_job_and_writes_both_user_fences) {
    simulate_time();
    open_gpu();
    struct buffer page = new_buffer(PAGE, GTT, 0, RW), target = new_buffer(PAGE, GTT, 0, RW);
    struct drm_amdgpu_cs_chunk_fence fences[] = {{page.handle, 0}, {page.handle, 8}};
    struct job *stuck = new_job(), *next = writer(target, 1);
    emit_gate(stuck);
    CHUNK(stuck, FENCE, fences[0]);
    CHUNK(next, FENCE, fences[1]);
    CHECK(submit(stuck) == 1 && submit(next) == 2);
    FAILS(wait_job(2, FOREVER), ECANCELED);
    FAILS(wait_job(1, FOREVER), ECANCELED);
    SAID("job 1 timed out");
    usleep(stretched(0));
    CHECK(page.words[0] == 1 && page.words[2] == 2 && !target.words[0]);
    CHECK(context_flags() == RESET);
    FAILS(submit(new_job()), ECANCELED);
}

CASE(a_reset_cancels_jobs_and_loses_vram) {
    open_gpu();
    struct buffer vram = new_buffer(PAGE, VRAM, 0, RW), gtt = new_buffer(PAGE, GTT, 0, RW);
    vram.words[0] = gtt.words[0] = 8;
    int64_t running;
    submit_to_gate(new_job(), &running);
    int64_t queued = submit(writer(gtt, 1));
    CHECK(control("reset") == 0);
    FAILS(wait_job(running, 0), ECANCELED);
    FAILS(wait_job(queued, 0), ECANCELED);
    FAILS(submit(new_job()), ECANCELED);
    CHECK(context_flags() == (RESET | AMDGPU_CTX_QUERY2_FLAGS_VRAMLOST));
    CHECK(vram.words[0] != 8 && gtt.words[0] == 8);

    context = new_context();
    CHECK(context_flags() == 0 && run(writer(vram, 3)) == 0 && vram.words[0] == 3);
    CHECK(control("reset") == 0);
    FAILS(submit(new_job()), ECANCELED);
}
