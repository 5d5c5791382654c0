/* The host memory that loading a driver and making a context takes, at its peak. */
#include "harness.h"

#include <unistd.h>

static double status_bytes(const char *field)
{
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    while (status && fgets(line, sizeof line, status))
        if (!strncmp(line, field, strlen(field))) {
            fclose(status);
            return 1024 * atof(line + strlen(field));
        }
    die("/proc/self/status has no %s", field);
}

int main(void)
{
    /* If there is a simulator, this starts it. */
    access("/dev/dri", F_OK);
    double before = status_bytes("VmRSS:");
    open_context();
    report("bytes", status_bytes("VmHWM:") - before);
}
