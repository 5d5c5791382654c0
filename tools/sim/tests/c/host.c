/* Userptr memory that the host changes between and during jobs. */
#include "harness.h"

#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

CASE(every_submission_walks_the_pages) {
    open_gpu();
    char *pages = host_pages(2);
    struct buffer shared = share(pages, 2 * PAGE, RW);
    struct job *job = writer(shared, 1);
    unsigned char resident[2];
    CHECK(run(job) == 0 && mincore(pages, 2 * PAGE, resident) == 0 && resident[1] & 1);
    CHECK(mprotect(pages + PAGE, PAGE, PROT_READ) == 0);
    FAILS(submit(job), EPERM);
    CHECK(munmap(pages, 2 * PAGE) == 0);
    FAILS(submit(job), EFAULT);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    CHECK(mmap(pages, 2 * PAGE, PROT_READ | PROT_WRITE, flags, -1, 0) == pages);
    CHECK(run(job) == 0 && shared.words[0] == 1);
}

CASE(a_read_only_userptr_is_never_written) {
    open_gpu();
    uint32_t *page = host_pages(1);
    CHECK(mprotect(page, PAGE, PROT_READ) == 0);
    struct buffer constant = {userptr(page, PAGE, AMDGPU_GEM_USERPTR_READONLY), MIB};
    CHECK(gem_va(AMDGPU_VA_OP_MAP, constant.handle, MIB, 0, PAGE, RW) == 0);
    CHECK(run(writer(constant, 1)) == 0);
    SAID("without that permission");
}

static volatile uint32_t *gate;
static uint32_t shared_handle;
static int is_opened_from_outside;

static void *open_gate_later(void *unused) {
    usleep(30000);
    *gate = 1;
    return unused;
}

/* Submits a job that, once the gate opens, writes to `page`. */
static int64_t submit_user_of(void *page) {
    struct buffer shared = share(page, PAGE, RW);
    struct job *job = new_job();
    list(job, shared.handle);
    gate = emit_gate(job);
    emit_write(job, shared.va, 1);
    shared_handle = shared.handle;
    if (is_opened_from_outside)
        open_gate_from_outside(gate, stretched(200000));
    return submit(job);
}

#define WAITS_FOR_THE_JOB(page, change)                                                            \
    do {                                                                                           \
        int64_t sequence = submit_user_of(page);                                                   \
        pthread_t thread;                                                                          \
        CHECK(is_compared() || pthread_create(&thread, NULL, open_gate_later, NULL) == 0);         \
        change;                                                                                    \
        CHECK(*gate == 1 && wait_job(sequence, FOREVER) == 0);                                     \
        CHECK(close_bo(shared_handle) == 0);                                                       \
    } while (0)

CASE(changes_to_the_pages_wait_for_the_job) {
    simulate_time();
    open_gpu();
    is_opened_from_outside = is_compared();
    char *page = host_pages(1);
    WAITS_FOR_THE_JOB(page, madvise(page, PAGE, MADV_DONTNEED));
    WAITS_FOR_THE_JOB(page, if (fork() == 0) _exit(0));
    WAITS_FOR_THE_JOB(page, munmap(page, PAGE));
    page = host_pages(1);
    WAITS_FOR_THE_JOB(page, mprotect(page, PAGE, PROT_NONE));
    page = aligned_alloc(PAGE, 4 * MIB);
    WAITS_FOR_THE_JOB(page, free(page));
}

CASE(changes_to_other_pages_do_not_wait) {
    open_gpu();
    char *pages = host_pages(3);
    int64_t sequence = submit_user_of(pages + PAGE);
    CHECK(munmap(pages, PAGE) == 0 && munmap(pages + 2 * PAGE, PAGE) == 0);
    CHECK(wait_job(sequence, 0) == 1);
}

CASE(pages_that_vanish_unseen_fail_the_job_and_not_the_host) {
    not_compared("Linux sees raw system calls too");
    open_gpu();
    for (int protect = 0; protect < 2; protect++) {
        context = new_context();
        char *page = host_pages(1);
        int64_t sequence = submit_user_of(page);
        while (!gate[1])
            usleep(100);
        CHECK(syscall(protect ? SYS_mprotect : SYS_munmap, page, PAGE, PROT_NONE) == 0);
        *gate = 1;
        FAILS(wait_job(sequence, FOREVER), ETIME);
        SAID("the host unmapped or protected userptr memory");
        CHECK(protect || (msync(page, PAGE, MS_ASYNC) == -1 && errno == ENOMEM));
        CHECK(close_bo(shared_handle) == 0);
    }
}

static void exit_with_42(int signal) { _exit(signal == SIGSEGV ? 42 : 1); }

CASE(the_hosts_own_crashes_are_still_its_own) {
    not_compared("it is about the simulator's handler of SIGSEGV");
    for (int handled = 0; handled < 2; handled++) {
        if (fork() == 0) {
            if (handled)
                signal(SIGSEGV, exit_with_42);
            open_gpu();
            volatile char *page = host_pages(1);
            submit_user_of((void *)page);
            while (!gate[1])
                usleep(100);
            syscall(SYS_mprotect, page, PAGE, PROT_NONE);
            _exit(*page);
        }
        int status;
        CHECK(wait(&status) > 0);
        CHECK(handled ? WEXITSTATUS(status) == 42 : WTERMSIG(status) == SIGSEGV);
    }
}
