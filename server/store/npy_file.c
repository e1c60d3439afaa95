#include "store/npy_file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static bool read_at(int fd, void *bytes, size_t size_bytes, size_t offset_bytes, struct error *err)
{
    for (size_t done = 0; done < size_bytes;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(pread(fd, (char *)bytes + done, size_bytes - done, (off_t)(offset_bytes + done)));
        if (count <= 0)
            return error_set(err, ERROR_BAD_REQUEST, "%s", count == 0 ? "it is cut short" : strerror(errno));
        done += (size_t)count;
    }
    return true;
}

bool npy_file_inspect(struct npy_file *file, int fd, const char *name, struct error *err)
{
    struct stat status;
    file->fd = fd;
    if (fd < 0 || fstat(fd, &status) != 0)
        return error_set(err, ERROR_BAD_REQUEST, "%s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        return error_set(err, ERROR_BAD_REQUEST, "it is not a regular file");
    char bytes[NPY_PREFIX_BYTES + NPY_MAX_HEADER_BYTES];
    if (!read_at(fd, bytes, NPY_PREFIX_BYTES, 0, err) || !npy_data_offset(bytes, name, &file->header_bytes, err) ||
        !read_at(fd, bytes, file->header_bytes, 0, err) ||
        !npy_parse_header(bytes, file->header_bytes, name, &file->header, err))
        return false;
    file->link_count = (int64_t)status.st_nlink;
    file->present_bytes = status.st_size - (int64_t)file->header_bytes;
    int64_t data_bytes = view_size_bytes(&file->header.view);
    return file->present_bytes >= data_bytes ||
           error_set(err, ERROR_BAD_REQUEST, "it is cut short, with %" PRId64 " of %" PRId64 " bytes of data",
                     file->present_bytes, data_bytes);
}

bool npy_file_read(const struct npy_file *file, struct allocator *allocator, struct view *view, struct error *err)
{
    *view = file->header.view;
    size_t data_bytes = (size_t)view_size_bytes(view);
    view->blob = blob_allocate(allocator, data_bytes, err);
    if (!view->blob || !read_at(file->fd, view->blob->data, data_bytes, file->header_bytes, err))
        return false;
    if (file->header.big_endian)
        npy_swap_bytes(view);
    return true;
}

/* Each step may be refused, and the file is private until then. */
void file_copy_access(int fd, const struct stat *old)
{
    if (fchown(fd, old->st_uid, old->st_gid) != 0)
        (void)!fchown(fd, (uid_t)-1, old->st_gid);
    fchmod(fd, old->st_mode & ACCESSPERMS);
}

bool npy_file_read_places(const struct npy_file *file, const struct interval *places, int64_t count, char *bytes)
{
    errno = EIO; /* for a file that is cut short */
    for (const struct interval *place = places; place < places + count; bytes += place->end - place->first, place++)
        if (!read_at(file->fd, bytes, (size_t)(place->end - place->first), file->header_bytes + (size_t)place->first,
                     &(struct error){0}))
            return false;
    return true;
}

bool npy_file_write_places(const struct npy_file *file, const struct interval *places, int64_t count, const char *bytes)
{
    for (const struct interval *place = places; place < places + count; bytes += place->end - place->first, place++)
        if (!file_write_at(file->fd, bytes, (size_t)(place->end - place->first),
                           file->header_bytes + (size_t)place->first))
            return false;
    return true;
}

bool npy_file_write(int fd, const struct view *view, const struct patch *patch)
{
    char header[NPY_WRITTEN_HEADER_MAX_BYTES];
    const struct npy_file file = {fd, .header_bytes = npy_write_header(view, header)};
    blob_hold(view->blob, HOLD_LONG);
    bool ok = file_write_at(fd, header, file.header_bytes, 0) &&
              file_write_at(fd, view->blob->data, (size_t)view_size_bytes(view), file.header_bytes);
    blob_end_hold(view->blob, HOLD_LONG);
    return ok && (!patch || npy_file_write_places(&file, patch->places, patch->place_count, patch->bytes->data));
}

bool npy_file_holds(const struct npy_file *file, const struct view *view)
{
    const struct view *old = &file->header.view;
    return old->dtype == view->dtype && !file->header.big_endian && view_is_contiguous(old) &&
           old->rank == view->rank && memcmp(old->shape, view->shape, (size_t)view->rank * sizeof *view->shape) == 0;
}

bool npy_file_can_extend(const struct npy_file *file, const struct view *view)
{
    char header[NPY_WRITTEN_HEADER_MAX_BYTES];
    return npy_write_growing_header(view, header, file->header_bytes);
}

bool npy_file_extend(const struct npy_file *file, const struct view *view)
{
    _Static_assert(NPY_WRITTEN_HEADER_MAX_BYTES <= 512,
                   "a header fits in a sector, which a disk writes whole or not at all");
    char header[NPY_WRITTEN_HEADER_MAX_BYTES];
    size_t old_bytes = (size_t)view_size_bytes(&file->header.view);
    size_t added_bytes = (size_t)view_size_bytes(view) - old_bytes;
    size_t old_end = file->header_bytes + old_bytes;
    if ((file->present_bytes == (int64_t)old_bytes || ftruncate(file->fd, (off_t)old_end) == 0) &&
        file_write_at(file->fd, (const char *)view->blob->data + old_bytes, added_bytes, old_end) &&
        fdatasync(file->fd) == 0 && npy_write_growing_header(view, header, file->header_bytes) &&
        file_write_at(file->fd, header, file->header_bytes, 0))
        return true;
    int error_number = errno;
    (void)!ftruncate(file->fd, (off_t)old_end); /* if this fails too, the header still leaves those bytes out */
    errno = error_number;
    return false;
}
