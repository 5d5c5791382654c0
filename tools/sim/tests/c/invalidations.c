/* Who waits when a userptr's pages change under a job: at a fork, and by Linux's own doing. */
#include "harness.h"

#include <linux/mempolicy.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

static volatile uint32_t *gate;
static struct job *unrelated;
static pthread_t opener;

static uint64_t microseconds(void) {
    struct timespec now;
    CHECK(clock_gettime(CLOCK_MONOTONIC, &now) == 0);
    return now.tv_sec * 1000000ull + now.tv_nsec / 1000;
}

/* It waits by spinning on the clock, so that nothing can hold it. Spinning moves the clock slowly. */
static void *open_gate_later(void *start) {
    while (microseconds() < (uintptr_t)start + 100)
        ;
    *gate = 1;
    return NULL;
}

/* Starts a job that lists `page`, if any, and lasts for up to 0.1 ms. */
static void start_job(void *page) {
    simulate_time();
    open_gpu();
    unrelated = new_job();
    unrelated->chunk.ring = 1;
    struct job *job = new_job();
    if (page)
        list(job, share(page, PAGE, RW).handle);
    gate = emit_gate(job);
    if (is_compared())
        open_gate_from_outside(gate, stretched(700000));
    else
        CHECK(pthread_create(&opener, NULL, open_gate_later, (void *)microseconds()) == 0);
    CHECK(submit(job) == 1);
}

/* Whether the job has ended by now. */
static int waited(void) {
    int ended = *gate;
    CHECK((is_compared() || pthread_join(opener, NULL) == 0) && wait_job(1, FOREVER) == 0);
    return ended;
}

static int child_has(const volatile void *page) {
    int status;
    pid_t child = fork();
    if (!child)
        _exit(msync((void *)page, PAGE, MS_ASYNC) == 0);
    CHECK(waitpid(child, &status, 0) > 0 && WIFEXITED(status));
    return WEXITSTATUS(status);
}

CASE(fork_leaves_out_what_is_marked_dontfork) {
    open_gpu();
    char *page = host_pages(1);
    CHECK(madvise(page, PAGE, MADV_DONTFORK) == 0);
    start_job(page);
    CHECK(!child_has(page) && !waited() && madvise(page, PAGE, MADV_DOFORK) == 0);
    start_job(page);
    CHECK(child_has(page) && waited());

    void *bo = (void *)new_buffer(PAGE, GTT, 0, RW).words;
    CHECK(child_has(bo) && madvise(bo, PAGE, MADV_DONTFORK) == 0 && !child_has(bo));
    FAILS(madvise(bo, PAGE, MADV_DOFORK), EINVAL);
}

CASE(advice_ends_with_its_mapping) {
    open_gpu();
    char *page = host_pages(1);
    CHECK(madvise(page, PAGE, MADV_DONTFORK) == 0);
    CHECK(mmap(page, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page);
    start_job(page);
    CHECK(child_has(page) && waited());
}

CASE(fork_does_not_change_shared_pages) {
    char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    start_job(page);
    CHECK(child_has(page) && !waited());
}

static int munmap_waits_for_a_job_that_does_not_list_the_page(void) {
    char *page = host_pages(1);
    start_job(NULL);
    CHECK(userptr(page, PAGE, REGISTER) > 0 && munmap(page, PAGE) == 0);
    return waited();
}

CASE(linux_6_12_waits_for_the_jobs_of_the_bo) {
    not_compared("it is about Linux 6.12");
    CHECK(!munmap_waits_for_a_job_that_does_not_list_the_page());
}

CASE_ON("gfx1100:linux=7.2", linux_7_2_waits_for_the_jobs_of_the_vm) {
    CHECK(munmap_waits_for_a_job_that_does_not_list_the_page());
}

static void *unmap(void *page) { return (void *)(intptr_t)munmap(page, PAGE); }

CASE(a_notifier_that_waits_holds_up_submissions) {
    char *page = host_pages(1);
    pthread_t thread;
    start_job(page);
    CHECK(pthread_create(&thread, NULL, unmap, page) == 0);
    usleep(stretched(1));
    CHECK(!*gate && submit(unrelated) == 1 && waited());
}

enum { NOBODY, SUBMISSIONS, MAPPINGS, THREADS };

/* The most that waits when `cause` strikes a job that lists `page`. */
static int who_waits(const char *cause, void *page) {
    char command[40];
    sprintf(command, "invalidate 1 1 %s", cause);
    int most = NOBODY;
    for (int probe = SUBMISSIONS; probe <= THREADS; probe++) {
        CHECK(control(command) == 0);
        start_job(page);
        if (probe == SUBMISSIONS)
            CHECK(submit(unrelated) == 1);
        if (probe == MAPPINGS)
            host_pages(1);
        if (waited())
            CHECK(++most == probe);
    }
    return most;
}

/* A page in the middle of 8 MiB. */
static char *page_of_a_large_mapping(void) {
    CHECK(control("calm") == 0);
    return (char *)host_pages(2048) + 4 * MIB;
}

static long bind(void *page, int mode) {
    unsigned long node_0 = 1;
    return syscall(SYS_mbind, page, PAGE, mode, mode & MPOL_BIND ? &node_0 : NULL, 2, 0);
}

CASE(numa_balancing_spares_bound_pages) {
    char *page = page_of_a_large_mapping();
    CHECK(madvise(page, PAGE, MADV_NOHUGEPAGE) == 0 && who_waits("numa", page) == THREADS);
    CHECK(bind(page, MPOL_PREFERRED) == 0 && who_waits("numa", page) == NOBODY);
    CHECK(bind(page, MPOL_BIND | MPOL_F_NUMA_BALANCING) == 0 && who_waits("numa", page) == THREADS);
    CHECK(bind(page, MPOL_BIND) == 0 && who_waits("numa", page) == NOBODY);
    CHECK(bind(page, MPOL_DEFAULT) == 0 && who_waits("numa", page) == THREADS);
}

CASE(collapse_spares_advised_pages_and_small_mappings) {
    char *page = page_of_a_large_mapping();
    CHECK(who_waits("collapse", page) == MAPPINGS);
    CHECK(madvise(page, PAGE, MADV_NOHUGEPAGE) == 0 && who_waits("collapse", page) == NOBODY);
    page = page_of_a_large_mapping();
    CHECK(mprotect(page - PAGE, PAGE, PROT_NONE) == 0 && mprotect(page + PAGE, PAGE, PROT_NONE) == 0);
    CHECK(who_waits("collapse", page) == NOBODY);
}

CASE(compaction_spares_only_jobs_without_userptrs) {
    char *page = page_of_a_large_mapping();
    CHECK(madvise(page, PAGE, MADV_NOHUGEPAGE) == 0 && bind(page, MPOL_PREFERRED) == 0);
    CHECK(mlock(page, PAGE) == 0 && who_waits("compaction", page) == SUBMISSIONS);
    CHECK(who_waits("compaction", NULL) == NOBODY);
}

CASE(sixty_four_jobs_for_the_journal) {
    open_gpu();
    struct job *job = writer(share(host_pages(1), PAGE, RW), 1);
    CHECK(control("invalidate 7 4 numa compaction") == 0);
    for (int i = 0; i < 64; i++)
        CHECK(run(job) == 0);
}
