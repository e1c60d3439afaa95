/* The folder in which lasting matrices are kept, each as NAME.npy: the operator's at the top, and other callers' in
 * callers/CALLER/. Any thread, but one at a time for each name. */
#pragma once

#include "base/caller.h"
#include "request/request.h"
#include "store/foreign.h"

struct data_dir;

/* Creates the folder if its parent exists. A writable one is locked; a read-only one may be shared. */
struct data_dir *data_dir_open(const char *path, struct error *err);
void data_dir_close(struct data_dir *dir);

struct data_dir_loader {
    struct allocator *allocator;
    struct callers *callers;
    /* Asked from a file's header, before its data is read. Failing ends the load. */
    bool (*admit)(void *context, struct caller *owner, const char *name, int64_t size_bytes, struct error *err);
    /* Given a compact view of a computable type, which it may retain. Failing ends the load. */
    bool (*keep)(void *context, struct caller *owner, const char *name, const struct view *view,
                 struct file_stamp stamp, struct error *err);
    void *context;
};

/* Loads every matrix, logs and skips all else, and removes what interrupted writes left. */
bool data_dir_load(struct data_dir *dir, const struct data_dir_loader *loader, struct error *err);

struct data_dir_change {
    struct caller *owner; /* the same for all that are made together */
    const char *name;
    const struct view *view;  /* NULL removes the file */
    struct file_stamp *stamp; /* is kept up to date */
    bool displaces;           /* a foreign file is moved aside; otherwise it is a conflict */
};

/* Makes all of the changes or none, even across a crash. On success they are durable. *is_changed says which it was. */
bool data_dir_change(struct data_dir *top, const struct data_dir_change *changes, int count, bool *is_changed,
                     struct error *err);

/* The same for one file that has the view's first old_rows. It gains the others in place, where it can. */
bool data_dir_append(struct data_dir *top, const struct data_dir_change *change, int64_t old_rows, bool *is_changed,
                     struct error *err);
