#include "opencl/selection.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "opencl/inside.h"
#include "opencl/pocl.h"

#define SEPARATORS ", \t"

static unsigned named_by(struct text word, const struct device_handle *handles, int count)
{
    unsigned devices = 0;
    for (int id = 0; id < count; id++) {
        char number[16];
        snprintf(number, sizeof number, "%d", id);
        if (text_is_word(word, number) || text_is_word(word, "all") ||
            text_is_word(word, device_type_name(handles[id].caps.type)))
            devices |= 1U << id;
    }
    return devices;
}

bool device_select(const char *list, const char *cache_dir, struct device_selection *selection, struct error *err)
{
    if (cache_dir)
        pocl_take_folder(cache_dir);
    int count = device_discover(selection->handles);
    if (count == 0)
        return error_set(
            err, ERROR_UNAVAILABLE,
            "found no OpenCL device. Install your GPU's OpenCL driver, or PoCL to use the CPU "
            "(apt-get install pocl-opencl-icd); a driver is found through its .icd file in /etc/OpenCL/vendors, "
            "and matmuld --check says why one did not load");

    const char *word = list && list[strspn(list, SEPARATORS)] ? list : "all";
    unsigned chosen = 0;
    for (size_t length; word += strspn(word, SEPARATORS), (length = strcspn(word, SEPARATORS)) > 0; word += length) {
        unsigned named = named_by((struct text){word, word + length}, selection->handles, count);
        if (!named)
            return error_set(err, ERROR_BAD_REQUEST,
                             "devices: '%.*s' matches no device; use gpu, cpu or an id from 0 to %d", (int)length, word,
                             count - 1);
        chosen |= named;
    }
    selection->count = 0;
    for (int id = 0; id < count; id++) {
        struct device_handle *handle = &selection->handles[id];
        if (!(chosen >> id & 1))
            continue;
        selection->ids[selection->count++] = id;
        /* If the driver would copy each job's buffers anyway, it is better to treat its memory as separate. */
        handle->caps.shares_host_memory = handle->caps.shares_host_memory && opencl_works_in_place(handle->id);
    }
    return true;
}
