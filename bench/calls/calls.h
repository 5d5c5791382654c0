/*
 * The calls that applications make, each as a step that is repeated. To add one, write a CALL and a
 * line in rows.py. A step leaves `wanted` in each of the first `words` words of its result.
 */
#pragma once

#include "../harness.h"

enum { SMALL = 64, GROUP = 256, FILLER = 7, OTHERS = 12 };

/* What a call needs, and where its result is if not in `target`. */
enum {
    TO_HOST = 1 << 0,
    COARSE_SVM = 1 << 1,
    FINE_SVM = 1 << 2,
    TO_SVM = 1 << 3,
    PROFILING = 1 << 4,
    TWO_QUEUES = 1 << 5,
    TWO_GPUS = 1 << 6,
    /* Each step of a batch writes another part of the target: the cost model cannot see the CPU
     * write one page of VRAM twice. */
    IN_PARTS = 1 << 7,
    OUT_OF_ORDER = 1 << 8,
    /* Each step has another `host_source` and `host_target`. */
    FRESH_HOST = 1 << 9,
    /* Those two are mapped CL_MEM_ALLOC_HOST_PTR buffers. */
    PINNED_HOST = 1 << 10,
    /* The result lacks ODD_START bytes at its start, and ODD_END at its end. */
    ODD = 1 << 11,
    WITH_OTHERS = 1 << 12,
    ALLOC_HOST_TARGET = 1 << 13,
    USE_HOST_TARGET = 1 << 14,
    /* The source and the target are images. */
    IMAGES = 1 << 15,
    USM = 1 << 16,
};
enum { ODD_START = 3, ODD_END = 2 };

void add_call(const char *name, int flags, void (*step)(size_t));

#define CALL(name, flags)                                                                          \
    static void name##_step(size_t);                                                               \
    __attribute__((constructor)) static void add_##name(void)                                      \
    {                                                                                              \
        add_call(#name, flags, name##_step);                                                       \
    }                                                                                              \
    static void name##_step(__attribute__((unused)) size_t index)

#define NO_EVENTS 0, NULL, NULL

/* The sources and the others hold FILLER, and the targets start as 0. */
extern cl_mem source, target, others[OTHERS];
extern cl_uint *host_source, *host_target, *svm_source, *svm_target;
extern size_t bytes, words;
extern cl_uint wanted;
extern cl_command_queue queues[2];

extern cl_program program;
extern cl_kernel add_one, add_through;
/* A kernel whose first argument is the target. */
cl_kernel new_kernel(cl_program of, const char *name);

/* The offset of this step's part of the target. */
size_t next_part(void);
/* The target has `parts` times the rows of the source. */
void make_images(size_t parts);
/* Its first part, to `host_target`. */
void read_target_image(void);
void *svm_of(cl_svm_mem_flags flags);
/* These launch `add_one` on the target. */
void add_on(cl_command_queue on, const cl_event *after, cl_event *event);
void add(void);
