/* The folder in which lasting matrices are kept, each as NAME.npy: the operator's at the top, and other callers' in
   callers/CALLER/. Any thread may use it, but only one at a time for each name. */
#pragma once

#include "base/caller.h"
#include "base/patch.h"
#include "request/request.h"
#include "store/foreign.h"

struct data_dir;

/* Creates the folder if its parent exists. A writable one is locked; a read-only one may be shared. */
struct data_dir *data_dir_open(const char *path, struct error *err);
void data_dir_close(struct data_dir *dir);

struct data_dir_loader {
    struct allocator *allocator;
    struct callers *callers;
    /* Called with a file's header, before its data is read. A failure ends the load. */
    bool (*admit)(void *context, struct caller *owner, const char *name, int64_t size_bytes, struct error *err);
    /* Called with a compact view of a computable type, which it may retain. A failure ends the load. */
    bool (*keep)(void *context, struct caller *owner, const char *name, const struct view *view,
                 struct file_stamp stamp, struct error *err);
    void *context;
};

/* Loads every matrix, logs and skips other files, and removes what interrupted writes left behind. */
bool data_dir_load(struct data_dir *dir, const struct data_dir_loader *loader, struct error *err);

struct data_dir_change {
    struct caller *owner; /* the same for all changes in one call */
    const char *name;
    const struct view *view;   /* NULL removes the file */
    struct file_stamp *stamp;  /* updated to describe the new file */
    bool displaces;            /* a foreign file is moved aside; otherwise it is a conflict */
    const struct patch *patch; /* to the view, for an overwrite; otherwise NULL */
};

/* Makes all of the changes or none, even across a crash. *is_changed says which. On success they are durable. */
bool data_dir_change(struct data_dir *top, const struct data_dir_change *changes, int count, bool *is_changed,
                     struct error *err);

/* The same for one file that holds the view's first old_rows. It takes the change's patch, or without one the view's
   other rows, in place where it can. */
bool data_dir_edit(struct data_dir *top, const struct data_dir_change *change, int64_t old_rows, bool *is_changed,
                   struct error *err);
