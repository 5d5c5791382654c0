/* Binary and timeline syncobjs, alone and with submissions. */
#include "harness.h"

#include <pthread.h>

#define FOR_SUBMIT DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT
#define NEVER INT64_MAX

static uint32_t new_syncobj(uint32_t flags) {
    struct drm_syncobj_create create = {0, flags};
    CHECK(DRM(SYNCOBJ_CREATE, &create) == 0);
    return create.handle;
}

/* Gives the index of the first that has signalled. */
static int wait_for(const uint32_t *handles, size_t count, uint32_t flags, int64_t deadline) {
    struct drm_syncobj_wait wait = {(uintptr_t)handles, deadline, count, flags};
    return DRM(SYNCOBJ_WAIT, &wait) ? -1 : (int)wait.first_signaled;
}

static int wait_point(uint32_t handle, uint64_t point, uint32_t flags, int64_t deadline) {
    struct drm_syncobj_timeline_wait wait = {(uintptr_t)&handle, (uintptr_t)&point, deadline, 1,
                                             flags};
    return DRM(SYNCOBJ_TIMELINE_WAIT, &wait);
}

static int signal_point(uint32_t handle, uint64_t point) {
    struct drm_syncobj_timeline_array array = {(uintptr_t)&handle, (uintptr_t)&point, 1};
    return DRM(SYNCOBJ_TIMELINE_SIGNAL, &array);
}

static uint64_t point_of(uint32_t handle, uint32_t flags) {
    uint64_t point;
    struct drm_syncobj_timeline_array array = {(uintptr_t)&handle, (uintptr_t)&point, 1, flags};
    CHECK(DRM(SYNCOBJ_QUERY, &array) == 0);
    return point;
}

CASE(binary_syncobjs) {
    open_gpu();
    uint32_t empty = new_syncobj(0), full = new_syncobj(DRM_SYNCOBJ_CREATE_SIGNALED);
    FAILS(wait_for(WORDS(empty, full), 0, 0), EINVAL);
    FAILS(wait_for(WORDS(99), 0, 0), ENOENT);
    CHECK(wait_for(WORDS(empty, full), FOR_SUBMIT, 0) == 1);
    FAILS(wait_for(WORDS(empty, full), FOR_SUBMIT | DRM_SYNCOBJ_WAIT_FLAGS_WAIT_ALL, -1), ETIME);
    FAILS(wait_for(WORDS(full), DRM_SYNCOBJ_WAIT_FLAGS_WAIT_AVAILABLE, 0), EINVAL);
    SAID("error: SYNCOBJ_WAIT: unsupported flags 0x4");
    struct drm_syncobj_array array = {(uintptr_t)&empty, 1};
    CHECK(DRM(SYNCOBJ_SIGNAL, &array) == 0 && wait_for(WORDS(empty), 0, 0) == 0);
    CHECK(DRM(SYNCOBJ_RESET, &array) == 0);
    FAILS(wait_for(WORDS(empty), 0, 0), EINVAL);
    CHECK(DRM(SYNCOBJ_DESTROY, &(struct drm_syncobj_destroy){empty}) == 0);
    FAILS(DRM(SYNCOBJ_DESTROY, &(struct drm_syncobj_destroy){empty}), EINVAL);
}

CASE(a_point_needs_all_before_it) {
    open_gpu();
    uint32_t timeline = new_syncobj(0), binary = new_syncobj(0);
    CHECK(signal_point(timeline, 2) == 0);
    struct drm_amdgpu_cs_chunk_syncobj five = {timeline, 0, 5};
    struct job *job = new_job();
    CHUNK(job, SYNCOBJ_TIMELINE_SIGNAL, five);
    int64_t sequence;
    volatile uint32_t *gate = submit_to_gate(job, &sequence);
    CHECK(signal_point(timeline, 9) == 0);
    CHECK(point_of(timeline, 0) == 2);
    CHECK(point_of(timeline, DRM_SYNCOBJ_QUERY_FLAGS_LAST_SUBMITTED) == 9);
    CHECK(wait_point(timeline, 2, 0, 0) == 0);
    FAILS(wait_point(timeline, 3, 0, 0), ETIME);
    FAILS(wait_point(timeline, 9, 0, 0), ETIME);
    FAILS(wait_point(timeline, 10, 0, 0), EINVAL);
    CHECK(wait_point(timeline, 9, DRM_SYNCOBJ_WAIT_FLAGS_WAIT_AVAILABLE, 0) == 0);
    CHECK(DRM(SYNCOBJ_TRANSFER, &(struct drm_syncobj_transfer){timeline, binary, 4}) == 0);
    FAILS(wait_for(WORDS(binary), 0, 0), ETIME);
    *gate = 1;
    CHECK(wait_for(WORDS(binary), 0, NEVER) == 0 && point_of(timeline, 0) == 9);
}

CASE(a_syncobj_orders_two_contexts) {
    simulate_time();
    open_gpu();
    struct buffer target = new_buffer(PAGE, GTT, 0, RW);
    uint32_t between = new_syncobj(0), unknown = 99;
    struct job *first = new_job(), *second = writer(target, 1), *bad = new_job();
    CHUNK(first, SYNCOBJ_OUT, between);
    CHUNK(second, SYNCOBJ_IN, between);
    FAILS(submit(second), EINVAL);
    int64_t sequence;
    volatile uint32_t *gate = submit_to_gate(first, &sequence);
    context = new_context();
    sequence = submit(second);
    usleep(stretched(20000));
    CHECK(target.words[0] == 0);
    *gate = 1;
    CHECK(wait_job(sequence, FOREVER) == 0 && target.words[0] == 1);

    CHUNK(bad, SYNCOBJ_IN, unknown);
    FAILS(submit(bad), ENOENT);
    bad->extra[0].chunk_id = AMDGPU_CHUNK_ID_SYNCOBJ_OUT;
    FAILS(submit(bad), EINVAL);
    CHUNK(first, SYNCOBJ_OUT, between);
    FAILS(submit(first), EINVAL);
}

static void *signal_later(void *handle) {
    usleep(stretched(20000));
    CHECK(signal_point(*(uint32_t *)handle, 3) == 0);
    return NULL;
}

CASE(a_submission_may_wait_for_its_point_to_appear) {
    simulate_time();
    open_gpu();
    struct drm_amdgpu_cs_chunk_syncobj three = {new_syncobj(0), 0, 3};
    struct job *job = new_job();
    CHUNK(job, SYNCOBJ_TIMELINE_WAIT, three);
    FAILS(submit(job), EINVAL);
    three.flags = FOR_SUBMIT;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, signal_later, &three.handle) == 0);
    CHECK(run(job) == 0 && point_of(three.handle, 0) == 3);
}

CASE(a_syncobj_does_not_report_a_failed_job) {
    open_gpu();
    uint32_t done = new_syncobj(0);
    struct job *job = new_job();
    CHUNK(job, SYNCOBJ_OUT, done);
    PACKET(job, 0xee, 0);
    FAILS(run(job), ETIME);
    SAID("unknown packet opcode 0xee");
    CHECK(wait_for(WORDS(done), 0, NEVER) == 0);
}

/* GEM_VA as Linux 7.2 declares it. */
static int unmap_with(struct buffer buffer, uint32_t flags, const uint32_t *after, uint32_t out, uint64_t point) {
    struct {
        struct drm_amdgpu_gem_va va;
        uint64_t point;
        uint32_t out, inputs;
        const uint32_t *handles;
    } request = {{buffer.handle, 0, AMDGPU_VA_OP_UNMAP, flags, buffer.va, 0, PAGE}, point, out, !!after, after};
    return ioctl(gpu, DRM_IOW(DRM_COMMAND_BASE + DRM_AMDGPU_GEM_VA, request), &request);
}

CASE_ON("gfx1100:linux=7.2", an_unmap_signals_a_syncobj_after_the_earlier_jobs) {
    open_gpu();
    CHECK(control("unmap-waits on") == 0);
    struct buffer buffer = new_buffer(PAGE, GTT, 0, RW);
    uint32_t out = new_syncobj(0), none = 0, signalled = new_syncobj(DRM_SYNCOBJ_CREATE_SIGNALED);
    FAILS(unmap_with(buffer, AMDGPU_VM_DELAY_UPDATE, NULL, out, 1), EINVAL);
    FAILS(unmap_with(buffer, 0, &none, out, 1), EINVAL);
    FAILS(unmap_with(buffer, 0, &out, 0, 0), EINVAL);
    FAILS(unmap_with(buffer, 0, NULL, 99, 1), ENOENT);
    simulate_time();
    int64_t sequence;
    volatile uint32_t *gate = submit_to_gate(new_job(), &sequence);
    CHECK(unmap_with(buffer, 0, &signalled, out, 5) == 0);
    FAILS(wait_point(out, 5, 0, 0), ETIME);
    *gate = 1;
    CHECK(wait_point(out, 5, 0, NEVER) == 0 && point_of(out, 0) == 5);
}

CASE(linux_6_12_ignores_the_syncobjs_of_an_unmap) {
    not_compared("it is about Linux 6.12");
    open_gpu();
    CHECK(unmap_with(new_buffer(PAGE, GTT, 0, RW), 0, NULL, 99, 1) == 0);
}
