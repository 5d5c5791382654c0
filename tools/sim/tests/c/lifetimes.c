/* Freeing what a job uses: what the kernel makes safe, and what it does not. */
#include "harness.h"

static volatile uint32_t *gate;

/* A job that writes 4 to `target` once the gate opens. It lists only its own BOs. */
static struct job *gated_writer(struct buffer target) {
    struct job *job = new_job();
    gate = emit_gate(job);
    emit_write(job, target.va, 4);
    return job;
}

CASE(a_listed_bo_outlives_its_handle_and_its_address) {
    open_gpu();
    struct buffer old = new_buffer(PAGE, GTT, 0, RW), new = new_buffer(PAGE, GTT, 0, RW);
    struct job *job = gated_writer(old);
    list(job, old.handle);
    CHECK(submit(job) == 1 && close_bo(old.handle) == 0);
    CHECK(gem_va(AMDGPU_VA_OP_MAP, new.handle, old.va, 0, PAGE, RW) == 0);
    *gate = 1;
    CHECK(wait_job(1, FOREVER) == 0 && old.words[0] == 4 && new.words[0] == 0);
}

CASE(a_bo_that_is_freed_and_was_not_listed_is_gone) {
    not_compared("the simulator faults where Linux's mapping happens to last");
    open_gpu();
    struct buffer target = new_buffer(PAGE, VRAM, 0, RW);
    CHECK(submit(gated_writer(target)) == 1 && close_bo(target.handle) == 0);
    *gate = 1;
    CHECK(wait_job(1, FOREVER) == 0 && target.words[0] == 0);
    SAID("by WRITE_DATA: nothing is mapped there since BO 1 was freed or unmapped");
}

CASE(a_userptr_that_is_unmapped_before_the_submission_is_gone) {
    open_gpu();
    struct buffer target = share(host_pages(1), PAGE, RW);
    CHECK(gem_va(AMDGPU_VA_OP_UNMAP, target.handle, target.va, 0, PAGE, 0) == 0);
    CHECK(run(writer(target, 4)) == 0 && target.words[0] == 0);
    SAID("by WRITE_DATA: nothing is mapped there since BO 1 was freed or unmapped");
}

CASE(a_userptr_must_not_be_freed_under_a_job) {
    not_compared("the simulator ends a job that Linux lets run on unguarded pages");
    open_gpu();
    struct buffer target = share(host_pages(1), PAGE, RW);
    struct job *job = gated_writer(target);
    list(job, target.handle);
    CHECK(submit(job) == 1 && close_bo(target.handle) == 0);
    FAILS(wait_job(1, FOREVER), ETIME);
    SAID("was freed while the job listed it");
    CHECK(target.words[0] == 0);
}

CASE(a_bo_list_keeps_a_userptr_until_it_is_destroyed) {
    not_compared("the simulator ends a job that Linux lets run on unguarded pages");
    open_gpu();
    for (int destroy = 0; destroy < 2; destroy++) {
        struct buffer target = share(host_pages(1), PAGE, RW);
        struct drm_amdgpu_bo_list_entry entry = {target.handle};
        union drm_amdgpu_bo_list kept = {
            .in = {AMDGPU_BO_LIST_OP_CREATE, 0, 1, sizeof(entry), (uintptr_t)&entry}};
        CHECK(DRM(AMDGPU_BO_LIST, &kept) == 0);
        struct job *job = gated_writer(target);
        list(job, target.handle);
        int64_t sequence = submit(job);
        CHECK(close_bo(target.handle) == 0);
        if (destroy) {
            kept.in = (struct drm_amdgpu_bo_list_in){AMDGPU_BO_LIST_OP_DESTROY, kept.out.list_handle};
            CHECK(DRM(AMDGPU_BO_LIST, &kept) == 0);
            FAILS(wait_job(sequence, FOREVER), ETIME);
            SAID("was freed while the job listed it");
        } else {
            *gate = 1;
            CHECK(wait_job(sequence, FOREVER) == 0 && target.words[0] == 4);
        }
    }
}
