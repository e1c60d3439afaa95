/* `out`: the view of a region that receives the result. */
#include "base/arith.h"
#include "wire/draft.h"
#include "wire/literal.h"

static bool refuse_form(struct error *err)
{
    return error_set(
        err, ERROR_BAD_REQUEST,
        "out must be {\"region\": ID}, or a view such as {\"region\": ID, \"dtype\": \"f32\", \"shape\": [2, 3]}");
}

/* The result's type is not known yet, so the region is taken as bytes. */
static bool set_shapeless(struct source *out, const struct json *json, const cJSON *object, struct error *err)
{
    static const char *const names[] = {"region", "offset_bytes"};
    const cJSON *fields[COUNT_OF(names)] = {0};
    if (!source_check_absent(out, err) ||
        !json_members(object, names, COUNT_OF(names), fields, "an out with no shape", err))
        return false;
    if (!fields[0] || json_single_kind(json, fields[0]) != JSON_STRING ||
        !text_to_string(json_single_text(json, fields[0]), out->name, sizeof out->name))
        return error_set(err, ERROR_BAD_REQUEST, "the region of out must be an id from /v1/regions");
    struct scalar offset = scalar_from_integer(0);
    if (fields[1] &&
        (!literal_parse(json_single_text(json, fields[1]), &offset) || !offset.is_integer || offset.integer < 0))
        return error_set(err, ERROR_BAD_REQUEST, "the offset_bytes of out must be a whole number from 0 up");
    out->kind = SOURCE_REGION;
    out->dtype = DTYPE_I8;
    out->layout.offset = offset.integer;
    return true;
}

bool draft_set_out_json(struct draft *draft, const struct json *json, const cJSON *value, struct error *err)
{
    if (json_kind(json, value) == JSON_NULL)
        return true;
    if (!cJSON_GetObjectItemCaseSensitive(value, "region"))
        return refuse_form(err);
    if (!cJSON_GetObjectItemCaseSensitive(value, "shape"))
        return set_shapeless(&draft->out, json, value, err);
    return source_set_json(&draft->out, json, value, draft->allocator, err) &&
           (draft->out.kind == SOURCE_REGION || refuse_form(err));
}

bool draft_set_out_text(struct draft *draft, struct text text, struct error *err)
{
    char terminated[1024];
    struct json json;
    if (!text.at || !text_to_string(text, terminated, sizeof terminated) || !strchr(terminated, '{'))
        return refuse_form(err);
    if (!json_parse(&json, text_of(terminated), "out", draft->allocator, err))
        return false;
    bool is_set = draft_set_out_json(draft, &json, json.root, err);
    json_release(&json);
    return is_set;
}

bool draft_take_out(struct draft *draft, struct request *request, struct error *err)
{
    if (!source_resolve(&draft->out, (struct plain_type){0}, &draft->matrices, draft->allocator, err) ||
        !source_take(&draft->out, DTYPE_NONE, draft->allocator, &request->out, err))
        return false;
    request->is_out_shapeless = request->out.blob && !draft->out.layout.has_shape;
    if (request->is_out_shapeless) {
        request->out.offset = draft->out.layout.offset;
        request->out.shape[0] = max_i64(request->out.shape[0] - request->out.offset, 0);
    }
    return true;
}
