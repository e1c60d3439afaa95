/* Matches a choice against the discovered devices. */
#include "bench/pick_device.h"

#include <stdio.h>
#include <string.h>

int pick_device(const char *choice, struct device_handle *handle, struct error *err)
{
    struct device_handle handles[DEVICE_MAX_COUNT];
    int count = device_discover(handles);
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
