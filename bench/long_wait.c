/* The share of a core that a long clFinish takes, in all threads but the simulator's. */
#include "harness.h"

#include <dirent.h>

enum { GROUP = 256, ROUNDS = 4096, RESULTS = 16 };

static const double LONG_ENOUGH = 0.75;

static const char *source = "kernel void churn(global uint *out, uint rounds)\n"
                            "{\n"
                            "    uint slot = get_global_id(0) % 16, hash = slot;\n"
                            "    for (uint round = 0; round < rounds; round++)\n"
                            "        hash = (hash ^ hash >> 15) * 0x2c1b3c6d + round;\n"
                            "    out[slot] = hash;\n"
                            "}\n";

static bool read_thread_file(const char *thread, const char *name, char text[static 128])
{
    char path[300];
    snprintf(path, sizeof path, "/proc/self/task/%s/%s", thread, name);
    FILE *file = fopen(path, "r");
    bool read = file && fgets(text, 128, file);
    if (file)
        fclose(file);
    return read;
}

static double cpu_seconds(void)
{
    double sum = 0;
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *thread; threads && (thread = readdir(threads));) {
        char name[128], statistics[128];
        if (thread->d_name[0] != '.' && read_thread_file(thread->d_name, "comm", name) &&
            strncmp(name, "sim-", 4) && read_thread_file(thread->d_name, "schedstat", statistics))
            sum += 1e-9 * atof(statistics);
    }
    if (sum == 0)
        die("/proc/self/task/*/schedstat gives no CPU time");
    closedir(threads);
    return sum;
}

int main(void)
{
    open_queue();
    cl_uint words[RESULTS] = {0}, rounds = ROUNDS;
    cl_mem out = buffer_of(words, sizeof words);
    cl_kernel kernel = build_kernel(source, "churn");
    SET_ARG(kernel, 0, out);
    SET_ARG(kernel, 1, rounds);
    launch(kernel, GROUP, GROUP);
    CHECK(clFinish(queue));

    /* The grid grows until the wait is long. Only the last wait counts. */
    double wall = 0, cpu = 0;
    for (size_t groups = 16; wall < LONG_ENOUGH; groups *= wall < LONG_ENOUGH / 16 ? 8 : 2) {
        if (groups > 1ul << 32)
            die("no launch takes long: the device does not run kernels");
        double cpu_before = cpu_seconds();
        struct times start = now();
        launch(kernel, groups * GROUP, GROUP);
        CHECK(clFinish(queue));
        wall = since(start).wall;
        cpu = cpu_seconds() - cpu_before;
    }
    report("share", cpu / wall);

    read_buffer(out, words, sizeof words);
    for (cl_uint slot = 0; slot < RESULTS; slot++) {
        cl_uint hash = slot;
        for (cl_uint round = 0; round < rounds; round++)
            hash = (hash ^ hash >> 15) * 0x2c1b3c6d + round;
        expect(words[slot], hash, slot);
    }
}
