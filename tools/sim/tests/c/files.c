/* The shim: /dev, /sys, descriptors and processes. */
#include "harness.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#define DEVICE "/sys/dev/char/226:128/device"
#define NODES "/sys/class/kfd/kfd/topology/nodes"

static const char *names(const char *path) {
    static char text[4096];
    text[0] = 0;
    DIR *directory = opendir(path);
    CHECK(directory);
    for (struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_name[0] != '.')
            strcat(strcat(text, entry->d_name), " ");
    CHECK(closedir(directory) == 0);
    return text;
}

static int entries(const char *path) {
    int count = 0;
    for (const char *at = names(path); (at = strchr(at, ' ')); at++)
        count++;
    return count;
}

static int version_minor(void) {
    struct drm_version version = {0};
    return DRM(VERSION, &version) ? -1 : version.version_minor;
}

CASE_ON("gfx1100,gfx1100", nodes_are_character_devices) {
    CHECK(!strcmp(names("/dev/dri"), "card0 card1 renderD128 renderD129 "));
    struct stat by_path, by_fd;
    CHECK(stat("/dev/./dri//renderD129", &by_path) == 0);
    CHECK(S_ISCHR(by_path.st_mode) && by_path.st_rdev == makedev(226, 129));
    int directory = open("/dev/dri", O_RDONLY | O_DIRECTORY);
    gpu = openat(directory, "renderD129", O_RDWR);
    CHECK(fstat(gpu, &by_fd) == 0 && !memcmp(&by_fd, &by_path, sizeof(by_fd)));
    /* What libraries call that were built for glibc before 2.33. */
    int (*old_stat)(int, const char *, struct stat *) = dlsym(RTLD_DEFAULT, "__xstat64");
    int (*old_fstat)(int, int, struct stat *) = dlsym(RTLD_DEFAULT, "__fxstat64");
    CHECK(old_stat(1, "/dev/dri/renderD128", &by_fd) == 0 && by_fd.st_rdev == makedev(226, 128));
    CHECK(old_fstat(1, gpu, &by_fd) == 0 && by_fd.st_rdev == by_path.st_rdev);
    CHECK(fcntl(gpu, F_GETFD) == 0);
    FAILS(open("/dev/dri/renderD130", O_RDWR), ENOENT);
    FAILS(open("/dev/dri/renderD128/x", O_RDWR), ENOTDIR);
    FAILS(open("/dev/dri/card0", O_RDWR), EACCES);
    FAILS(open("/dev/kfd/0", O_RDWR), ENOTDIR);
    CHECK(stat("/dev/dri/../null", &by_path) == 0 && by_path.st_rdev == makedev(1, 3));
}

CASE(sysfs_describes_the_pci_device) {
    not_compared("the guest's GPU is another product, in another slot");
    CHECK(!strcmp(slurp(DEVICE "/vendor"), "0x1002\n"));
    CHECK(!strcmp(slurp(DEVICE "/device"), "0x744c\n"));
    CHECK(!strcmp(slurp("/sys/class/drm/renderD128/device/revision"), "0xc8\n"));
    CHECK(strstr(slurp(DEVICE "/uevent"), "\nPCI_SLOT_NAME=0515:01:00.0\n"));
    CHECK(!strcmp(names(DEVICE "/drm"), "card0 renderD128 "));
    char path[PATH_MAX] = "";
    CHECK(readlink(DEVICE "/subsystem", path, sizeof(path)) > 0);
    CHECK(!strcmp(path, "../../../bus/pci"));
    CHECK(!strcmp(realpath(DEVICE, path), "/sys/devices/pci0515:00/0515:01:00.0"));
    FAILS(readlink(DEVICE "/vendor", path, sizeof(path)), EINVAL);
    FAILS(open(DEVICE "/vendor", O_WRONLY), EACCES);
}

CASE_ON("gfx1100:no-kfd,gfx1100,gfx1100:no-pcie-atomics", topology_tells_of_atomics) {
    CHECK(!strcmp(names(NODES), "0 1 2 "));
    CHECK(!strcmp(slurp(NODES "/0/gpu_id"), "0\n") && atoi(slurp(NODES "/1/gpu_id")) > 0);
    CHECK(strstr(slurp(NODES "/1/properties"), "\ndrm_render_minor 129\n"));
    CHECK(strstr(slurp(NODES "/2/properties"), "\ngfx_target_version 110000\n"));
    CHECK(strstr(slurp(NODES "/1/io_links/0/properties"), "\nflags 1\n"));
    CHECK(strstr(slurp(NODES "/2/io_links/0/properties"), "\nflags 13\n"));
    CHECK(strstr(slurp(NODES "/0/io_links/1/properties"), "\nflags 3\n"));
}

CASE_ON("gfx1100:no-kfd:no-access", a_node_may_be_forbidden) {
    FAILS(access("/sys/class/kfd", F_OK), ENOENT);
    CHECK(access("/dev/dri/renderD128", F_OK) == 0);
    FAILS(access("/dev/dri/renderD128", R_OK | W_OK), EACCES);
    FAILS(open("/dev/dri/renderD128", O_RDWR), EACCES);
}

CASE_ON("none", a_machine_may_have_no_gpu) {
    CHECK(!opendir("/dev/dri") && errno == ENOENT);
    FAILS(access("/sys/class/kfd", F_OK), ENOENT);
}

CASE_ON("gfx1100:turbo", a_bad_configuration_is_reported_once_and_when_needed) {
    CHECK(close(open("/dev/null", O_RDONLY)) == 0 && !said(""));
    FAILS(access("/dev/dri", F_OK), ENOENT);
    SAID("error: RESCL_SIM: unknown option \"turbo\"; the options are: small-bar");
    FAILS(access("/dev/dri", F_OK), ENOENT);
}

CASE(duplicates_share_a_file_and_opens_do_not) {
    open_gpu();
    int first = gpu, handle = create(PAGE, GTT, 0);
    int copies[] = {dup(first), fcntl(first, F_DUPFD_CLOEXEC, 50), dup2(first, 60)};
    CHECK(close(first) == 0);
    for (size_t i = 0; i < COUNT(copies); i++) {
        gpu = copies[i];
        CHECK(mmap_offset(handle) > 0 && close(gpu) == 0);
        FAILS(version_minor(), EBADF);
    }
    open_gpu();
    FAILS(mmap_offset(handle), ENOENT);
}

CASE(a_number_reused_behind_the_shim_is_no_gpu) {
    open_gpu();
    CHECK(close_range(gpu, gpu, 0) == 0 && open("/dev/null", O_RDWR) == gpu);
    FAILS(version_minor(), ENOTTY);
}

CASE(closing_frees_memory_descriptors_and_threads) {
    not_compared("it is about the simulator's own descriptors and threads");
    int descriptors = entries("/proc/self/fd");
    uint64_t used;
    for (int round = 0; round < 200; round++) {
        open_gpu();
        struct job *job = new_job();
        CHECK(create(MIB, VRAM, 0) > 0 && run(job) == 0);
        CHECK(query(AMDGPU_INFO_VRAM_USAGE, 0, &used, 8) == 0 && used == MIB);
        CHECK(query(AMDGPU_INFO_GTT_USAGE, 0, &used, 8) == 0 && used == PAGE);
        CHECK(munmap((void *)job->ib.words, PAGE) == 0 && close(gpu) == 0);
    }
    CHECK(entries("/proc/self/fd") == descriptors);
    while (entries("/proc/self/task") > 1)
        usleep(1000);
}

CASE(a_child_has_a_machine_of_its_own) {
    not_compared("Linux lets a child use its parent's file, which is not modelled");
    open_gpu();
    CHECK(run(new_job()) == 0);
    if (fork() == 0) {
        FAILS(version_minor(), EPERM);
        CHECK(close(gpu) == 0);
        open_gpu();
        exit(run(new_job()));
    }
    int status;
    CHECK(wait(&status) > 0 && status == 0);
    SAID("a render node that this process did not open");
    if (vfork() == 0)
        _exit(close(gpu));
    CHECK(run(new_job()) == 0);
}

CASE(a_process_may_exit_while_a_job_runs) {
    open_gpu();
    int64_t sequence;
    submit_to_gate(new_job(), &sequence);
    CHECK(wait_job(sequence, 0) == 1);
}

CASE(shell_tools_see_the_same_files) {
    not_compared("it is about the simulator's own files");
    CHECK(system("test -c /dev/dri/renderD128 && ls -lR /dev/dri /sys/class/kfd/kfd/ >/dev/null &&"
                 "test $(find /sys/class/kfd/kfd/ -name gpu_id | wc -l) = 2 &&"
                 "test $(cat /sys/class/drm/*128/device/vendor) = 0x1002") == 0);
}
