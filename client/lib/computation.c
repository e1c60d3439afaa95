#include "computation.h"

#include <cjson/cJSON.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_absent(const struct matmul_operand *operand)
{
    return !operand->array && !operand->name && !operand->file;
}

bool matmul_source_open(struct matmul_client *client, const struct matmul_operand *operand, const char *label,
                        struct source *source)
{
    if (!!operand->array + !!operand->name + !!operand->file != 1)
        return client_fail(client, "usage", "%s needs exactly one of array, name and file", label);
    if (!operand->array) {
        *source = (struct source){.data = operand->name ? operand->name : operand->file,
                                  .data_bytes = operand->name ? strlen(operand->name) : operand->file_bytes};
        snprintf(source->label, sizeof source->label, "%s", label);
        if (operand->file)
            matmul_array_in_file(operand->file, operand->file_bytes, &source->array);
        return true;
    }
    *source = (struct source){.data = operand->array->data, .array = *operand->array};
    snprintf(source->label, sizeof source->label, "%s", label);
    if (!matmul_array_size(operand->array, &source->data_bytes) || (source->data_bytes > 0 && !source->data))
        return client_fail(client, "usage", "%s needs a dtype, at most %d extents of zero or more, and data", label,
                           MATMUL_MAX_AXES);
    source->header_bytes = matmul_array_write_header(operand->array, source->header);
    return true;
}

static bool has_option(const char *const *options, const char *prefix)
{
    for (; options && *options; options++)
        if (strncmp(*options, prefix, strlen(prefix)) == 0)
            return true;
    return false;
}

/* Enough to notice small operands with a large product. */
static double guess_result_bytes(const struct matmul_array *a, const struct matmul_array *b)
{
    if (a->rank < 2 || b->rank < 2)
        return 0;
    return (double)a->shape[a->rank - 2] * (double)b->shape[b->rank - 1] * (double)matmul_dtype_size(a->dtype);
}

static bool begin(struct matmul_client *client, const char *route, const char *const *options, size_t most_parts,
                  struct computation *computation)
{
    *computation = (struct computation){.route = route,
                                        .options = options,
                                        .parts = calloc(most_parts, sizeof *computation->parts),
                                        .has_format = has_option(options, "format=") || has_option(options, "store="),
                                        .may_be_dry = has_option(options, "dry_run="),
                                        .has_indices = has_option(options, "top_k="),
                                        .stores = has_option(options, "store=")};
    return computation->parts || client_fail(client, "out_of_memory", "out of memory");
}

static bool add_part(struct matmul_client *client, const struct matmul_operand *operand, const char *label,
                     struct computation *computation)
{
    return matmul_source_open(client, operand, label, &computation->parts[computation->part_count++]);
}

static bool add_text(struct matmul_client *client, const char *text, const char *label, struct computation *computation)
{
    return add_part(client, &(struct matmul_operand){.file = text, .file_bytes = strlen(text)}, label, computation);
}

bool matmul_computation_of_call(struct matmul_client *client, const struct matmul_call *call,
                                struct computation *computation)
{
    static const char *const routes[] = {"/v1/matmul", "/v1/add", "/v1/einsum", "/v1/search"};
    *computation = (struct computation){0};
    if (call->operation > MATMUL_SEARCH)
        return client_fail(client, "usage", "there is no operation %d", (int)call->operation);
    bool is_search = call->operation == MATMUL_SEARCH;
    if (!begin(client, routes[call->operation], call->options, 3, computation) ||
        !add_part(client, &call->a, "a", computation) || !add_part(client, &call->b, "b", computation) ||
        (!is_absent(&call->c) && !add_part(client, &call->c, is_search ? "mask" : "c", computation)))
        return false;
    struct source *parts = computation->parts;
    parts[2].is_addend = !is_search;
    computation->has_indices |= is_search;
    computation->expected_bytes = is_search ? 0 : guess_result_bytes(&parts[0].array, &parts[1].array);
    return true;
}

bool matmul_computation_of_einsum(struct matmul_client *client, const struct matmul_einsum *einsum,
                                  struct computation *computation)
{
    *computation = (struct computation){0};
    if (!einsum->equation || !einsum->operands || einsum->operand_count < 1)
        return client_fail(client, "usage", "an einsum needs an equation and at least one operand");
    if (!begin(client, "/v1/einsum", einsum->options, (size_t)einsum->operand_count + 1, computation) ||
        !add_text(client, einsum->equation, "equation", computation))
        return false;
    for (int i = 0; i < einsum->operand_count; i++)
        if (!add_part(client, &einsum->operands[i], "operands", computation))
            return false;
    if (einsum->operand_count > 1)
        computation->expected_bytes =
            guess_result_bytes(&computation->parts[1].array, &computation->parts[einsum->operand_count].array);
    return true;
}

/* Text that cannot be read here is left for the daemon to explain. */
static void look_at_last_step(const char *json, struct computation *computation)
{
    cJSON *document = cJSON_Parse(json);
    computation->is_whole_body = cJSON_IsObject(document) && computation->part_count == 1;
    const cJSON *list = cJSON_IsObject(document) ? cJSON_GetObjectItemCaseSensitive(document, "steps") : document;
    for (const cJSON *step = list ? list->child : NULL; step; step = step->next)
        computation->stores |= cJSON_HasObjectItem(step, "store");
    const cJSON *last = cJSON_GetArrayItem(list, cJSON_GetArraySize(list) - 1);
    computation->has_format |= cJSON_IsString(cJSON_GetObjectItemCaseSensitive(last, "store")) ||
                               cJSON_IsString(cJSON_GetObjectItemCaseSensitive(document, "format"));
    const char *op = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(last, "op"));
    computation->has_indices =
        cJSON_IsNumber(cJSON_GetObjectItemCaseSensitive(last, "top_k")) || (op && strcmp(op, "search") == 0);
    cJSON_Delete(document);
}

bool matmul_computation_of_steps(struct matmul_client *client, const struct matmul_steps *steps,
                                 struct computation *computation)
{
    *computation = (struct computation){0};
    if (!steps->json || steps->input_count < 0 || (steps->input_count > 0 && !steps->inputs))
        return client_fail(client, "usage", "steps need their JSON, and as many inputs as input_count says");
    if (!begin(client, "/v1/steps", steps->options, (size_t)steps->input_count + 1, computation) ||
        !add_text(client, steps->json, "steps", computation))
        return false;
    for (int i = 0; i < steps->input_count; i++) {
        const struct matmul_input *input = &steps->inputs[i];
        char label[PART_LABEL_BYTES];
        if (!input->name || snprintf(label, sizeof label, "inputs[%s]", input->name) >= (int)sizeof label)
            return client_fail(client, "usage", "an input needs a name such as a stored matrix may have");
        if (!add_part(client, &input->operand, label, computation))
            return false;
    }
    look_at_last_step(steps->json, computation);
    return true;
}
