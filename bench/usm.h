/* Unified shared memory. On a driver without it, each call does the nearest thing with SVM. */
#pragma once

#include "harness.h"

enum usm_kind { DEVICE_USM, HOST_USM, SHARED_USM };

/* Call it first, once there is a context. */
void find_usm(void);
extern bool has_usm;

void *usm_allocate(enum usm_kind kind, size_t bytes);
void usm_free(void *memory);
/* It waits for the commands that use the memory. */
void usm_free_blocking(void *memory);
void usm_copy(cl_bool blocks, void *to, const void *from, size_t bytes);
void usm_fill(void *to, cl_uint value, size_t bytes);
void usm_argument(cl_kernel kernel, cl_uint index, const void *pointer);
/* Sets the three flags, as SYCL does for every kernel. Without USM it does nothing. */
void usm_allow_indirect_access(cl_kernel kernel);
