#include "opencl/icd.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "opencl/inside.h"

typedef void *function_finder(const char *name);
typedef cl_int platform_lister(cl_uint capacity, cl_platform_id *platforms, cl_uint *count);

static const char *variable_or(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

static bool is_icd_file(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && dot != name && strcmp(dot, ".icd") == 0;
}

bool icd_list(struct icd_list *list, struct error *err)
{
    const char *vendors = variable_or("OPENCL_VENDOR_PATH", "/etc/OpenCL/vendors");
    const char *place = list->place = variable_or("OCL_ICD_VENDORS", vendors);
    list->count = 0;
    DIR *folder = opendir(place);
    if (!folder && (place == vendors || errno == EACCES))
        return error_set(err, ERROR_UNAVAILABLE, "cannot read %s: %s", place, strerror(errno));
    if (!folder) {
        /* A file or a library. A bare file name is looked for among the vendors first. */
        snprintf(list->paths[0], PATH_MAX, "%s/%s", vendors, place);
        if (!is_icd_file(place) || strchr(place, '/') || access(list->paths[0], F_OK) != 0)
            snprintf(list->paths[0], PATH_MAX, "%s", place);
        list->count = 1;
        return true;
    }
    for (const struct dirent *entry; list->count < ICD_MAX_COUNT && (entry = readdir(folder));)
        if (is_icd_file(entry->d_name))
            snprintf(list->paths[list->count++], PATH_MAX, "%s/%s", place, entry->d_name);
    closedir(folder);
    return list->count > 0 || error_set(err, ERROR_UNAVAILABLE, "%s has no .icd file", place);
}

/* The loader takes the first line exactly as it is, so a file that an editor has added to names no library. */
static bool read_library_name(const char *path, char name[PATH_MAX], struct error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_set(err, ERROR_UNAVAILABLE, "cannot read it: %s", strerror(errno));
    bool has_line = fgets(name, PATH_MAX, file) && *name != '\n';
    fclose(file);
    if (!has_line)
        return error_set(err, ERROR_UNAVAILABLE, "its first line is empty, and should name a library");
    name[strcspn(name, "\n")] = '\0';
    bool is_clean = *name && !strchr(" \t\xEF\xFE\xFF", *name) && !strchr(" \t\r", name[strlen(name) - 1]);
    return is_clean || error_set(err, ERROR_UNAVAILABLE,
                                 "the loader takes a space, CR or byte order mark for part of the library's name; "
                                 "save the name alone, as plain text with LF");
}

bool icd_load(const char *path, struct error *err)
{
    char name[PATH_MAX];
    if (is_icd_file(path) && !read_library_name(path, name, err))
        return false;
    /* Never closed, as drivers start threads. */
    void *library = dlopen(is_icd_file(path) ? name : path, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return error_set(err, ERROR_UNAVAILABLE, "%s", dlerror());
    function_finder *find = (function_finder *)dlsym(library, "clGetExtensionFunctionAddress");
    platform_lister *list_platforms = find ? (platform_lister *)find("clIcdGetPlatformIDsKHR") : NULL;
    if (find && !list_platforms)
        list_platforms = (platform_lister *)dlsym(library, "clIcdGetPlatformIDsKHR");
    if (!list_platforms)
        return error_set(err, ERROR_UNAVAILABLE, "its library is not an OpenCL driver");
    cl_uint count = 0;
    cl_int status = list_platforms(0, NULL, &count);
    return (status == CL_SUCCESS && count > 0) ||
           error_set(err, ERROR_UNAVAILABLE,
                     "it offers no platform (status %d): its hardware or kernel module is absent, of another version, "
                     "or closed to this user",
                     status);
}

void icd_log_failures(void)
{
    static struct icd_list list;
    struct error err;
    (void)icd_list(&list, &err);
    for (int i = 0; i < list.count; i++)
        if (!icd_load(list.paths[i], &err))
            log_warning("the OpenCL driver %s did not load: %s", list.paths[i], err.detail);
}
