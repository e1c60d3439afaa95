/* The files of lasting matrices. A write goes to a hidden file, which is flushed and then renamed. An append is
   written after the data and flushed, and only then does the header count it. */
#include "store/data_dir_layout.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"

enum { NEW_FILE_MODE = 0660, NEW_FOLDER_MODE = 0770 };

static struct file_name file_of(const char *name)
{
    struct file_name file;
    snprintf(file.text, sizeof file.text, "%s" SUFFIX, name);
    return file;
}

static struct file_name hidden_name(const char *prefix, uint64_t number)
{
    struct file_name file;
    snprintf(file.text, sizeof file.text, "%s%" PRIu64, prefix, number);
    return file;
}

/* A new folder's entry in its parent must be durable too, or a crash could lose the folder with all its files. */
static void sync_parent(int dir_fd)
{
    int parent_fd = open_folder(dir_fd, "..");
    if (parent_fd >= 0) {
        fsync(parent_fd);
        close(parent_fd);
    }
}

static bool open_and_lock(struct data_dir *dir, const char *path, struct error *err)
{
    bool is_new = access(path, F_OK) != 0;
    if (is_new && mkdir(path, NEW_FOLDER_MODE) != 0)
        return error_set(err, ERROR_INTERNAL, "cannot create data_dir %s: %s", path, strerror(errno));
    dir->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir->fd < 0)
        return error_set(err, ERROR_INTERNAL, "cannot open data_dir %s: %s", path, strerror(errno));
    if (is_new)
        sync_parent(dir->fd);
    dir->is_read_only = access(path, W_OK) != 0;
    if (dir->is_read_only) {
        log_info("data_dir %s is read-only: its matrices are served but cannot be changed", path);
        return true;
    }
    if (flock(dir->fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return error_set(err, ERROR_UNAVAILABLE,
                         "data_dir %s is in use by another matmuld; only a read-only folder can be shared", path);
    return error_set(err, ERROR_INTERNAL, "cannot lock data_dir %s: %s", path, strerror(errno));
}

struct data_dir *data_dir_open(const char *path, struct error *err)
{
    struct data_dir *dir = allocate_zeroed(sizeof *dir, err);
    if (!dir)
        return NULL;
    *dir = (struct data_dir){.fd = -1, .top = dir, .naming_lock = PTHREAD_MUTEX_INITIALIZER};
    if (!open_and_lock(dir, path, err)) {
        data_dir_close(dir);
        return NULL;
    }
    return dir;
}

void data_dir_close(struct data_dir *dir)
{
    if (dir && dir->fd >= 0)
        close(dir->fd);
    free(dir);
}

static bool refuse_change(const char *name, int error_number, struct error *err)
{
    if (error_number == EROFS || error_number == EACCES)
        return error_set(err, ERROR_FORBIDDEN,
                         "data_dir is read-only, so '%s' cannot be written or removed there; "
                         "a temporary (ttl_s) under a name of its own stays in memory",
                         name);
    bool is_full = error_number == ENOSPC || error_number == EDQUOT || error_number == EFBIG;
    if (error_number == ENOMEM)
        return error_out_of_memory(err);
    return error_set(err, is_full ? ERROR_STORE_FULL : ERROR_INTERNAL, "cannot write '%s' in data_dir: %s", name,
                     strerror(error_number));
}

/* Writes and flushes `file` in folder_fd, to replace the change's file later. A change with no view leaves it empty. */
static bool write_flushed(const struct data_dir *dir, const struct data_dir_change *change, int folder_fd,
                          const char *file, struct error *err)
{
    struct stat old;
    bool replaces = fstatat(dir->fd, file_of(change->name).text, &old, 0) == 0 && S_ISREG(old.st_mode);
    int fd = openat(folder_fd, file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : NEW_FILE_MODE);
    if (fd < 0 && errno == EEXIST && folder_fd != dir->fd)
        return error_set(err, ERROR_CONFLICT,
                         "data_dir ignores case, and that alone sets '%s' apart from another name in this write",
                         change->name);
    if (fd < 0)
        return refuse_change(change->name, errno, err);
    if (replaces)
        file_copy_access(fd, &old);
    bool ok = ((!change->view || npy_file_write(fd, change->view, change->patch)) && fsync(fd) == 0) ||
              refuse_change(change->name, errno, err);
    return close(fd) == 0 ? ok : ok && refuse_change(change->name, errno, err);
}

static bool flush(int fd, const char *name, struct error *err)
{
    return fsync(fd) == 0 ||
           error_set(err, ERROR_INTERNAL, "'%s' has changed, but the change may not survive a crash: %s", name,
                     strerror(errno));
}

static bool check_name(const struct data_dir *dir, const struct data_dir_change *change, struct error *err)
{
    return foreign_check(dir->fd, file_of(change->name).text, change->stamp, change->displaces, err);
}

/* Needs naming_lock. */
static bool clear_names(const struct data_dir *dir, const struct data_dir_change *changes, int count, struct error *err)
{
    for (int i = 0; i < count; i++)
        if (!check_name(dir, &changes[i], err))
            return false;
    for (int i = 0; i < count; i++) {
        int error_number = foreign_move_aside(dir->fd, file_of(changes[i].name).text, changes[i].stamp);
        if (error_number != 0)
            return refuse_change(changes[i].name, error_number, err);
        journal_remove(dir->fd, changes[i].name); /* only a torn file, now aside, or a missing one has one */
    }
    return true;
}

static void note_stamp(const struct data_dir *dir, const struct data_dir_change *change)
{
    *change->stamp = file_stamp(dir->fd, file_of(change->name).text);
}

static bool change_one(struct data_dir *dir, const struct data_dir_change *change, bool *is_changed, struct error *err)
{
    struct file_name partial = hidden_name(PARTIAL_PREFIX, ++dir->top->write_count), file = file_of(change->name);
    if (!change->view || write_flushed(dir, change, dir->fd, partial.text, err)) {
        pthread_mutex_lock(&dir->top->naming_lock);
        *is_changed = clear_names(dir, change, 1, err) &&
                      ((change->view ? renameat(dir->fd, partial.text, dir->fd, file.text) == 0
                                     : unlinkat(dir->fd, file.text, 0) == 0 || errno == ENOENT) ||
                       refuse_change(change->name, errno, err));
        if (*is_changed)
            note_stamp(dir, change);
        pthread_mutex_unlock(&dir->top->naming_lock);
    }
    if (!*is_changed)
        unlinkat(dir->fd, partial.text, 0);
    return *is_changed && flush(dir->fd, change->name, err);
}

static bool stage(const struct data_dir *dir, const char *subfolder, const struct data_dir_change *changes, int count,
                  struct error *err)
{
    int fd = mkdirat(dir->fd, subfolder, NEW_FOLDER_MODE) == 0 ? open_folder(dir->fd, subfolder) : -1;
    if (fd < 0)
        return refuse_change(changes->name, errno, err);
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = write_flushed(dir, &changes[i], fd, file_of(changes[i].name).text, err);
    ok = ok && (fsync(fd) == 0 || refuse_change(changes->name, errno, err));
    close(fd);
    return ok;
}

static bool publish(struct data_dir *dir, const char *committed, struct error *err)
{
    int error_number = staging_publish(dir->fd, committed);
    if (error_number == 0)
        return true;
    dir->top->is_read_only = true; /* the next start finishes this commit, which would undo any later write */
    return error_set(err, ERROR_INTERNAL,
                     "the matrices are stored, but %s cannot be emptied into data_dir, which is now read-only until a "
                     "restart: %s",
                     committed, strerror(error_number));
}

static bool change_several(struct data_dir *dir, const struct data_dir_change *changes, int count, bool *is_changed,
                           struct error *err)
{
    uint64_t number = ++dir->top->write_count;
    struct file_name staged = hidden_name(STAGED_PREFIX, number), committed = hidden_name(COMMITTED_PREFIX, number);
    bool is_durable = false;
    if (stage(dir, staged.text, changes, count, err)) {
        pthread_mutex_lock(&dir->top->naming_lock);
        *is_changed =
            clear_names(dir, changes, count, err) &&
            (renameat(dir->fd, staged.text, dir->fd, committed.text) == 0 || refuse_change(changes->name, errno, err));
        is_durable = *is_changed && publish(dir, committed.text, err);
        for (int i = 0; is_durable && i < count; i++)
            note_stamp(dir, &changes[i]);
        pthread_mutex_unlock(&dir->top->naming_lock);
    }
    if (!*is_changed)
        staging_discard(dir->fd, staged.text);
    return is_durable;
}

/* Until a caller's first write gets this far, its folder may be missing, not yet durable, or another caller's. */
static int open_to_write(int parent_fd, const char *folder, const struct data_dir_change *change, struct error *err)
{
    bool is_sure = change->owner->has_folder;
    bool exists =
        is_sure || ((mkdirat(parent_fd, folder, NEW_FOLDER_MODE) == 0 || errno == EEXIST) && fsync(parent_fd) == 0);
    if (exists && !is_sure && !foreign_check_spelling(parent_fd, folder, err))
        return -1;
    int fd = exists ? open_folder(parent_fd, folder) : -1;
    if (fd < 0)
        refuse_change(change->name, errno, err);
    return fd;
}

/* Opens the folder of the change's owner. On success, the caller closes dir->fd. */
static bool enter(struct data_dir *top, const struct data_dir_change *change, struct data_dir *dir, struct error *err)
{
    *dir = (struct data_dir){.fd = -1, .top = top};
    if (top->is_read_only)
        return refuse_change(change->name, EROFS, err);
    if (change->owner->is_operator)
        return (dir->fd = open_folder(top->fd, ".")) >= 0 || refuse_change(change->name, errno, err);
    int callers_fd = open_to_write(top->fd, CALLERS_FOLDER, change, err);
    if (callers_fd >= 0) {
        dir->fd = open_to_write(callers_fd, change->owner->name, change, err);
        close(callers_fd);
    }
    change->owner->has_folder = dir->fd >= 0;
    return dir->fd >= 0;
}

bool data_dir_change(struct data_dir *top, const struct data_dir_change *changes, int count, bool *is_changed,
                     struct error *err)
{
    struct data_dir dir;
    *is_changed = false;
    if (!enter(top, changes, &dir, err))
        return false;
    bool is_durable =
        count == 1 ? change_one(&dir, changes, is_changed, err) : change_several(&dir, changes, count, is_changed, err);
    close(dir.fd);
    return is_durable;
}

/* A linked file's other names belong to someone else, such as a backup, so it is never changed in place. */
static bool open_in_place(const struct data_dir *dir, const struct data_dir_change *change, int64_t old_rows,
                          struct npy_file *file)
{
    struct error ignored;
    if (!npy_file_open(file, dir->fd, file_of(change->name).text, O_RDWR | O_NOFOLLOW, change->name, &ignored))
        return false;
    if (file->link_count == 1 && npy_file_holds(file, change->view, old_rows) &&
        (change->patch || npy_file_can_extend(file, change->view)))
        return true;
    close(file->fd);
    return false;
}

static bool patch_in_place(struct data_dir *dir, const struct data_dir_change *change, const struct npy_file *file,
                           bool *is_torn, struct error *err)
{
    enum journal_outcome outcome = journal_overwrite(
        dir->fd, change->name, hidden_name(PARTIAL_PREFIX, ++dir->top->write_count).text, file, change->patch);
    *is_torn = outcome == JOURNAL_TORN;
    return outcome == JOURNAL_WRITTEN || refuse_change(change->name, errno, err);
}

static bool edit(struct data_dir *dir, const struct data_dir_change *change, int64_t old_rows, bool *is_changed,
                 struct error *err)
{
    struct npy_file file;
    if (!check_name(dir, change, err))
        return false;
    if (!open_in_place(dir, change, old_rows, &file))
        return change_one(dir, change, is_changed, err);
    bool is_torn = false;
    *is_changed = change->patch ? patch_in_place(dir, change, &file, &is_torn, err)
                                : npy_file_extend(&file, change->view) || refuse_change(change->name, errno, err);
    bool is_durable = *is_changed && (change->patch || flush(file.fd, change->name, err));
    close(file.fd);
    note_stamp(dir, change); /* a write that failed has touched the file too */
    if (is_torn)
        *change->stamp = torn_stamp(*change->stamp);
    return is_durable;
}

bool data_dir_edit(struct data_dir *top, const struct data_dir_change *change, int64_t old_rows, bool *is_changed,
                   struct error *err)
{
    struct data_dir dir;
    *is_changed = false;
    if (!enter(top, change, &dir, err))
        return false;
    bool is_durable = edit(&dir, change, old_rows, is_changed, err);
    close(dir.fd);
    return is_durable;
}
