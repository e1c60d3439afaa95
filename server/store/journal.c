/* docs/storage.md gives the format. */
#include "store/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"

#define MAGIC "matmuld journal"

/* The old bytes of all the places follow, and then the new. */
struct journal {
    char magic[sizeof MAGIC];
    int64_t place_count;
    struct interval places[];
};

static struct file_name journal_of(const char *name)
{
    struct file_name file;
    snprintf(file.text, sizeof file.text, JOURNAL_PREFIX "%s", name);
    return file;
}

bool journal_exists(int dir_fd, const char *name)
{
    return faccessat(dir_fd, journal_of(name).text, F_OK, 0) == 0;
}

void journal_remove(int dir_fd, const char *name)
{
    unlinkat(dir_fd, journal_of(name).text, 0);
}

static bool commit(int dir_fd, const char *name, const char *partial, const struct npy_file *file,
                   const struct patch *patch, const char *old)
{
    int fd = openat(dir_fd, partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    struct stat status;
    if (fstat(file->fd, &status) == 0)
        file_copy_access(fd, &status);
    const struct journal head = {MAGIC, patch->place_count};
    size_t size_bytes = patch->bytes->size_bytes, places_bytes = (size_t)patch->place_count * sizeof *patch->places;
    bool ok = file_write_at(fd, &head, sizeof head, 0) && file_write_at(fd, patch->places, places_bytes, sizeof head) &&
              file_write_at(fd, old, size_bytes, sizeof head + places_bytes) &&
              file_write_at(fd, patch->bytes->data, size_bytes, sizeof head + places_bytes + size_bytes) &&
              fdatasync(fd) == 0;
    return close(fd) == 0 && ok && renameat(dir_fd, partial, dir_fd, journal_of(name).text) == 0 && fsync(dir_fd) == 0;
}

/* What stopped the write will stop this too, where nothing was written. So reading the file shows if it worked. */
static bool undo(const struct npy_file *file, const struct patch *patch, char *old)
{
    char *found = old + patch->bytes->size_bytes;
    npy_file_write_places(file, patch->places, patch->place_count, old);
    return fdatasync(file->fd) == 0 && npy_file_read_places(file, patch->places, patch->place_count, found) &&
           memcmp(old, found, patch->bytes->size_bytes) == 0;
}

bool journal_overwrite(int dir_fd, const char *name, const char *partial, const struct npy_file *file,
                       const struct patch *patch, bool *is_torn)
{
    char *old = malloc(2 * patch->bytes->size_bytes);
    bool is_begun = old && npy_file_read_places(file, patch->places, patch->place_count, old) &&
                    commit(dir_fd, name, partial, file, patch, old);
    bool is_written = is_begun && npy_file_write_places(file, patch->places, patch->place_count, patch->bytes->data) &&
                      fdatasync(file->fd) == 0;
    int error_number = old ? errno : ENOMEM;
    *is_torn = is_begun && !is_written && !undo(file, patch, old);
    if (!is_begun)
        unlinkat(dir_fd, partial, 0);
    if (!*is_torn)
        journal_remove(dir_fd, name);
    free(old);
    errno = error_number;
    return is_written;
}

/* The size of the old bytes, or -1 if this is not a whole journal. */
static int64_t measure(const struct journal *journal, int64_t file_bytes)
{
    int64_t left_bytes = file_bytes - (int64_t)sizeof *journal, size_bytes = 0;
    if (left_bytes < 0 || memcmp(journal->magic, MAGIC, sizeof MAGIC) != 0 || journal->place_count < 0 ||
        journal->place_count > left_bytes / (int64_t)sizeof *journal->places)
        return -1;
    left_bytes -= journal->place_count * (int64_t)sizeof *journal->places;
    for (const struct interval *place = journal->places; place < journal->places + journal->place_count; place++) {
        if (place->first < 0 || place->end < place->first || place->end - place->first > left_bytes - size_bytes)
            return -1;
        size_bytes += place->end - place->first;
    }
    return left_bytes - size_bytes == size_bytes ? size_bytes : -1;
}

/* Whether the matrix has some of the old bytes, some of the new, and no others. */
static bool is_between(const struct view *matrix, const struct journal *journal, const char *old, int64_t size_bytes)
{
    const char *data = matrix->blob->data;
    bool lacks_old = false, lacks_new = false;
    for (const struct interval *place = journal->places; place < journal->places + journal->place_count; place++) {
        if (place->end > view_size_bytes(matrix))
            return false;
        for (int64_t at = place->first; at < place->end; at++, old++) {
            if (data[at] != *old && data[at] != old[size_bytes])
                return false;
            lacks_old |= data[at] != *old;
            lacks_new |= data[at] != old[size_bytes];
        }
    }
    return lacks_old && lacks_new;
}

bool journal_recover(int dir_fd, const char *name, const struct npy_file *file, const struct view *matrix,
                     bool *is_torn, struct error *err)
{
    struct stat status = {0};
    SCOPED_FD fd = openat(dir_fd, journal_of(name).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct journal *journal = fd >= 0 && fstat(fd, &status) == 0
                                  ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                                  : MAP_FAILED;
    const char *fault = fd < 0 ? strerror(errno) : "it is damaged";
    int64_t size_bytes = journal == MAP_FAILED ? -1 : measure(journal, status.st_size);
    const char *old = size_bytes < 0 ? NULL : (const char *)(journal->places + journal->place_count);
    if (old && npy_file_holds(file, matrix) && is_between(matrix, journal, old, size_bytes)) {
        log_warning("undid an overwrite of '%s' in data_dir that was interrupted", name);
        places_fill(matrix->blob->data, journal->places, journal->place_count, old);
        *is_torn = !npy_file_write_places(file, journal->places, journal->place_count, old);
    }
    /* A process that was killed may have written all of the rows, and flushed none. */
    *is_torn |= file->fd >= 0 && fdatasync(file->fd) != 0;
    if (journal != MAP_FAILED)
        munmap(journal, (size_t)status.st_size);
    if (old && !*is_torn)
        journal_remove(dir_fd, name);
    return old || error_set(err, ERROR_BAD_REQUEST, "it may hold part of an overwrite, and %s cannot undo that: %s",
                            journal_of(name).text, fault);
}
