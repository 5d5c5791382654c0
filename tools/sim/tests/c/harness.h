/* What the C tests share. They use the kernel's own headers, and nothing of the simulator's. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <amdgpu_drm.h>

#define PAGE 4096ull
#define MIB (1ull << 20)
#define HIGH 0xffff800000000000ull
#define FOREVER (~0ull)
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

/* Defines a test. Each runs in a process of its own, on the machine `gpus`. */
#define CASE_ON(gpus, name)                                                                        \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void) { add_case(#name, gpus, name); }     \
    static void name(void)
#define CASE(name) CASE_ON("gfx1100", name)

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define FAILS(call, error)                                                                         \
    ((call) == -1 && errno == (error) ? (void)0 : fail(__FILE__, __LINE__, #call " gives " #error))
/* The simulator has printed just one line since the last SAID, and it holds `text`. */
#define SAID(text) CHECK(said(text))

void add_case(const char *name, const char *gpus, void (*run)(void));
/* It ends the case, except in a comparison, which wants to see all that differs. */
void fail(const char *file, int line, const char *what);
int said(const char *text);
/* The same for the first of several lines. */
int said_first(const char *text);
int control(const char *command);
/* From now on a sleep ends only when all that can happen in its time has happened. */
void simulate_time(void);
uint64_t milliseconds(void);

/* linux/mod.rs runs the cases both on the simulator and on Linux, as a gfx90a with Linux 7.2. Time is
 * real there, and the simulator's messages go unread. */
int is_compared(void);
/* Leaves the case out of that comparison. */
void not_compared(const char *reason);
/* Whether a part of a case is to run, which it does not in a comparison. */
int unless_compared(const char *reason);
/* So many microseconds of simulated time, or in a comparison enough for an emulated machine. */
uint64_t stretched(uint64_t microseconds);
/* A number from what the command `stats` or `alive` writes; 0 if it is not there. */
int64_t counted(const char *command, const char *key);
/* The same for the counts of work, within the object `group`. */
int64_t counted_within(const char *group, const char *key);
/* Nanoseconds of the cost model, at both ends of its weights. */
struct modelled {
    int64_t low, high;
};
/* The modelled time since the last call. */
struct modelled modelled_lap(void);
/* Both must hold at both ends. Rounding alone makes no difference. */
int is_faster(struct modelled first, struct modelled second);
int is_about(struct modelled first, struct modelled second);
/* The content of a small file, or "". The next call overwrites it. */
const char *slurp(const char *path);
void *host_pages(size_t count);

/* gpu.c: the calls below use this render node and context. Failing ones give -1 and set errno. */
extern int gpu;
extern uint32_t context;

enum {
    R = AMDGPU_VM_PAGE_READABLE,
    RW = R | AMDGPU_VM_PAGE_WRITEABLE,
    RWX = RW | AMDGPU_VM_PAGE_EXECUTABLE,
    GTT = AMDGPU_GEM_DOMAIN_GTT,
    VRAM = AMDGPU_GEM_DOMAIN_VRAM,
    REGISTER = AMDGPU_GEM_USERPTR_REGISTER,
};

#define DRM(name, ...) ioctl(gpu, DRM_IOCTL_##name, __VA_ARGS__)

struct buffer {
    uint32_t handle;
    uint64_t va;
    volatile uint32_t *words;
};

/* A submission in the making. */
struct job {
    struct buffer ib;
    uint32_t dwords;
    struct drm_amdgpu_cs_chunk_ib chunk;
    struct drm_amdgpu_bo_list_entry *list;
    uint32_t listed;
    struct drm_amdgpu_cs_chunk extra[130];
    uint32_t extras;
};

void open_gpu(void);
uint32_t new_context(void);
uint64_t context_flags(void);
int query(uint32_t what, uint32_t argument, void *out, uint32_t size);
struct drm_amdgpu_info_gpuvm_fault last_fault(void);
/* Whether that is in this page. Linux may record a fault after it has signalled the job's fence. */
int has_faulted_at(uint64_t va);
int64_t create(uint64_t size, uint64_t domains, uint64_t flags);
int64_t userptr(const volatile void *address, uint64_t size, uint32_t flags);
int close_bo(uint32_t handle);
int gem_va(uint32_t operation, uint32_t handle, uint64_t va, uint64_t offset, uint64_t size,
           uint32_t flags);
int64_t mmap_offset(uint32_t handle);
/* These give the descriptor of a dma-buf, and the handle of one. */
int export_bo(uint32_t handle);
int64_t import_bo(int fd);
/* A new BO, mapped for the CPU and at a new address in the GPU's upper half. */
struct buffer new_buffer(uint64_t size, uint64_t domain, uint64_t flags, uint32_t access);
/* Host memory, mapped for the GPU at its own address. */
struct buffer share(void *address, uint64_t size, uint32_t access);

struct job *new_job(void);
void list(struct job *job, uint32_t handle);
void add_chunk(struct job *job, uint32_t id, const void *data, size_t size);
void emit(struct job *job, const uint32_t *words, size_t count);
void packet(struct job *job, uint32_t opcode, const uint32_t *body, size_t count);
/* Gives the sequence number. Pads the IB, unless the chunk's size is already set. */
int64_t submit(struct job *job);
/* Gives 1 if the job is still busy. */
int wait_job(uint64_t sequence, uint64_t deadline);
int run(struct job *job);

#define WORDS(...) (uint32_t[]){__VA_ARGS__}, COUNT(((uint32_t[]){__VA_ARGS__}))
#define PACKET(job, opcode, ...) packet(job, opcode, WORDS(__VA_ARGS__))
#define SPLIT(address) (uint32_t)(address), (uint32_t)((uint64_t)(address) >> 32)
#define CHUNK(job, id, value) add_chunk(job, AMDGPU_CHUNK_ID_##id, &(value), sizeof(value))

enum {
    NOP = 0x10,
    DISPATCH_DIRECT = 0x15,
    DISPATCH_INDIRECT = 0x16,
    WRITE_DATA = 0x37,
    WAIT_REG_MEM = 0x3c,
    INDIRECT_BUFFER = 0x3f,
    COPY_DATA = 0x40,
    EVENT_WRITE = 0x46,
    RELEASE_MEM = 0x49,
    DMA_DATA = 0x50,
    ACQUIRE_MEM = 0x58,
    SET_SH_REG = 0x76,
    SET_UCONFIG_REG = 0x79,
};
#define NOP_PAD 0xffff1000u

void emit_write(struct job *job, uint64_t va, uint32_t value);
/* A job that writes `value` to the start of `target`, which it lists. */
struct job *writer(struct buffer target, uint32_t value);
/* Holds the job up until the host sets the word that this returns to 1. */
volatile uint32_t *emit_gate(struct job *job);
/* Gives the process. A thread would not do while a fork waits, since its page faults wait too. */
pid_t open_gate_from_outside(volatile uint32_t *gate, uint64_t microseconds);
/* So that no job is left to time out under a later case. */
void open_gates(void);
/* Submits the job, and returns when it has come to the end of what it had, and to a gate. */
volatile uint32_t *submit_to_gate(struct job *job, int64_t *sequence);
