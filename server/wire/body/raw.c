/* Streams a raw body into its operands. Only its length tells whether it includes c, which has the result's type. */
#include "wire/body/raw.h"

#include "base/arith.h"

bool raw_is_requested(const struct options *options)
{
    return options->given[OPTION_M] || options->given[OPTION_N] || options->given[OPTION_K];
}

static struct view matrix_view(enum dtype dtype, int64_t rows, int64_t columns, bool transposed)
{
    return view_contiguous(dtype, 2, transposed ? (int64_t[]){columns, rows} : (int64_t[]){rows, columns});
}

static bool refuse_length(const struct raw *raw, const char *relation, int64_t size_bytes, struct error *err)
{
    return error_set(err, ERROR_BAD_REQUEST,
                     "the raw body has %s%lld bytes, but m, n, k and dtype call for %lld, or %lld with c as %s",
                     relation, (long long)size_bytes, (long long)raw->required_bytes,
                     (long long)saturating_add(raw->required_bytes, raw->c_bytes),
                     dtype_name(raw->views[OPERAND_C].dtype));
}

static bool check_length(const struct raw *raw, int64_t size_bytes, struct error *err)
{
    return size_bytes == raw->required_bytes || size_bytes - raw->required_bytes == raw->c_bytes ||
           refuse_length(raw, "", size_bytes, err);
}

bool raw_init(struct raw *raw, struct draft *draft, struct error *err)
{
    const struct options *options = &draft->options;
    const bool *given = options->given;
    if (!given[OPTION_M] || !given[OPTION_N] || !given[OPTION_K] || !given[OPTION_DTYPE])
        return error_set(err, ERROR_BAD_REQUEST, "a raw body needs m, n, k and dtype in the query; missing:%s%s%s%s",
                         given[OPTION_M] ? "" : " m", given[OPTION_N] ? "" : " n", given[OPTION_K] ? "" : " k",
                         given[OPTION_DTYPE] ? "" : " dtype");
    const struct scalar *values = options->values;
    int64_t m = values[OPTION_M].integer, n = values[OPTION_N].integer, k = values[OPTION_K].integer;
    enum dtype dtype = (enum dtype)values[OPTION_DTYPE].integer, out_dtype;
    if (!step_choose_out_dtype(dtype, (enum dtype)values[OPTION_OUT_DTYPE].integer, &out_dtype, err))
        return false;
    raw->draft = draft;
    raw->views[OPERAND_A] = matrix_view(dtype, m, k, values[OPTION_TRANS_A].integer);
    raw->views[OPERAND_B] = matrix_view(dtype, k, n, values[OPTION_TRANS_B].integer);
    raw->views[OPERAND_C] = matrix_view(out_dtype, m, n, false);
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++) {
        int64_t *total = operand == OPERAND_C ? &raw->c_bytes : &raw->required_bytes;
        if (draft->sources[operand].kind == SOURCE_ABSENT)
            *total = saturating_add(*total, view_size_bytes(&raw->views[operand]));
    }
    if (raw->required_bytes > draft->max_body_bytes)
        return error_set(err, ERROR_TOO_LARGE,
                         "m=%lld, n=%lld and k=%lld in %s need a body over the limit of %lld bytes (max_body)",
                         (long long)m, (long long)n, (long long)k, dtype_name(dtype), (long long)draft->max_body_bytes);
    return draft->content_length < 0 || check_length(raw, draft->content_length, err);
}

static bool begin_operand(struct raw *raw, struct source *source, struct error *err)
{
    return draft_expect_bytes(raw->draft, source, raw->views[source - raw->draft->sources], &raw->filler, err);
}

bool raw_feed(struct raw *raw, struct text input, struct error *err)
{
    for (filler_take(&raw->filler, &input); !text_is_empty(input); filler_take(&raw->filler, &input)) {
        struct source *source = draft_next_source(raw->draft);
        if (!source)
            return refuse_length(raw, "over ", raw->required_bytes + raw->c_bytes, err);
        if (!begin_operand(raw, source, err))
            return false;
    }
    return true;
}

bool raw_finish(struct raw *raw, struct error *err)
{
    struct draft *draft = raw->draft;
    if (!check_length(raw, draft->received_bytes, err))
        return false;
    /* Operands with no elements have had no bytes to begin them. An empty c is there if beta calls for it. */
    bool has_empty_c = raw->c_bytes == 0 && draft->options.given[OPTION_BETA];
    for (enum operand operand = 0; operand < (has_empty_c ? OPERAND_COUNT : OPERAND_C); operand++)
        if (draft->sources[operand].kind == SOURCE_ABSENT && !begin_operand(raw, &draft->sources[operand], err))
            return false;
    return true;
}

bool raw_check_request(const struct raw *raw, const struct request *request, struct error *err)
{
    for (enum operand operand = OPERAND_A; operand <= OPERAND_B; operand++) {
        const struct view *view = &graph_last_step(&request->graph)->operands[operand];
        const struct view *described = &raw->views[operand];
        if (view->rank == 2 ? memcmp(view->shape, described->shape, 2 * sizeof *view->shape) != 0
                            : view_element_count(view) != view_element_count(described))
            return error_set(err, ERROR_SHAPE_MISMATCH, "%s has the shape %s, but m, n and k call for %s",
                             raw->draft->sources[operand].label, view_shape_text(view).text,
                             view_shape_text(described).text);
    }
    return true;
}
