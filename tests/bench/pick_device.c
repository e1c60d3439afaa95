/* Matches a choice against the discovered devices. */
#include "bench/pick_device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Some loaders cut this list at its first colon in place, which would hide devices from a daemon started later. */
static int discover_keeping_environment(struct device_handle *handles)
{
    static const char variable[] = "OCL_ICD_FILENAMES";
    const char *value = getenv(variable);
    char *copy = value ? strdup(value) : NULL;
    int count = device_discover(handles);
    if (copy)
        setenv(variable, copy, 1);
    free(copy);
    return count;
}

int pick_device(const char *choice, struct device_handle *handle, struct error *err)
{
    struct device_handle handles[DEVICE_MAX_COUNT];
    int count = discover_keeping_environment(handles);
    int chosen = !choice && count > 0 ? 0 : -1;
    for (int i = count - 1; i >= 0; i--) {
        char number[16];
        (void)snprintf(number, sizeof number, "%d", i);
        const char *wanted = choice ? choice : "gpu";
        if (strcmp(wanted, number) == 0 || strcmp(wanted, device_type_name(handles[i].caps.type)) == 0)
            chosen = i;
    }
    if (chosen < 0)
        error_format(err, ERROR_NOT_FOUND, "none of the %d OpenCL devices is '%s'", count, choice ? choice : "usable");
    else
        *handle = handles[chosen];
    return chosen;
}
