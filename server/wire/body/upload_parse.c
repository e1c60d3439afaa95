#include "wire/body/upload_parse.h"

#include <ctype.h>
#include <endian.h>
#include <limits.h>

#include "wire/body/archive.h"
#include "wire/formats/gzip.h"
#include "wire/formats/table/cell.h"
#include "wire/request/source_json.h"

/* In .fvecs, .ivecs and .bvecs files, each row follows its length, and has elements of four bytes or of one. */
static bool is_vecs(struct text bytes)
{
    uint32_t length = 0;
    memcpy(&length, bytes.at, text_length(bytes) < sizeof length ? 0 : sizeof length);
    for (size_t element_bytes = 1; length > 0 && le32toh(length) <= UINT16_MAX && element_bytes <= 4;
         element_bytes *= 4) {
        size_t row_bytes = sizeof length + le32toh(length) * element_bytes;
        if (text_length(bytes) % row_bytes == 0 && memcmp(bytes.end - row_bytes, &length, sizeof length) == 0)
            return true;
    }
    return false;
}

/* Improves the error for a text that did not begin as an object or an array, where it is plainly something else. */
static bool explain(struct text text, const char *subject, struct error *err)
{
    struct text start = text_take_bytes(&text, 4096);
    if (err->code != ERROR_BAD_REQUEST)
        return false;
    if (text_starts_with(start, "--"))
        return bad_request(err, "%s looks like multipart, but Content-Type does not say so", subject);
    for (const char *at = start.at; at < start.end && *at != '{' && *at != '['; at++)
        if (iscntrl((unsigned char)*at) && !is_space(*at))
            return bad_request(err,
                               "%s is neither JSON nor a known kind of file; for raw bytes, put sizes such as m, n, k "
                               "and dtype in the query",
                               subject);
    return false;
}

static bool read_fields(struct draft *draft, const cJSON *root, struct error *err)
{
    if (!cJSON_IsObject(root))
        return bad_request(err, "the body must be a JSON object, such as %s",
                           draft->goal == DECODE_STEPS ? "{\"steps\": [...]}" : "{\"a\": [[1]], \"b\": [[2]]}");
    for (const cJSON *member = root->child; member; member = member->next)
        if (!draft_set_json(draft, member, err))
            return false;
    return true;
}

/* A part that is a single word names a stored matrix, unless the word is a JSON value. */
static bool is_bare_name(struct text text)
{
    if (!(isalpha((unsigned char)*text.at) || *text.at == '_') || text_is(text, "NaN") || text_is(text, "Infinity") ||
        text_is(text, "null"))
        return false;
    while (text.at < text.end && isgraph((unsigned char)*text.at) && *text.at != ',' && *text.at != ';')
        text.at++;
    return text_is_empty(text);
}

/* Whether the text is a file's name, as curl sends when the @ is forgotten. No JSON text or table ends like one. */
static bool is_path(struct text text)
{
    return text_length(text) < PATH_MAX && !memchr(text.at, '\n', text_length(text)) && file_has_extension(text);
}

/* A lone number is valid as JSON and as a table. Programs that write tables end the line, so that decides. */
static bool is_one_cell(const struct draft *draft, struct text text)
{
    return !draft->is_json && (draft->is_csv || text.end[-1] == '\n') && cell_is_number(text_content(text), '.', ',');
}

static bool take_table(struct draft *draft, struct text text, struct source *source, struct error *err)
{
    bool is_one_line = !strpbrk(text.at, "\r\n");
    if (draft->is_form && is_one_line)
        return bad_request(err,
                           "the body is not JSON, and has no line end as a table would; curl -d removes those, so send "
                           "a file with --data-binary");
    if (!source && !(source = draft_next_source(draft)))
        return bad_request(err, "the body is a table, but the query names every operand");
    if (!source_check_absent(source, err))
        return false;
    source->kind = SOURCE_NUMBERS;
    source->numbers = text;
    source->is_table = true;
    source->table = options_for_tables(&draft->options);
    return true;
}

static bool parse_text(struct draft *draft, struct text text, struct source *source, struct error *err)
{
    struct text content = text_content(text);
    if (text_is_empty(content))
        return true;
    if (is_vecs(text))
        return error_set(err, ERROR_UNSUPPORTED_MEDIA,
                         "%s looks like a .fvecs, .ivecs or .bvecs file; read it with numpy.fromfile, drop the length "
                         "before each row, and save it with numpy.save",
                         source_subject(source));
    if (is_path(content) && (!source || goal_is_to_store(draft->goal) || memchr(content.at, '/', text_length(content))))
        return bad_request(err, "%s is only the name '%.*s'; to send a file with curl, put @ before its name",
                           source_subject(source), TEXT_QUOTED(content));
    if (source && !goal_is_to_store(draft->goal) && is_bare_name(content))
        return source_set_name(source, content, err);
    if ((source || draft->goal != DECODE_STEPS) && (csv_recognizes(text) || is_one_cell(draft, text)))
        return take_table(draft, text, source, err);
    cJSON *root = json_parse(text, source_subject(source), draft->allocator, err);
    if (!root)
        return explain(content, source_subject(source), err);
    bool parsed = source ? source_set_json(source, root, draft->allocator, err) : read_fields(draft, root, err);
    if (!source && draft->steps)
        draft->document = root;
    else
        cJSON_Delete(root);
    return parsed;
}

static bool feed_unpacked(void *context, struct text piece, struct error *err)
{
    struct upload *upload = context;
    bool accepted = draft_check_piece(upload->draft, text_length(piece), err) && upload_feed(upload, piece, err);
    upload->draft->received_bytes += (int64_t)text_length(piece);
    return accepted;
}

/* Starts the upload again, with a gzip file's content. The unpacked size replaces the packed one in the limits. */
static bool unpack(struct upload *upload, struct error *err)
{
    struct draft *draft = upload->draft;
    struct buffer packed = upload->buffer;
    draft->received_bytes -= (int64_t)packed.length;
    draft->content_length = -1;
    draft->is_form = false;
    *upload = (struct upload){.draft = draft, .part = upload->part};
    bool unpacked = gzip_unpack(buffer_text(&packed), source_subject(upload->part), feed_unpacked, upload, err) &&
                    upload_end(upload, err);
    buffer_clear(&packed);
    return unpacked;
}

bool upload_parse(struct upload *upload, struct error *err)
{
    struct draft *draft = upload->draft;
    struct text bytes = buffer_text(&upload->buffer);
    if (gzip_recognizes(bytes) && !file_format_of_archive(bytes) && !unpack(upload, err))
        return false;
    bytes = buffer_text(&upload->buffer);
    const struct file_format *format = file_format_of_archive(bytes);
    if (!format && gzip_recognizes(bytes))
        return error_set(err, ERROR_UNSUPPORTED_MEDIA, "%s is gzipped twice; unpack it once",
                         source_subject(upload->part));
    if (!format)
        return parse_text(draft, bytes, goal_is_to_store(draft->goal) ? &draft->sources[OPERAND_A] : upload->part, err);
    bool is_read = draft_read_archive(draft, format, bytes, upload->part, err);
    buffer_clear(&upload->buffer);
    return is_read;
}
