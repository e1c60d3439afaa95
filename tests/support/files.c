#include "support/files.h"

#include <errno.h>
#include <ftw.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

char *temp_folder(void)
{
    char *path = text("%s/matmuld-test-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    if (!mkdtemp(path))
        fail_with("cannot make %s: %s", path, strerror(errno));
    return arena_adopt(path, remove_folder);
}

struct bytes file_read(const char *path)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        fail_with("cannot read %s: %s", path, strerror(errno));
    /* Read to the end, since files under /proc have no size. */
    struct bytes contents;
    FILE *copy = open_memstream(&contents.data, &contents.size);
    char chunk[16384];
    for (size_t size; (size = fread(chunk, 1, sizeof chunk, file)) > 0;)
        fwrite(chunk, 1, size, copy);
    fclose(file);
    fclose(copy);
    arena_adopt(contents.data, free);
    return contents;
}

const char *file_write(const char *path, struct bytes contents)
{
    FILE *file = fopen(path, "wbe");
    if (!file || fwrite(contents.data, 1, contents.size, file) != contents.size || fclose(file) != 0)
        fail_with("cannot write %s: %s", path, strerror(errno));
    return path;
}

char **files_matching(const char *pattern)
{
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    char **paths = arena_allocate((found.gl_pathc + 1) * sizeof *paths);
    for (size_t i = 0; i < found.gl_pathc; i++)
        paths[i] = text("%s", found.gl_pathv[i]);
    globfree(&found);
    return paths;
}

char *build_folder(void)
{
    char *program = arena_allocate(PATH_MAX);
    if (readlink("/proc/self/exe", program, PATH_MAX) < 0)
        fail_with("cannot find the test program: %s", strerror(errno));
    return dirname(dirname(dirname(program)));
}
