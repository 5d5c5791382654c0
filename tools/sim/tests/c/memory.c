/* What a driver that batches and keeps data in VRAM relies on. */
#include "harness.h"

#include <sched.h>
#include <sys/wait.h>

#define ALWAYS_VALID AMDGPU_GEM_CREATE_VM_ALWAYS_VALID

static uint64_t asked(uint32_t what) {
    uint64_t value = 0;
    CHECK(query(what, 0, &value, sizeof(value)) == 0);
    return value;
}

#define USES(vram, gtt)                                                                            \
    CHECK(asked(AMDGPU_INFO_VRAM_USAGE) / MIB == vram && asked(AMDGPU_INFO_GTT_USAGE) / MIB == gtt)

CASE_ON("gfx1100:vram-mib=64:gtt-mib=128", full_vram_spills_to_gtt) {
    open_gpu();
    struct buffer old = new_buffer(32 * MIB, VRAM, ALWAYS_VALID, RW);
    int64_t second = create(24 * MIB, VRAM, ALWAYS_VALID);
    old.words[0] = 7;
    USES(56, 0);
    /* With both domains, the new BO goes to GTT. With VRAM alone, an old one does. */
    int64_t either = create(16 * MIB, VRAM | GTT, 0);
    USES(56, 16);
    CHECK(!asked(AMDGPU_INFO_NUM_EVICTIONS) && create(16 * MIB, VRAM, 0) > 0);
    USES(40, 48);
    CHECK(asked(AMDGPU_INFO_NUM_EVICTIONS) == 1 && asked(AMDGPU_INFO_NUM_BYTES_MOVED) == 32 * MIB);

    struct job *job = new_job();
    emit_write(job, old.va + 4, 8);
    CHECK(run(job) == 0 && old.words[0] == 7 && old.words[1] == 8);
    USES(40, 48);
    /* A submission brings back what it uses, once there is room. */
    CHECK(close_bo(second) == 0 && run(job) == 0);
    USES(48, 16);
    list(job, either);
    CHECK(run(job) == 0 && counted("stats", "moves") == 80 * MIB);
    USES(64, 0);
}

/* Linux has BOs of its own, so this counts in large units. */
#define UNIT (136 * MIB)
#define USES_UNITS(vram, gtt)                                                                      \
    CHECK(asked(AMDGPU_INFO_VRAM_USAGE) / UNIT == vram && asked(AMDGPU_INFO_GTT_USAGE) / UNIT == gtt)

CASE_ON("gfx1100:vram-mib=256", an_evicted_always_valid_bo_keeps_its_content_and_its_address) {
    open_gpu();
    struct buffer old = new_buffer(UNIT, VRAM, ALWAYS_VALID, RW);
    struct job *job = new_job();
    emit_write(job, old.va + 4, 8);
    old.words[0] = 7;
    CHECK(run(job) == 0 && create(UNIT, VRAM | GTT, 0) > 0);
    USES_UNITS(1, 1);
    uint64_t evictions = asked(AMDGPU_INFO_NUM_EVICTIONS);
    CHECK(create(UNIT, VRAM, 0) > 0 && asked(AMDGPU_INFO_NUM_EVICTIONS) > evictions);
    USES_UNITS(1, 2);
    old.words[1] = 0;
    CHECK(run(job) == 0 && old.words[0] == 7 && old.words[1] == 8);
}

CASE_ON("gfx1100:vram-mib=256", a_submission_brings_an_always_valid_bo_back) {
    open_gpu();
    struct buffer buffer = new_buffer(UNIT, VRAM, ALWAYS_VALID, RW);
    struct job *job = new_job();
    emit_write(job, buffer.va, 8);
    CHECK(run(job) == 0 && control("evict") == 0);
    USES_UNITS(0, 1);
    emit_write(job = new_job(), buffer.va, 9);
    CHECK(run(job) == 0 && buffer.words[0] == 9);
    CHECK(asked(AMDGPU_INFO_VRAM_USAGE) / UNIT == 1);
}

CASE_ON("gfx1100:vram-mib=64:gtt-mib=32", always_valid_bos_must_all_fit_at_once) {
    open_gpu();
    struct job *job = new_job();
    int64_t last = 0;
    for (int i = 0; i < 4; i++)
        CHECK((last = create(30 * MIB, VRAM, ALWAYS_VALID)) > 0);
    FAILS(submit(job), ENOMEM);
    CHECK(close_bo(last) == 0 && run(job) == 0);
}

CASE(each_job_in_flight_has_the_mapping_of_its_time) {
    open_gpu();
    struct buffer first = new_buffer(PAGE, GTT, ALWAYS_VALID, RW);
    struct buffer second = new_buffer(PAGE, GTT, ALWAYS_VALID, RW);
    int64_t sequence;
    volatile uint32_t *gate = submit_to_gate(new_job(), &sequence);
    uint32_t handles[] = {first.handle, second.handle, first.handle};
    for (uint32_t i = 0; i < COUNT(handles); i++) {
        struct job *job = new_job();
        emit_write(job, MIB + 4 * i, 1);
        CHECK(gem_va(AMDGPU_VA_OP_MAP, handles[i], MIB, 0, PAGE, RW) == 0);
        CHECK((sequence = submit(job)) > 0);
        CHECK(gem_va(AMDGPU_VA_OP_UNMAP, handles[i], MIB, 0, PAGE, RW) == 0);
    }
    *gate = 1;
    CHECK(wait_job(sequence, FOREVER) == 0);
    CHECK(first.words[0] && !first.words[1] && first.words[2] && second.words[1]);
}

CASE(a_user_fence_means_that_the_job_has_let_go) {
    open_gpu();
    struct buffer fence = new_buffer(PAGE, GTT, 0, RW);
    struct drm_amdgpu_cs_chunk_fence chunk = {fence.handle};
    void *page = host_pages(1);
    struct job *job = new_job();
    CHUNK(job, FENCE, chunk);
    list(job, 0);
    for (uint32_t round = 1; round <= (is_compared() ? 20 : 300); round++) {
        job->list[1].bo_handle = userptr(page, PAGE, REGISTER);
        CHECK(submit(job) == round);
        while (fence.words[0] != round)
            sched_yield();
        CHECK(close_bo(job->list[1].bo_handle) == 0 && wait_job(round, FOREVER) == 0);
    }
}

CASE(a_bo_can_be_at_one_address_for_both_and_a_child_shares_it) {
    open_gpu();
    volatile uint32_t *place = host_pages(1);
    struct buffer buffer = {create(PAGE, GTT, ALWAYS_VALID), (uintptr_t)place, place};
    CHECK(gem_va(AMDGPU_VA_OP_MAP, buffer.handle, buffer.va, 0, PAGE, RW) == 0);
    CHECK(mmap((void *)place, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, gpu,
               mmap_offset(buffer.handle)) == place);
    CHECK(run(writer(buffer, 1)) == 0 && place[0] == 1);
    FAILS(madvise((void *)place, PAGE, MADV_DONTNEED), EINVAL);
    int status;
    /* There is no copy on write. */
    if (!fork())
        _exit(place[0]++ != 1);
    CHECK(wait(&status) > 0 && status == 0 && place[0] == 2);
}
