#include "graph/method.h"

bool method_is_free(const struct method *method)
{
    return method->family == FAMILY_AUTO && !method->work_group[0] && !method->device_launch && !method->batch_recipe;
}

const char *family_name(enum family family)
{
    static const char *const names[FAMILY_END] = {"auto", "naive", "tiled", "vector", "tensor"};
    return names[family];
}
