/* The handwritten document has two members that are not OpenAPI, and that are removed here. "x-operation" holds what
   the routes of all operations share, and a route's "x-errors" lists the statuses of its errors.

   cJSON takes NULL for any object and then does nothing, so a lack of memory is checked once, at the end. */
#include "wire/request/openapi.h"

#include <cjson/cJSON.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "wire/request/options.h"

enum { KEY_MAX_BYTES = 96 };

/* These two find a member, or add an empty one. */
static cJSON *object_at(cJSON *parent, const char *key)
{
    cJSON *found = cJSON_GetObjectItemCaseSensitive(parent, key);
    return found ? found : cJSON_AddObjectToObject(parent, key);
}

static cJSON *array_at(cJSON *parent, const char *key)
{
    cJSON *found = cJSON_GetObjectItemCaseSensitive(parent, key);
    return found ? found : cJSON_AddArrayToObject(parent, key);
}

/* Adds the item to an object or, with no key, to an array. Returns it, or frees it and returns NULL. */
static cJSON *add(cJSON *parent, const char *key, cJSON *item)
{
    if (key ? cJSON_AddItemToObject(parent, key, item) : cJSON_AddItemToArray(parent, item))
        return item;
    cJSON_Delete(item);
    return NULL;
}

static cJSON *component(cJSON *document, const char *section, const char *name)
{
    return object_at(object_at(object_at(document, "components"), section), name);
}

static cJSON *reference(const char *section, const char *name)
{
    char pointer[2 * KEY_MAX_BYTES];
    snprintf(pointer, sizeof pointer, "#/components/%s/%s", section, name);
    cJSON *object = cJSON_CreateObject();
    cJSON_AddStringToObject(object, "$ref", pointer);
    return object;
}

/* A reference to the schema of an option's values. The schema of one with words is made on its first use. */
static cJSON *option_schema(cJSON *document, const struct option_rule *rule)
{
    static const char *const syntax_models[] = {
        [SYNTAX_FLAG] = "Flag",      [SYNTAX_COMPLEX] = "Scalar",       [SYNTAX_POSITIVE] = "Positive",
        [SYNTAX_RAW_SIZE] = "Count", [SYNTAX_COUNT] = "PositiveCount",  [SYNTAX_DTYPE] = "Dtype",
        [SYNTAX_DEVICE] = "Count",   [SYNTAX_WORK_GROUP] = "WorkGroup", [SYNTAX_RANGE] = "Range",
        [SYNTAX_TEXT] = "Text"};
    const char *const *words = rule->words + (rule->syntax == SYNTAX_FLAG ? 2 : 0); /* past false and true */
    const char *model = rule->model ? rule->model : *words ? rule->name : syntax_models[rule->syntax];
    cJSON *schema = component(document, "schemas", model);
    if (*words && cJSON_GetArraySize(schema) == 0) {
        if (rule->syntax != SYNTAX_WORD) {
            cJSON *choices = array_at(schema, "anyOf");
            schema = add(choices, NULL, cJSON_CreateObject());
            add(choices, NULL, reference("schemas", syntax_models[rule->syntax]));
        }
        cJSON_AddStringToObject(schema, "type", "string");
        for (; *words; words++)
            add(array_at(schema, "enum"), NULL, cJSON_CreateString(*words));
    }
    return reference("schemas", model);
}

/* NULL past the last. */
static const struct operand_rule *operand_rule(const struct operation *operation, enum operand operand)
{
    return operation && operand < operation_operand_count(operation) ? &operation->operands[operand] : NULL;
}

static void add_parameter(cJSON *parameters, const char *name, const char *description, cJSON *schema)
{
    cJSON *parameter = add(parameters, NULL, cJSON_CreateObject());
    cJSON_AddStringToObject(parameter, "name", name);
    cJSON_AddStringToObject(parameter, "in", "query");
    cJSON_AddStringToObject(parameter, "description", description);
    add(parameter, "schema", schema);
}

static void add_parameters(cJSON *document, cJSON *parameters, const struct options *options)
{
    const struct operand_rule *operand;
    for (enum operand i = OPERAND_A; (operand = operand_rule(options->operation, i)); i++)
        add_parameter(parameters, operand->name,
                      operand->summary ? operand->summary : "A stored matrix to use as this operand",
                      reference("schemas", operand->is_number ? "NumberOrName" : "Name"));
    for (int option = 0; option < OPTION_COUNT; option++) {
        const struct option_rule *rule = options_rule(options, option);
        if (rule)
            add_parameter(parameters, rule->name, rule->summary,
                          option == OPTION_OUT ? reference("schemas", "OutText") : option_schema(document, rule));
    }
}

/* Adds to a body's schema the operands, each an `operand_model`, and the options that come before `option_end`.
   It keeps the fields that it has, so that one schema can gather those of several operations. */
static void add_fields(cJSON *document, const char *model, const struct options *options, const char *operand_model,
                       int option_end)
{
    cJSON *schema = component(document, "schemas", model);
    if (cJSON_GetArraySize(schema) == 0)
        cJSON_AddStringToObject(schema, "type", "object");
    cJSON *fields = object_at(schema, "properties");
    const struct operand_rule *operand;
    for (enum operand i = OPERAND_A; (operand = operand_rule(options->operation, i)); i++)
        if (!cJSON_HasObjectItem(fields, operand->name))
            add(fields, operand->name, reference("schemas", operand_model));
    if (options->operation && options->operation->count_factors && !cJSON_HasObjectItem(fields, "operands"))
        add(fields, "operands", reference("schemas", strcmp(operand_model, "Part") == 0 ? "Parts" : "Operands"));
    for (int option = 0; option < option_end; option++) {
        const struct option_rule *rule = options_rule(options, option);
        if (rule && rule->syntax != SYNTAX_RAW_SIZE && !cJSON_HasObjectItem(fields, rule->name))
            cJSON_AddStringToObject(add(fields, rule->name, option_schema(document, rule)), "description",
                                    rule->summary);
    }
}

/* Adds an operation's own route to `path`, and the operation to those that a step may name. */
static void add_operation(cJSON *document, cJSON *path, const struct options *options)
{
    const struct operation *operation = options->operation;
    cJSON *entry = add(path, "post", cJSON_Duplicate(object_at(document, "x-operation"), true));
    cJSON_AddStringToObject(entry, "operationId", operation->name);
    cJSON_AddStringToObject(entry, "summary", operation->summary);
    cJSON_AddStringToObject(entry, "description", operation->description);

    char form_model[KEY_MAX_BYTES];
    snprintf(form_model, sizeof form_model, "%sForm", operation->model);
    cJSON *bodies = object_at(object_at(entry, "requestBody"), "content");
    add(object_at(bodies, "application/json"), "schema", reference("schemas", operation->model));
    add(object_at(bodies, "application/json"), "example", cJSON_Parse(operation->example));
    add(object_at(bodies, "multipart/form-data"), "schema", reference("schemas", form_model));
    add_fields(document, operation->model, options, "Operand", OPTION_COUNT);
    add_fields(document, form_model, options, "Part", OPTION_COUNT);

    add(array_at(component(document, "schemas", "StepOp"), "enum"), NULL, cJSON_CreateString(operation->name));
    add_fields(document, "Step", options, "Operand", STEP_OPTION_END);
}

static void add_route(cJSON *document, const struct openapi_route *route)
{
    cJSON *path = object_at(object_at(document, "paths"), route->path);
    if (cJSON_HasObjectItem(path, "$ref")) /* another name for a path that is described elsewhere */
        return;
    const struct options options = {.goal = route->goal, .operation = route->operation};
    if (route->goal == DECODE_INFERENCE) {
        add_fields(document, "Options", &options, "Name", OPTION_COUNT);
    } else if (route->goal == DECODE_REGION) {
        add_fields(document, "RegionOrder", &options, "Operand", OPTION_COUNT);
    } else if (route->goal == DECODE_STEPS) {
        add_fields(document, "Steps", &options, "Operand", OPTION_COUNT);
        add_fields(document, "StepsForm", &options, "Part", OPTION_COUNT);
    } else if (route->operation) {
        add_operation(document, path, &options);
    }
    char key[KEY_MAX_BYTES] = "";
    for (size_t i = 0; route->method[i]; i++)
        key[i] = (char)tolower(route->method[i]);
    cJSON *entry = object_at(path, key);
    if (route->has_options)
        add_parameters(document, array_at(entry, "parameters"), &options);
    if (route->is_public)
        cJSON_AddArrayToObject(entry, "security");
    for (const cJSON *status = cJSON_GetArrayItem(array_at(entry, "x-errors"), 0); status; status = status->next) {
        snprintf(key, sizeof key, "%d", status->valueint);
        add(object_at(entry, "responses"), key, reference("responses", key));
    }
    cJSON_DeleteItemFromObject(entry, "x-errors");
}

/* Makes one response for each status, which lists the codes that share that status. */
static void add_errors(cJSON *document)
{
    cJSON *code = object_at(object_at(component(document, "schemas", "Problem"), "properties"), "code");
    for (const struct error_kind *kind = error_kinds + ERROR_NONE + 1; kind < error_kinds + ERROR_CODE_COUNT; kind++) {
        add(array_at(code, "enum"), NULL, cJSON_CreateString(kind->name));
        char status[KEY_MAX_BYTES], description[512];
        snprintf(status, sizeof status, "%u", kind->status);
        cJSON *response = component(document, "responses", status);
        cJSON *earlier = cJSON_DetachItemFromObject(response, "description");
        snprintf(description, sizeof description, "%s%s%s: %s", earlier ? earlier->valuestring : "",
                 earlier ? ". " : "", kind->name, kind->meaning);
        cJSON_AddStringToObject(response, "description", description);
        if (!earlier)
            add(object_at(object_at(response, "content"), "application/problem+json"), "schema",
                reference("schemas", "Problem"));
        cJSON_Delete(earlier);
    }
}

void openapi_write(struct writer *writer, const char *handwritten, const struct openapi_route *routes, int route_count)
{
    errno = 0;
    cJSON *document = cJSON_Parse(handwritten);
    for (int i = 0; i < route_count; i++)
        add_route(document, &routes[i]);
    add_errors(document);
    cJSON_DeleteItemFromObject(document, "x-operation");
    char *text = cJSON_PrintUnformatted(document);
    if (text && errno != ENOMEM)
        write_json(writer, NULL, text);
    else
        (void)error_out_of_memory(&writer->failure);
    cJSON_free(text);
    cJSON_Delete(document);
}
