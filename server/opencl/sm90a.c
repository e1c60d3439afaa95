#include "opencl/sm90a.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void blank_out(char *text, const char *marker)
{
    for (char *at = strstr(text, marker); at; at = strstr(at, marker))
        memset(at, ' ', strlen(marker));
}

bool sm90a_retarget(struct binary *ptx, struct error *err)
{
    const char target[] = ".target sm_90";
    const char *found = strstr(ptx->bytes, target);
    if (!found)
        return error_set(err, ERROR_UNSUPPORTED, "the driver did not compile to PTX for sm_90");
    const char *rest = found + strlen(target);
    char *text;
    if (asprintf(&text, "%.*s%s%s", (int)(rest - ptx->bytes), ptx->bytes, *rest == 'a' ? "" : "a", rest) < 0)
        return error_out_of_memory(err);
    blank_out(text, "/*90a");
    blank_out(text, "90a*/");
    free(ptx->bytes);
    *ptx = (struct binary){text, strlen(text) + 1};
    return true;
}
