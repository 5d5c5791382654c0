/* Streams that talk to the host before their fence. */
#include "stream.h"

#define CACHED "the mapping is cached, and must be MTYPE_UC"

/* A discrete gfx942 never caches system memory. */
static const char *if_cached(const char *problem) { return is("gfx942") ? NULL : problem; }

STREAM(a_release_to_the_host_needs_a_write_back) {
    not_compared("the guest's GPU does not check this rule");
    BOTH_WAYS {
        struct job *job = begin(EVERYTHING);
        dispatch(job, COPY, A, B);
        struct buffer flag = system_page(job, UNCACHED);
        release(job, mended ? WRITE_BACK : 0, flag.va);
        RUNS(job, UNLESS_MENDED(generation == 9
                                    ? "RELEASE_MEM with TC_WB_ACTION_EN and TC_NC_ACTION_EN is"
                                    : "RELEASE_MEM with GL2_WB is missing"));
        CHECK(flag.words[0] == (uint32_t)mended);
    }
}

STREAM(a_write_to_the_host_needs_a_wait_and_a_write_back) {
    not_compared("the guest's GPU does not check this rule");
    for (int steps = 0; steps <= 2; steps++) {
        struct job *job = begin(EVERYTHING);
        dispatch(job, COPY, A, B);
        if (steps >= 1)
            wait_for_waves(job);
        if (steps >= 2)
            acquire(job, WRITE_BACK);
        emit_write(job, system_page(job, UNCACHED).va, 1);
        const char *problems[] = {NO_PARTIAL_FLUSH, acquire_missing(WRITE_BACK), NULL};
        RUNS(job, problems[steps]);
    }
}

STREAM(some_stores_promise_the_host_nothing) {
    /* The results are uncached, or where the host cannot map them. */
    struct job *job = begin(EVERYTHING);
    struct buffer page = system_page(job, UNCACHED);
    int64_t hidden = create(PAGE, VRAM, AMDGPU_GEM_CREATE_NO_CPU_ACCESS);
    CHECK(gem_va(AMDGPU_VA_OP_MAP, hidden, MIB, 0, PAGE, RW) == 0);
    list(job, hidden);
    dispatch(job, COPY, A, page.va + 256);
    dispatch(job, COPY, A, MIB);
    release(job, 0, page.va);
    /* A timestamp, and a flag for the stream itself. */
    dispatch(job, COPY, A, B);
    PACKET(job, RELEASE_MEM, 5 << 8 | 0x28, 3 << 29, SPLIT(page.va + 8), 0, 0, 0);
    release(job, 0, page.va + 4);
    wait_for_one(job, page.va + 4);
    RUNS(job, NULL);
}

STREAM(the_word_after_a_timestamp_promises_only_the_timestamp) {
    not_compared("the guest's GPU does not check this rule");
    BOTH_WAYS {
        struct job *job = begin(EVERYTHING);
        struct buffer page = system_page(job, UNCACHED);
        dispatch(job, COPY, A, B);
        PACKET(job, RELEASE_MEM, 5 << 8 | 0x28, 3 << 29, SPLIT(page.va), 0, 0, 0);
        release(job, 0, page.va + (mended ? 8 : 12));
        RUNS(job, UNLESS_MENDED("may still be in L2"));
    }
}

static int64_t start_polling(struct job *job, enum shader shader, struct buffer gate,
                             struct buffer counter) {
    dispatch(job, shader, gate.va, counter.va);
    int64_t sequence = submit(job);
    while (!counter.words[0]) {
        CHECK(wait_job(sequence, 0) == 1);
        usleep(100);
    }
    return sequence;
}

STREAM(a_shader_polls_the_host_only_through_an_uncached_mapping) {
    for (enum shader shader = POLL; shader <= POLL_SYSTEM; shader++) BOTH_WAYS {
        struct job *job = begin(EVERYTHING);
        struct buffer gate = system_page(job, mended ? UNCACHED : RW);
        int64_t sequence = start_polling(job, shader, gate, system_page(job, UNCACHED));
        gate.words[0] = 1;
        int past_l2 = shader == POLL_SYSTEM && (has_dies() || generation == 12);
        ENDS(sequence, past_l2 ? NULL : UNLESS_MENDED(if_cached(CACHED)));
    }
}

STREAM(vram_is_cached_on_cdna_whatever_is_asked_for) {
    not_compared("the guest's GPU does not check this rule");
    struct job *job = begin(EVERYTHING);
    struct buffer gate = new_buffer(PAGE, VRAM, 0, UNCACHED);
    list(job, gate.handle);
    int64_t sequence = start_polling(job, POLL, gate, system_page(job, UNCACHED));
    gate.words[0] = 1;
    ENDS(sequence, is("gfx90a") || has_dies() ? CACHED : NULL);
}

STREAM(atomics_are_shared_with_the_host_only_through_an_uncached_mapping) {
    BOTH_WAYS {
        struct job *job = begin(EVERYTHING);
        struct buffer gate = system_page(job, UNCACHED);
        struct buffer counter = system_page(job, mended ? UNCACHED : RW);
        int64_t sequence = start_polling(job, POLL, gate, counter);
        /* One that falls inside the shader's own atomic goes unseen, so there are many. */
        for (int i = 0; i < 64; i++) {
            uint32_t value = __atomic_add_fetch(counter.words, 1, __ATOMIC_SEQ_CST);
            while (counter.words[0] - value < 2)
                usleep(10);
        }
        gate.words[0] = 1;
        ENDS(sequence, UNLESS_MENDED(if_cached(CACHED)));
    }
}

STREAM(work_groups_may_share_cached_system_memory) {
    for (uint32_t groups = 16; groups <= 1024; groups *= 64) {
        struct job *job = begin(EVERYTHING);
        struct buffer page = system_page(job, RW);
        /* Each group polls the word that all of them add to. */
        bind_shader(job, POLL, page.va, page.va);
        launch(job, groups);
        RUNS(job, NULL);
        CHECK(page.words[0] > groups);
    }
}

STREAM(scattered_atomics_are_not_taken_for_the_hosts) {
    /* Fewer words than are followed, and more. */
    for (uint32_t lanes = 64; lanes <= 512; lanes *= 8) {
        struct job *job = begin(EVERYTHING);
        struct buffer page = system_page(job, RW);
        set(job, 0xb81c, lanes);
        bind_shader(job, SCATTER_ONES, 0, page.va);
        launch(job, 4);
        RUNS(job, NULL);
        CHECK(page.words[2 * (lanes - 1)] == 8);
    }
}

STREAM(another_ring_may_write_what_a_shader_polls) {
    struct job *job = begin(EVERYTHING), *other = begin(EVERYTHING);
    struct buffer gate = system_page(job, RW);
    int64_t sequence = start_polling(job, POLL, gate, system_page(job, UNCACHED));
    list(other, gate.handle);
    dispatch(other, ADD_ONE, 0, gate.va);
    other->chunk.ring = 1;
    CHECK(submit(other) > 0);
    ENDS(sequence, NULL);
}

STREAM(the_command_processor_polls_the_host_only_through_an_uncached_mapping) {
    not_compared("the guest's GPU does not check this rule");
    simulate_time();
    BOTH_WAYS {
        struct job *job = begin(EVERYTHING);
        struct buffer gate = system_page(job, mended ? UNCACHED : RW);
        wait_for_one(job, gate.va);
        int64_t sequence = submit(job);
        /* The host must write after the first poll. */
        usleep(1000);
        gate.words[0] = 1;
        ENDS(sequence, generation == 12 ? NULL : UNLESS_MENDED(if_cached(CACHED)));
    }
}
