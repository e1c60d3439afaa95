/* Reads data_dir at the start, and finishes or undoes the writes that a crash cut short. */
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "array/convert.h"
#include "base/log.h"
#include "store/data_dir_layout.h"

/* The caller releases *view, even after a failure. */
static bool read_matrix(const struct npy_file *file, struct caller *owner, const char *name,
                        const struct data_dir_loader *loader, struct view *view, struct error *err)
{
    struct view stored = file->header.view;
    stored.dtype = dtype_is_computable(stored.dtype) ? stored.dtype : DTYPE_I64;
    if (!loader->admit(loader->context, owner, name, view_size_bytes(&stored), err))
        return error_set(err, err->code, "its %s of shape %s is held as %s, and %s",
                         dtype_name(file->header.view.dtype), view_shape_text(&stored).text, dtype_name(stored.dtype),
                         err->detail);
    int64_t data_bytes = view_size_bytes(&file->header.view);
    if (file->present_bytes > data_bytes)
        log_warning("%s" SUFFIX " in data_dir has %" PRId64 " bytes of data, but its shape %s needs %" PRId64
                    "; the rest is ignored",
                    name, file->present_bytes, view_shape_text(&stored).text, data_bytes);
    return npy_file_read(file, loader->allocator, view, err) &&
           view_convert(view, stored.dtype, name, loader->allocator, err) && view_compact(view, loader->allocator, err);
}

/* What follows "data_dir" in a message. */
static struct file_name place_of(const struct data_dir *dir)
{
    struct file_name place = {""};
    if (dir != dir->top)
        snprintf(place.text, sizeof place.text, "/" CALLERS_FOLDER "/%s", dir->owner->name);
    return place;
}

static bool recover(const struct data_dir *dir, const char *path, const char *name, const struct npy_file *file,
                    const struct view *view, struct file_stamp *stamp, struct error *err)
{
    struct npy_file writable = *file;
    writable.fd = dir->top->is_read_only ? -1 : openat(dir->fd, path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    bool is_torn = false, ok = journal_recover(dir->fd, name, &writable, view, &is_torn, err);
    if (writable.fd >= 0)
        close(writable.fd);
    *stamp = is_torn ? torn_stamp(*stamp) : file_stamp(dir->fd, path);
    return ok;
}

/* A damaged file is skipped. Running out of memory or of store_memory is not the file's fault, and fails the load. */
static bool load_file(const struct data_dir *dir, const char *path, const struct data_dir_loader *loader,
                      struct error *err)
{
    char name[NAME_MAX + 1];
    snprintf(name, sizeof name, "%.*s", (int)(strlen(path) - strlen(SUFFIX)), path);
    struct view view = {0};
    struct npy_file file;
    struct file_stamp stamp = file_stamp(dir->fd, path); /* first, so that a change during the read shows later */
    bool ok = matrix_name_check(name, err) && npy_file_open(&file, dir->fd, path, O_RDONLY, name, err);
    if (ok) {
        ok = read_matrix(&file, dir->owner, name, loader, &view, err) &&
             (!journal_exists(dir->fd, name) || recover(dir, path, name, &file, &view, &stamp, err));
        close(file.fd);
    }
    bool is_skipped = !ok && err->code != ERROR_OVERLOADED && err->code != ERROR_STORE_FULL;
    if (is_skipped)
        log_warning("skipped %s in data_dir%s: %s", path, place_of(dir).text, err->detail);
    ok = ok && loader->keep(loader->context, dir->owner, name, &view, stamp, err);
    view_release(&view);
    return ok || is_skipped ||
           error_set(err, err->code, "cannot load %s from data_dir%s: %s", path, place_of(dir).text, err->detail);
}

static int is_committed(const struct dirent *entry)
{
    return fnmatch(COMMITTED_PREFIX "*", entry->d_name, 0) == 0;
}

static bool finish_commits(const struct data_dir *dir, struct error *err)
{
    struct dirent **folders;
    int count = scandirat(dir->fd, ".", &folders, is_committed, NULL);
    if (count < 0)
        return error_set(err, ERROR_INTERNAL, "cannot list data_dir: %s", strerror(errno));
    bool ok = true;
    for (int i = 0; i < count; i++) {
        int error_number = ok ? staging_publish(dir->fd, folders[i]->d_name) : 0;
        if (error_number != 0)
            ok = error_set(err, ERROR_INTERNAL, "cannot move the files of %s up into data_dir: %s", folders[i]->d_name,
                           strerror(error_number));
        free(folders[i]);
    }
    free(folders);
    return ok;
}

static bool load_folder(struct data_dir *dir, const struct data_dir_loader *loader, struct error *err)
{
    if (!finish_commits(dir, err))
        return false;
    struct dirent **files;
    int count = scandirat(dir->fd, ".", &files, NULL, alphasort);
    if (count < 0)
        return error_set(err, ERROR_INTERNAL, "cannot list data_dir: %s", strerror(errno));
    bool ok = true;
    for (int i = 0; i < count; i++) {
        const char *file = files[i]->d_name;
        if (fnmatch("*" SUFFIX, file, FNM_PERIOD) == 0)
            ok = ok && load_file(dir, file, loader, err);
        else if (*file != '.' && !(dir == dir->top && strcmp(file, CALLERS_FOLDER) == 0))
            log_warning("skipped %s in data_dir%s: only files named NAME" SUFFIX " are read", file, place_of(dir).text);
        else if (!dir->top->is_read_only && fnmatch(PARTIAL_PREFIX "*", file, 0) == 0)
            unlinkat(dir->fd, file, 0);
        else if (!dir->top->is_read_only && fnmatch(STAGED_PREFIX "*", file, 0) == 0)
            staging_discard(dir->fd, file);
        free(files[i]);
    }
    free(files);
    return ok;
}

static bool load_caller(struct data_dir *top, int callers_fd, const char *name, const struct data_dir_loader *loader,
                        struct error *err)
{
    bool is_named = caller_name_check(name, err) && strcmp(name, OPERATOR_NAME) != 0;
    struct data_dir dir = {.fd = is_named ? open_folder(callers_fd, name) : -1, .top = top};
    if (dir.fd < 0) {
        log_warning("skipped %s in data_dir/" CALLERS_FOLDER ": %s", name,
                    is_named ? strerror(errno) : "no caller can have that name");
        return true;
    }
    bool ok = (dir.owner = callers_get(loader->callers, name, err)) && load_folder(&dir, loader, err);
    caller_release(dir.owner);
    close(dir.fd);
    return ok;
}

bool data_dir_load(struct data_dir *dir, const struct data_dir_loader *loader, struct error *err)
{
    dir->owner = callers_operator(loader->callers);
    if (!load_folder(dir, loader, err))
        return false;
    int fd = open_folder(dir->fd, CALLERS_FOLDER);
    if (fd < 0) {
        if (errno != ENOENT)
            log_warning("skipped " CALLERS_FOLDER " in data_dir: %s", strerror(errno));
        return true;
    }
    struct dirent **folders = NULL;
    int count = scandirat(fd, ".", &folders, NULL, alphasort);
    bool ok =
        count >= 0 || error_set(err, ERROR_INTERNAL, "cannot list data_dir/" CALLERS_FOLDER ": %s", strerror(errno));
    for (int i = 0; i < count; i++) {
        ok = ok && (folders[i]->d_name[0] == '.' || load_caller(dir, fd, folders[i]->d_name, loader, err));
        free(folders[i]);
    }
    free(folders);
    close(fd);
    return ok;
}
