/* The command processor's own packets. */
#include "harness.h"

enum { TO_MEMORY = 5 << 8, WIDE = 1 << 16, END_OF_PIPE = 5 << 8 | 0x14 };
enum { CHAIN = 1 << 20, VALID = 1 << 23, FILL = 2 << 29, GL2_WB = 1 << 21 };

static struct buffer data;

static struct job *job_with_data(void) {
    struct job *job = new_job();
    data = new_buffer(16 * PAGE, GTT, 0, RW);
    list(job, data.handle);
    return job;
}

static uint64_t wide(int index) { return ((volatile uint64_t *)data.words)[index]; }

static uint64_t gpu_clock(void) {
    uint64_t ticks;
    CHECK(query(AMDGPU_INFO_TIMESTAMP, 0, &ticks, 8) == 0);
    return ticks;
}

CASE(writes_and_copies) {
    not_compared("its cache operations are gfx11's");
    open_gpu();
    struct job *job = job_with_data();
    PACKET(job, NOP, 0xdead, 0xbeef);
    PACKET(job, WRITE_DATA, TO_MEMORY, SPLIT(data.va), 1, 2);
    PACKET(job, WRITE_DATA, TO_MEMORY | 1 << 16, SPLIT(data.va + 8), 3, 4);
    PACKET(job, COPY_DATA, TO_MEMORY | WIDE | 1, SPLIT(data.va), SPLIT(data.va + 16));
    PACKET(job, COPY_DATA, TO_MEMORY | 5, 7, 8, SPLIT(data.va + 24));
    PACKET(job, EVENT_WRITE, 4 << 8 | 7);
    PACKET(job, ACQUIRE_MEM, 0, ~0u, 0xffffff, 0, 0, 10, 0xc3b1);
    PACKET(job, RELEASE_MEM, END_OF_PIPE | GL2_WB, 1 << 29, SPLIT(data.va + 32), 9, 10, 0);
    PACKET(job, RELEASE_MEM, END_OF_PIPE | GL2_WB, 2 << 29, SPLIT(data.va + 40), 11, 12, 0);
    PACKET(job, RELEASE_MEM, END_OF_PIPE, 0, SPLIT(data.va + 48), 13, 14, 0);
    PACKET(job, SET_UCONFIG_REG, (0x30e00 - 0x30000) / 4, 0, 0);
    CHECK(run(job) == 0);
    uint32_t expected[] = {1, 2, 4, 0, 1, 2, 7, 0, 9, 0, 11, 12, 0, 0};
    CHECK(!memcmp((void *)data.words, expected, sizeof(expected)));
}

CASE(timestamps_count_one_clock) {
    open_gpu();
    struct job *job = job_with_data();
    PACKET(job, COPY_DATA, TO_MEMORY | WIDE | 9, 0, 0, SPLIT(data.va));
    PACKET(job, RELEASE_MEM, END_OF_PIPE, 3 << 29, SPLIT(data.va + 8), 0, 0, 0);
    uint64_t before = gpu_clock();
    CHECK(run(job) == 0 && before < wide(0) && wide(0) <= wide(1) && wide(1) < gpu_clock());
}

CASE(dma_fills_and_copies_across_mappings) {
    open_gpu();
    struct job *job = job_with_data();
    char *pages = host_pages(2);
    list(job, share(pages, PAGE, RW).handle);
    list(job, share(pages + PAGE, PAGE, RW).handle);
    PACKET(job, DMA_DATA, FILL, 0x64636261, 0, SPLIT(data.va), 32764);
    PACKET(job, DMA_DATA, 1u << 31, SPLIT(data.va + 1), SPLIT((uintptr_t)pages + PAGE - 3),
           1 << 30 | 7);
    CHECK(run(job) == 0 && data.words[8190] == 0x64636261 && data.words[8191] == 0);
    CHECK(!memcmp(pages + PAGE - 4, "\0bcdabcd", 9));
}

CASE_ON("gfx1100:job-timeout-ms=250", each_comparison_passes_and_holds) {
    not_compared("it tests only the command processor, which is the same code on both sides");
    simulate_time();
    /* For <, <=, ==, !=, >= and >: a reference that the masked word, 5, meets and one it fails. */
    uint32_t references[][2] = {{6, 5}, {5, 4}, {5, 6}, {6, 5}, {5, 6}, {4, 5}};
    open_gpu();
    for (uint32_t i = 0; i < COUNT(references); i++) {
        context = new_context();
        struct job *job = job_with_data();
        data.words[0] = 0xf5;
        PACKET(job, WAIT_REG_MEM, 1 << 4 | (i + 1), SPLIT(data.va), references[i][0], 0xf, 4);
        emit_write(job, data.va + 4, 1);
        PACKET(job, WAIT_REG_MEM, 1 << 4 | (i + 1), SPLIT(data.va), references[i][1], 0xf, 4);
        FAILS(run(job), ETIME);
        SAID("timed out");
        CHECK(data.words[1] == 1);
    }
}

static void chain(struct job *from, struct job *to) {
    PACKET(from, INDIRECT_BUFFER, SPLIT(to->ib.va), VALID | CHAIN | 8);
    list(from, to->ib.handle);
}

CASE(a_wait_may_offer_its_pipe_to_other_queues) {
    open_gpu();
    struct job *job = job_with_data();
    PACKET(job, WAIT_REG_MEM, 1 << 4 | 3, SPLIT(data.va), 0, ~0u, 1u << 31 | 4);
    CHECK(run(job) == 0);
    job = job_with_data();
    PACKET(job, WAIT_REG_MEM, 1 << 4 | 3, SPLIT(data.va), 0, ~0u, 1u << 30 | 4);
    FAILS(run(job), ETIME);
    SAID("the poll interval has reserved");
}

CASE_ON("gfx1100:job-timeout-ms=250", chains_run_and_endless_ones_time_out) {
    simulate_time();
    open_gpu();
    struct job *first = job_with_data(), *second = new_job();
    emit_write(second, data.va, 6);
    PACKET(second, NOP, 0, 0);
    PACKET(first, NOP, 0, 0, 0);
    chain(first, second);
    CHECK(run(first) == 0 && data.words[0] == 6);
    struct job *loop = new_job();
    PACKET(loop, NOP, 0, 0, 0);
    chain(loop, loop);
    FAILS(run(loop), ETIME);
    SAID("timed out");
}

static void refused(struct job *job, const char *text) {
    context = new_context();
    FAILS(run(job), ETIME);
    SAID(text);
    CHECK(context_flags() & AMDGPU_CTX_QUERY2_FLAGS_GUILTY);
}

/* The packet is reported, and nothing after it runs. */
#define REFUSED(text, ...)                                                                         \
    do {                                                                                           \
        struct job *job = job_with_data();                                                         \
        PACKET(job, __VA_ARGS__);                                                                  \
        emit_write(job, data.va, 1);                                                               \
        refused(job, text);                                                                        \
        CHECK(data.words[0] == 0);                                                                 \
    } while (0)

CASE(bad_packets_are_named_and_hang_the_job) {
    not_compared("it tests only the command processor, which is the same code on both sides");
    open_gpu();
    REFUSED("error: job 1: the IB at 0xffff800000100000, dword 0: unknown packet opcode 0x2d",
            0x2d, 0);
    REFUSED("DISPATCH_DIRECT: the body has 3 dwords and must have 4", DISPATCH_DIRECT, 1, 1, 1);
    REFUSED("DISPATCH_INDIRECT: the body has 2 dwords", DISPATCH_INDIRECT, 0, 1);
    REFUSED("ACQUIRE_MEM: the body has 6 dwords", ACQUIRE_MEM, 0, 0, 0, 0, 0, 10);
    REFUSED("CP_COHER_CNTL has reserved", ACQUIRE_MEM, 1 << 23, 0, 0, 0, 0, 10, 0);
    REFUSED("GCR_CNTL has reserved", ACQUIRE_MEM, 0, 0, 0, 0, 0, 10, 1 << 19);
    REFUSED("GLM_WB is set without GLM_INV", ACQUIRE_MEM, 0, 0, 0, 0, 0, 10, 1 << 4);
    REFUSED("unsupported event 0x7 with index 0", EVENT_WRITE, 7);
    REFUSED("unsupported event 0x14 with index 0", RELEASE_MEM, 0x14, 0, 0, 0, 0, 0, 0);
    REFUSED("not aligned to 8", RELEASE_MEM, END_OF_PIPE, 2 << 29, SPLIT(data.va + 4), 0, 0, 0);
    REFUSED("unsupported DATA_SEL 0x5", RELEASE_MEM, END_OF_PIPE, 5u << 29, 0, 0, 0, 0, 0);
    REFUSED("at least 4 dwords", WRITE_DATA, TO_MEMORY, SPLIT(data.va));
    REFUSED("bits 0x00000001", WRITE_DATA, TO_MEMORY | 1, SPLIT(data.va), 1);
    REFUSED("unsupported DST_SEL 0x0", WRITE_DATA, 0, SPLIT(data.va), 1);
    REFUSED("not aligned to 4", WRITE_DATA, TO_MEMORY, SPLIT(data.va + 2), 1);
    REFUSED("more than 48 bits", WRITE_DATA, TO_MEMORY, SPLIT(1ull << 50), 1);
    REFUSED("unsupported SRC_SEL 0x3", COPY_DATA, TO_MEMORY | 3, 0, 0, SPLIT(data.va));
    REFUSED("waiting on a register", WAIT_REG_MEM, 3, 0, 0, 0, 0, 4);
    REFUSED("more than the limit of 32767", DMA_DATA, FILL, 0, 0, SPLIT(data.va), 32768);
    REFUSED("not whole dwords", DMA_DATA, FILL, 0, 0, SPLIT(data.va), 6);
    REFUSED("second-level IB", INDIRECT_BUFFER, SPLIT(data.va), VALID | 8);
    REFUSED("VALID is not set", INDIRECT_BUFFER, SPLIT(data.va), CHAIN | 8);
    REFUSED("a chain must end its IB", INDIRECT_BUFFER, SPLIT(data.va), VALID | CHAIN | 8);
    REFUSED("SET_SH_REG: unknown register 0xb020", SET_SH_REG, 8, 0);
    REFUSED("SET_SH_REG: no value", SET_SH_REG, 0x240);
    REFUSED("unknown register 0x301ec", SET_UCONFIG_REG, 0x7b, 0x20);
    REFUSED("COMPUTE_PGM_RSRC2 has reserved", SET_SH_REG, 0x212, 0, 1u << 31);
}

CASE(bad_ibs_are_named_and_hang_the_job) {
    not_compared("it tests only the command processor, which is the same code on both sides");
    uint32_t headers[] = {0, 0x80000000, 0xc0001001, 0xc0101000};
    const char *texts[] = {"not a type-3", "not a type-3", "the header has", "past the end"};
    open_gpu();
    struct job *job;
    for (size_t i = 0; i < COUNT(headers); i++) {
        emit(job = new_job(), &headers[i], 1);
        refused(job, texts[i]);
    }
    (job = new_job())->chunk.va_start += 16;
    refused(job, "not aligned to 32 bytes");
    (job = new_job())->chunk.ib_bytes = 16;
    refused(job, "its size, 16 bytes");
    (job = new_job())->chunk.flags = AMDGPU_IB_FLAG_CE;
    refused(job, "unsupported IB flags 0x1");
}
