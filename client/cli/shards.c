/* Shards are commonly larger than a request may be, so each tensor travels as a safetensors file of its own. */
#include "shards.h"

#include <cjson/cJSON.h>
#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arguments.h"
#include "common.h"
#include "files.h"
#include "report.h"

#define INDEX_NAME "model.safetensors.index.json"
#define LFS_POINTER "version https://git-lfs"
#define STORABLE_TYPES " F16 BF16 F32 F64 C64 I8 I16 I32 I64 U8 U16 U32 U64 BOOL "

struct tensor {
    const char *key, *shard, *bytes;
    size_t size_bytes;
    cJSON *description;
};

struct model {
    const char *folder;
    cJSON *index;  /* or NULL */
    cJSON *shards; /* by file name, a list that gets the file's header */
    struct tensor *tensors;
    size_t count;
};

static const char *path_of(const struct model *model, const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", model->folder, name);
    return path;
}

static bool add_shard(struct model *model, const char *name)
{
    return json_member(model->shards, name) || cJSON_AddArrayToObject(model->shards, name) || complain("out of memory");
}

static bool list_by_index(struct model *model)
{
    const char *path = path_of(model, INDEX_NAME);
    struct matmul_operand file;
    if (!input_read_file(&file, path))
        return false;
    model->index = cJSON_ParseWithLength(file.file, file.file_bytes);
    const cJSON *map = json_member(model->index, "weight_map");
    if (!cJSON_IsObject(map))
        return complain("%s is not JSON with a weight_map", path);
    for (const cJSON *entry = map->child; entry; entry = entry->next)
        if (cJSON_IsString(entry) ? !add_shard(model, entry->valuestring)
                                  : !complain("%s names no file for '%s'", path, entry->string))
            return false;
    return true;
}

/* A name such as model-00002-of-00003.safetensors says which others there must be. Some count from zero. */
static bool check_siblings(const struct model *model, const char *name)
{
    const char *tail = strstr(name, "-of-"), *number = tail;
    while (number && number > name && strchr("0123456789", number[-1]))
        number--;
    long total = number == tail ? 0 : strtol(tail + strlen("-of-"), NULL, 10);
    for (long i = 0, last = total; i <= last && total > 0; i++) {
        char sibling[NAME_MAX + 32];
        snprintf(sibling, sizeof sibling, "%.*s%0*ld%s", (int)(number - name), name, (int)(tail - number), i, tail);
        bool exists = access(path_of(model, sibling), F_OK) == 0;
        last -= i == 0 && exists;
        if (i > 0 && !exists)
            return complain("the shard %s is missing", path_of(model, sibling));
    }
    return true;
}

static bool list_by_name(struct model *model)
{
    DIR *folder = opendir(model->folder);
    if (!folder)
        return complain("cannot read %s: %s", model->folder, strerror(errno));
    bool is_listed = true;
    for (const struct dirent *entry; is_listed && (entry = readdir(folder));)
        if (*entry->d_name != '.' && has_extension(entry->d_name, ".safetensors"))
            is_listed = check_siblings(model, entry->d_name) && add_shard(model, entry->d_name);
    closedir(folder);
    return is_listed;
}

static bool add_tensor(struct model *model, const char *shard, cJSON *description, const char *data, size_t data_bytes)
{
    const cJSON *offsets = json_member(description, "data_offsets");
    double start = cJSON_GetNumberValue(cJSON_GetArrayItem(offsets, 0)),
           end = cJSON_GetNumberValue(cJSON_GetArrayItem(offsets, 1));
    const char *key = description->string, *dtype = json_text(description, "dtype"), *path = path_of(model, shard);
    if (!dtype || !(start >= 0 && start <= end))
        return complain("'%s' in %s needs a dtype and data_offsets", key, path);
    if (end > (double)data_bytes)
        return complain("%s is cut short: '%s' ends at byte %.0f of %zu", path, key, end, data_bytes);
    char word[32];
    snprintf(word, sizeof word, " %s ", dtype);
    if (!strstr(STORABLE_TYPES, word))
        return complain("'%s' in %s has the type %s, which cannot be stored; convert it to BF16, F16 or F32", key, path,
                        dtype);
    struct tensor *tensors = reallocarray(model->tensors, model->count + 1, sizeof *tensors);
    if (!tensors)
        return complain("out of memory");
    model->tensors = tensors;
    tensors[model->count++] = (struct tensor){key, shard, data + (size_t)start, (size_t)(end - start), description};
    return true;
}

/* A file is the length of its header, that header in JSON, and the data. */
static bool read_shard(struct model *model, cJSON *shard)
{
    const char *path = path_of(model, shard->string);
    struct matmul_operand file;
    if (!input_read_file(&file, path))
        return false;
    if (file.file_bytes > strlen(LFS_POINTER) && memcmp(file.file, LFS_POINTER, strlen(LFS_POINTER)) == 0)
        return complain("%s is a Git LFS pointer; fetch the file with git lfs pull", path);
    uint64_t header_bytes = UINT64_MAX;
    if (file.file_bytes > sizeof header_bytes)
        header_bytes = le64toh(*(const uint64_t *)file.file);
    const char *text = (const char *)file.file + sizeof header_bytes;
    size_t rest_bytes = file.file_bytes - sizeof header_bytes;
    cJSON *header =
        header_bytes < file.file_bytes && header_bytes <= rest_bytes ? cJSON_ParseWithLength(text, header_bytes) : NULL;
    if (!header || !cJSON_AddItemToArray(shard, header) || !cJSON_IsObject(header))
        return complain("%s is not a safetensors file, or is cut short in its header", path);
    for (cJSON *each = header->child; each; each = each->next)
        if (strcmp(each->string, "__metadata__") != 0 &&
            !add_tensor(model, shard->string, each, text + header_bytes, rest_bytes - header_bytes))
            return false;
    return true;
}

/* As the daemon names them, with a dot for each slash. */
static int compare_keys(const void *first, const void *second)
{
    const char *a = ((const struct tensor *)first)->key, *b = ((const struct tensor *)second)->key;
    for (;; a++, b++) {
        int difference = (*a == '/' ? '.' : *a) - (*b == '/' ? '.' : *b);
        if (difference || !*a)
            return difference;
    }
}

static bool read_model(struct model *model)
{
    if (!(access(path_of(model, INDEX_NAME), F_OK) == 0 ? list_by_index(model) : list_by_name(model)))
        return false;
    for (cJSON *shard = model->shards->child; shard; shard = shard->next)
        if (!read_shard(model, shard))
            return false;
    if (model->count == 0)
        return complain("%s has no .safetensors file with a tensor", model->folder);
    qsort(model->tensors, model->count, sizeof *model->tensors, compare_keys);
    for (const struct tensor *each = model->tensors + 1; each < model->tensors + model->count; each++)
        if (compare_keys(each - 1, each) == 0)
            return complain("both %s and %s hold '%s'; keep one version of the model in %s", each[-1].shard,
                            each->shard, each->key, model->folder);
    for (const cJSON *entry = json_first(model->index, "weight_map"); entry; entry = entry->next)
        if (!bsearch(&(struct tensor){.key = entry->string}, model->tensors, model->count, sizeof *model->tensors,
                     compare_keys))
            return complain("%s lacks '%s', which the index lists", path_of(model, entry->valuestring), entry->string);
    return true;
}

/* Sends a file with that tensor alone. Returns why that failed, or NULL. */
static const char *put_tensor(struct matmul_client *client, const char *prefix, const struct tensor *tensor,
                              const char *const *options)
{
    cJSON *offsets = json_member(tensor->description, "data_offsets"), *header = cJSON_CreateObject();
    cJSON_SetNumberHelper(offsets->child, 0);
    cJSON_SetNumberHelper(offsets->child->next, (double)tensor->size_bytes);
    char *text = cJSON_AddItemReferenceToObject(header, tensor->key, tensor->description)
                     ? cJSON_PrintUnformatted(header)
                     : NULL;
    uint64_t header_bytes = text ? strlen(text) : 0, length = htole64(header_bytes);
    size_t size_bytes = sizeof length + header_bytes + tensor->size_bytes;
    char *file = text ? malloc(size_bytes) : NULL;
    if (file)
        memcpy(mempcpy(mempcpy(file, &length, sizeof length), text, header_bytes), tensor->bytes, tensor->size_bytes);
    free(text);
    cJSON_Delete(header);
    if (!file)
        return "out of memory";
    bool is_stored =
        matmul_put(client, prefix, &(struct matmul_operand){.file = file, .file_bytes = size_bytes}, options);
    free(file);
    return is_stored ? NULL : matmul_error(client)->text;
}

bool shards_put(struct matmul_client *client, const char *prefix, const char *folder, const char *const *options,
                bool shows_progress)
{
    static struct model model; /* kept until the exit, as operands are */
    model = (struct model){.folder = folder, .shards = cJSON_CreateObject()};
    if (!model.shards || !read_model(&model))
        return complain("nothing was stored");
    int64_t sent_bytes = 0, total_bytes = 0;
    for (size_t i = 0; i < model.count; i++)
        total_bytes += (int64_t)model.tensors[i].size_bytes;
    struct progress progress = {0};
    matmul_set_progress(client, NULL, NULL);
    for (size_t i = 0; i < model.count; i++) {
        const struct tensor *tensor = &model.tensors[i];
        if (shows_progress)
            progress_show(&progress, sent_bytes, total_bytes, 0, 0);
        const char *failure = put_tensor(client, prefix, tensor, options);
        if (failure) {
            progress_clear(&progress);
            complain("'%s' in %s: %s", tensor->key, tensor->shard, failure);
            return i == 0 ? complain("0 of %zu tensors were stored", model.count)
                          : complain("only %zu of %zu tensors were stored; put the folder again, or run: matmul rm "
                                     "--prefix %s.",
                                     i, model.count, prefix);
        }
        sent_bytes += (int64_t)tensor->size_bytes;
    }
    progress_clear(&progress);
    return true;
}
