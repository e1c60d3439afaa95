/* Chooses a body's format, passes the body to that format's reader, and makes a request of the draft. */
#include "wire/body/decoder.h"

#include <stdlib.h>

#include "array/npy.h"
#include "base/arith.h"
#include "wire/body/header.h"
#include "wire/body/multipart.h"
#include "wire/body/raw.h"
#include "wire/body/upload_parse.h"
#include "wire/formats/gzip.h"
#include "wire/inference/request.h"
#include "wire/request/step.h"
#include "wire/request/steps.h"

/* A network thread may parse up to this much. Each limit is about 50 microseconds of work. */
enum { QUICK_TEXT_BYTES = 16 * 1024, QUICK_SWAP_BYTES = 128 * 1024, QUICK_STEPS_BYTES = 512 };

/* Before a body longer than this is received, we check that the stored matrices that the query names exist. */
enum { LONG_BODY_BYTES = 1 << 20 };

/* An undecided body becomes raw or an upload when all of it has arrived. */
enum body_kind { BODY_UPLOAD, BODY_MULTIPART, BODY_RAW, BODY_INFERENCE, BODY_UNDECIDED };

struct decoder {
    struct draft draft;
    unsigned accepted_formats;
    bool is_gzipped, is_held;
    struct buffer held; /* a body that only a worker has time to read, until all of it has arrived */
    enum body_kind kind;
    struct buffer undecided;
    union {
        struct upload upload;
        struct multipart multipart;
        struct raw raw;
        struct inference_request inference;
    };
    struct source sources[];
};

static bool choose_body(struct decoder *decoder, const struct decoder_setup *setup, struct error *err)
{
    struct text content_type = text_of(setup->content_type ? setup->content_type : "");
    decoder->is_gzipped = setup->is_gzipped && setup->content_length != 0;
    /* Binary inputs cannot stream into place before the header that describes them is parsed. */
    bool has_slow_header =
        setup->inference_header_length > QUICK_TEXT_BYTES && setup->inference_header_length != setup->content_length;
    decoder->is_held = decoder->draft.needs_worker = decoder->is_gzipped || has_slow_header;
    decoder->draft.is_form = text_is_word(header_kind(content_type), "application/x-www-form-urlencoded");
    decoder->draft.is_json = text_is_word(header_kind(content_type), "application/json");
    decoder->draft.is_csv = text_is_word(header_kind(content_type), "text/csv");
    decoder->draft.is_octets = text_is_word(header_kind(content_type), "application/octet-stream");
    if (setup->goal == DECODE_INFERENCE) {
        decoder->kind = BODY_INFERENCE;
        return inference_request_init(&decoder->inference, &decoder->draft, setup->inference_header_length, err);
    }
    if (setup->goal == DECODE_DOWNLOAD || !text_is_word(header_kind(content_type), "multipart/form-data"))
        return true;
    if (goal_is_to_store(setup->goal))
        return error_set(err, ERROR_UNSUPPORTED_MEDIA,
                         "send the matrix as the whole body, as curl -T does, not as multipart");
    decoder->kind = BODY_MULTIPART;
    return multipart_init(&decoder->multipart, &decoder->draft, content_type, err);
}

struct decoder *decoder_create(const struct decoder_setup *setup, struct error *err)
{
    struct decoder *decoder =
        allocate_zeroed(sizeof *decoder + (size_t)draft_source_count(setup->operation) * sizeof *decoder->sources, err);
    if (!decoder)
        return NULL;
    draft_init(&decoder->draft, setup, decoder->sources);
    decoder->accepted_formats = setup->accept ? header_accepted_formats(text_of(setup->accept)) : 0;
    if (!choose_body(decoder, setup, err)) {
        decoder_destroy(decoder);
        return NULL;
    }
    return decoder;
}

void decoder_destroy(struct decoder *decoder)
{
    if (!decoder)
        return;
    buffer_clear(&decoder->held);
    buffer_clear(&decoder->undecided);
    if (decoder->kind == BODY_UPLOAD)
        buffer_clear(&decoder->upload.buffer);
    else if (decoder->kind == BODY_MULTIPART)
        multipart_release(&decoder->multipart);
    else if (decoder->kind == BODY_INFERENCE)
        buffer_clear(&decoder->inference.header);
    draft_release(&decoder->draft);
    free(decoder);
}

bool decoder_query(struct decoder *decoder, struct text key, struct text value, struct error *err)
{
    return draft_set(&decoder->draft, key, value, OPTION_FROM_QUERY, err);
}

static bool check_names_exist(const struct draft *draft, struct error *err)
{
    for (int i = 0; i < draft->source_count; i++) {
        struct view view = {0};
        if (draft->sources[i].kind == SOURCE_NAME && !source_find(&draft->sources[i], &draft->matrices, &view, err))
            return false;
        view_release(&view);
    }
    return true;
}

bool decoder_begin(struct decoder *decoder, struct error *err)
{
    struct draft *draft = &decoder->draft;
    if (!draft_check_options(draft, err) || (draft->content_length > LONG_BODY_BYTES && !check_names_exist(draft, err)))
        return false;
    if (raw_is_requested(&draft->options)) {
        if (decoder->kind == BODY_MULTIPART)
            return bad_request(err, "the query gives sizes for a raw body, but this one is multipart");
        decoder->kind = BODY_RAW;
        return raw_init(&decoder->raw, draft, err);
    }
    if (decoder->kind == BODY_UPLOAD) {
        decoder->upload = (struct upload){.draft = draft};
        decoder->kind = raw_is_possible(draft) ? BODY_UNDECIDED : BODY_UPLOAD;
    }
    return true;
}

static bool feed_body(struct decoder *decoder, struct text input, struct error *err)
{
    if (decoder->kind == BODY_UNDECIDED && decoder->undecided.length == 0 &&
        npy_has_magic(input.at, text_length(input)))
        decoder->kind = BODY_UPLOAD; /* at once, so that the data can stream into place */
    switch (decoder->kind) {
    case BODY_UNDECIDED:
        return draft_set_aside(&decoder->draft, &decoder->undecided, input, err);
    case BODY_MULTIPART:
        return multipart_feed(&decoder->multipart, input, err);
    case BODY_RAW:
        return raw_feed(&decoder->raw, input, err);
    case BODY_INFERENCE:
        return inference_request_feed(&decoder->inference, input, err);
    default:
        return upload_feed(&decoder->upload, input, err);
    }
}

static bool take_piece(void *context, struct text piece, struct error *err)
{
    struct decoder *decoder = context;
    bool accepted = text_is_empty(piece) ||
                    (draft_check_piece(&decoder->draft, text_length(piece), err) && feed_body(decoder, piece, err));
    decoder->draft.received_bytes += (int64_t)text_length(piece);
    return accepted;
}

bool decoder_feed(struct decoder *decoder, const void *bytes, size_t size_bytes, struct error *err)
{
    struct text piece = {bytes, (const char *)bytes + size_bytes};
    if (!decoder->is_held)
        return take_piece(decoder, piece, err);
    return draft_check_piece(&decoder->draft, decoder->held.length + size_bytes, err) &&
           draft_set_aside(&decoder->draft, &decoder->held, piece, err);
}

void decoder_impose_dtype(struct decoder *decoder, enum dtype dtype)
{
    decoder->draft.options.given[OPTION_DTYPE] = true;
    decoder->draft.options.values[OPTION_DTYPE] = scalar_from_integer(dtype);
}

/* Even a short text can ask for slow work, by giving a stored matrix a dtype to be converted to. A backslash counts
   too, since an escape could spell those fields. */
static bool may_convert_stored(const struct buffer *buffer)
{
    struct text text = buffer_text(buffer);
    return memchr(text.at, '\\', buffer->length) || (strstr(text.at, "\"name\"") && strstr(text.at, "\"dtype\""));
}

static bool is_slow_text(const struct buffer *buffer)
{
    return may_convert_stored(buffer) || csv_recognizes(buffer_text(buffer));
}

/* Steps are lowered as they are read, and choosing an einsum's order or copying an input's view can be slow. */
static bool has_quick_steps(const struct buffer *buffer)
{
    const char *text = buffer_text(buffer).at;
    return buffer->length <= QUICK_STEPS_BYTES && !strchr(text, '\\') && !strstr(text, "\"name\"") &&
           !strstr(text, "\"equation\"");
}

bool decoder_finish_is_quick(const struct decoder *decoder)
{
    const struct draft *draft = &decoder->draft;
    if (draft->needs_worker || draft->text_bytes > QUICK_TEXT_BYTES)
        return false;
    if (decoder->kind == BODY_UNDECIDED)
        return decoder->undecided.length <= QUICK_TEXT_BYTES && raw_recognizes(draft, buffer_text(&decoder->undecided));
    if (draft->goal == DECODE_STEPS)
        return decoder->kind == BODY_UPLOAD && draft->steps_text.length == 0 &&
               has_quick_steps(&decoder->upload.buffer);
    for (const struct source *source = draft->sources; source < draft->sources + draft->source_count; source++)
        if (source->big_endian && view_size_bytes(&source->view) > QUICK_SWAP_BYTES)
            return false;
    for (int i = 0; decoder->kind == BODY_MULTIPART && i < decoder->multipart.upload_count; i++)
        if (is_slow_text(&decoder->multipart.uploads[i].buffer))
            return false;
    if (decoder->kind == BODY_INFERENCE)
        return !may_convert_stored(&decoder->inference.header);
    return decoder->kind != BODY_UPLOAD || !is_slow_text(&decoder->upload.buffer);
}

/* Chooses the kind of an undecided body, and feeds it again to that kind's reader. */
static bool decide_body(struct decoder *decoder, struct error *err)
{
    struct draft *draft = &decoder->draft;
    struct text body = buffer_text(&decoder->undecided);
    draft->content_length = draft->received_bytes;
    draft->received_bytes = 0;
    decoder->kind = raw_recognizes(draft, body) ? BODY_RAW : BODY_UPLOAD;
    bool accepted =
        (decoder->kind == BODY_UPLOAD || raw_init(&decoder->raw, draft, err)) && take_piece(decoder, body, err);
    buffer_clear(&decoder->undecided);
    return accepted;
}

static bool finish_body(struct decoder *decoder, struct error *err)
{
    struct text held = buffer_text(&decoder->held);
    if (decoder->is_gzipped ? !gzip_unpack(held, "the body", take_piece, decoder, err)
                            : !take_piece(decoder, held, err))
        return false;
    buffer_clear(&decoder->held);
    if (decoder->kind == BODY_UNDECIDED && !decide_body(decoder, err))
        return false;
    switch (decoder->kind) {
    case BODY_MULTIPART:
        return multipart_finish(&decoder->multipart, err);
    case BODY_RAW:
        return raw_finish(&decoder->raw, err);
    case BODY_INFERENCE:
        return inference_request_finish(&decoder->inference, err);
    default:
        return upload_end(&decoder->upload, err) && upload_parse(&decoder->upload, err);
    }
}

static bool finish_matrix(struct draft *draft, struct request *request, struct error *err)
{
    const struct view *view = &draft->sources[OPERAND_A].view;
    if (draft->goal == DECODE_ROWS && !draft->options.given[OPTION_AT])
        return bad_request(err, "at is missing; name the rows to overwrite, or POST to append them");
    request->at = draft->options.at;
    draft->options.at = (struct intervals){0};
    if (draft->arrays_to_store.count > 0)
        return true;
    if (draft->sources[OPERAND_A].kind == SOURCE_ABSENT)
        return bad_request(err, "the body is empty; send a file, such as .npy or CSV, or a JSON array");
    if (draft->options.given[OPTION_KEY] && !draft->has_archive)
        return bad_request(err, "key picks an array of a .npz or safetensors file, but this is neither");
    draft->sources[OPERAND_A].is_to_store = true;
    struct plain_type plain = {request->matrix_dtype ? request->matrix_dtype : DTYPE_F64, true};
    return source_resolve(&draft->sources[OPERAND_A], plain, &draft->matrices, draft->allocator, err) &&
           blob_fetch(view->blob, err) &&
           source_take(&draft->sources[OPERAND_A], DTYPE_NONE, draft->allocator, &request->matrix, err);
}

static bool take_out(struct draft *draft, struct request *request, struct error *err)
{
    struct source *out = &draft->out;
    if (!source_resolve(out, (struct plain_type){0}, &draft->matrices, draft->allocator, err) ||
        !source_take(out, DTYPE_NONE, draft->allocator, &request->out, err))
        return false;
    request->is_out_shapeless = request->out.blob && !out->layout.has_shape;
    if (request->is_out_shapeless) {
        request->out.offset = out->layout.offset;
        request->out.shape[0] = max_i64(request->out.shape[0] - request->out.offset, 0);
    }
    return true;
}

/* Moves the draft's operands and options into a zeroed request. */
static bool finish_draft(struct draft *draft, struct request *request, struct error *err)
{
    options_apply_to_request(&draft->options, request);
    if (draft->goal == DECODE_DOWNLOAD)
        return true;
    if (draft->goal == DECODE_REGION)
        return draft->options.given[OPTION_BYTES] || bad_request(err, "bytes is missing; give the region's size");
    if (!take_out(draft, request, err))
        return false;
    if (goal_is_to_store(draft->goal))
        return finish_matrix(draft, request, err);
    return draft->goal == DECODE_STEPS ? draft_add_listed_steps(draft, request, err)
                                       : draft_add_step(draft, &request->graph, err);
}

static enum format default_format(const struct decoder *decoder, const struct graph *graph)
{
    if (graph->step_count > 0 && graph_last_step(graph)->store[0])
        return FORMAT_NONE;
    bool is_npy = decoder->draft.has_binary_file || decoder->draft.goal == DECODE_DOWNLOAD;
    enum format of_body = decoder->kind == BODY_RAW ? FORMAT_RAW : is_npy ? FORMAT_NPY : FORMAT_JSON;
    unsigned accepted = decoder->accepted_formats;
    return accepted == 0 || accepted & 1U << of_body ? of_body : (enum format)__builtin_ctz(accepted);
}

bool decoder_finish(struct decoder *decoder, struct request *request, struct decoder_extras *extras, struct error *err)
{
    bool is_inference = decoder->kind == BODY_INFERENCE;
    *request = (struct request){0};
    if (!finish_body(decoder, err) || !finish_draft(&decoder->draft, request, err) ||
        (is_inference && !inference_request_complete(&decoder->inference, request, err))) {
        request_release(request);
        return false;
    }
    if (is_inference)
        extras->inference = decoder->inference.call;
    else if (!decoder->draft.options.given[OPTION_FORMAT])
        request->format = default_format(decoder, &request->graph);
    extras->arrays = decoder->draft.arrays_to_store;
    decoder->draft.arrays_to_store = (struct named_arrays){0};
    return true;
}
