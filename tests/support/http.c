/* Sends requests and collects replies. */
#include "support/http.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "support/suite.h"

static pthread_key_t handle_key;

static void close_handle(void *curl)
{
    curl_easy_cleanup(curl);
}

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    pthread_key_create(&handle_key, close_handle);
}

static CURL *thread_handle(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    if (!pthread_getspecific(handle_key))
        pthread_setspecific(handle_key, curl_easy_init());
    return pthread_getspecific(handle_key);
}

static void delete_json(void *json)
{
    cJSON_Delete(json);
}

/* cJSON's parser writes to a global. */
static cJSON *parse_json(const char *source)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    cJSON *json = cJSON_ParseWithOpts(source, NULL, true);
    pthread_mutex_unlock(&lock);
    return json;
}

static struct reply with_json(struct reply reply)
{
    const char *type = reply_header(reply, "Content-Type");
    if (!type || !strstr(type, "json") || reply.body.size == 0)
        return reply;
    cJSON *json = parse_json(reply.body.data);
    if (!json)
        fail_with("%s gave invalid JSON: %.500s", reply.path, reply.body.data);
    reply.json = arena_adopt(json, delete_json);
    return reply;
}

static curl_mime *attach_parts(CURL *curl, const struct part *parts)
{
    curl_mime *form = curl_mime_init(curl);
    for (; parts->name; parts++) {
        curl_mimepart *part = curl_mime_addpart(form);
        curl_mime_name(part, parts->name);
        curl_mime_data(part, parts->contents.data, parts->contents.size);
    }
    curl_easy_setopt(curl, CURLOPT_MIMEPOST, form);
    return form;
}

static struct curl_slist *attach_headers(CURL *curl, const struct daemon *daemon, const char *const *headers)
{
    struct curl_slist *list = NULL;
    for (; headers && *headers; headers++)
        list = curl_slist_append(list, *headers);
    if (daemon->token)
        list = curl_slist_append(list, text("Authorization: Bearer %s", daemon->token));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, list);
    return list;
}

static void describe_call(CURL *curl, const struct daemon *daemon, const struct call *call)
{
    curl_easy_setopt(curl, CURLOPT_URL, text("%s%s", daemon->url, call->path));
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)PATIENCE_MS);
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, daemon->unix_socket);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->method);
    if (daemon->ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, daemon->ca_file);
    if (call->method && strcmp(call->method, "HEAD") == 0)
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    if (call->body.data) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)call->body.size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call->body.data);
    }
}

static CURLcode perform(CURL *curl, struct reply *reply)
{
    struct bytes headers;
    FILE *header_stream = open_memstream(&headers.data, &headers.size);
    FILE *body_stream = open_memstream(&reply->body.data, &reply->body.size);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, header_stream);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, body_stream);
    CURLcode code = curl_easy_perform(curl);
    fclose(header_stream);
    fclose(body_stream);
    reply->headers = arena_adopt(headers.data, free);
    arena_adopt(reply->body.data, free);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    reply->status = code == CURLE_OK ? (int)status : 0;
    return code;
}

static struct reply call_once(const struct daemon *daemon, struct call call)
{
    CURL *curl = thread_handle();
    struct reply reply = {.path = call.path};
    describe_call(curl, daemon, &call);
    struct curl_slist *headers = attach_headers(curl, daemon, call.headers);
    curl_mime *form = call.parts ? attach_parts(curl, call.parts) : NULL;
    CURLcode code = perform(curl, &reply);
    curl_easy_reset(curl);
    curl_slist_free_all(headers);
    curl_mime_free(form);
    if (code == CURLE_OK)
        return with_json(reply);
    if (!call.may_fail) {
        sleep_ms(500); /* for a dying daemon's last words */
        fail_with("%s: %s. The daemon's log ends:\n%s", call.path, curl_easy_strerror(code), daemon_log_tail(daemon));
    }
    return reply;
}

static bool mentions(struct call call, const char *word)
{
    bool is_found =
        strstr(call.path, word) || (call.body.data && memmem(call.body.data, call.body.size, word, strlen(word)));
    for (const struct part *part = call.parts; part && part->name; part++)
        is_found |= strstr(part->name, word) || memmem(part->contents.data, part->contents.size, word, strlen(word));
    return is_found;
}

/* A stored operand's second use takes another path, through the copies that its first left on the device. */
struct reply http_call(const struct daemon *daemon, struct call call)
{
    static _Atomic bool has_stored;
    struct reply first = call_once(daemon, call);
    bool needs_f64 =
        first.status == 422 && (strstr(first.body.data, "has no f64") || strstr(first.body.data, "has no c128"));
    skip_unless(!needs_f64 || !getenv("TEST_DRIVER"), "a device with f64");
    if (first.status == 201 || mentions(call, "store"))
        has_stored = true;
    if (!getenv("TEST_TWICE") || !has_stored || first.status != 200 || !reply_header(first, "Matmul-Kernel") ||
        mentions(call, "store") || mentions(call, "out=") || mentions(call, "\"out\""))
        return first;
    struct reply second = call_once(daemon, call);
    bool is_same = first.json ? !reply_field(first, "data") ||
                                    cJSON_Compare(reply_field(first, "data"), reply_field(second, "data"), true)
                              : first.body.size == second.body.size &&
                                    memcmp(first.body.data, second.body.data, first.body.size) == 0;
    if (!is_same)
        fail_with("%s gave another result the second time", call.path);
    return second;
}

struct reply http_get(const struct daemon *daemon, const char *path)
{
    return CALL(daemon, .path = path);
}

struct reply http_post(const struct daemon *daemon, const char *path, struct bytes body)
{
    return CALL(daemon, .method = "POST", .path = path, .body = body);
}

struct reply http_put(const struct daemon *daemon, const char *path, struct bytes body)
{
    return CALL(daemon, .method = "PUT", .path = path, .body = body);
}

struct reply http_delete(const struct daemon *daemon, const char *path)
{
    return CALL(daemon, .method = "DELETE", .path = path);
}

int socket_open(const struct daemon *daemon)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)daemon->port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct timeval patience = {.tv_sec = PATIENCE_MS / 1000};
    int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0 || connect(descriptor, (struct sockaddr *)&address, sizeof address) != 0)
        fail_with("cannot connect: %s. The daemon's log ends:\n%s", strerror(errno), daemon_log_tail(daemon));
    setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    return descriptor;
}

bool socket_send(int socket, struct bytes bytes)
{
    return send(socket, bytes.data, bytes.size, MSG_NOSIGNAL) == (ssize_t)bytes.size;
}

struct reply socket_read_reply(int socket)
{
    enum { MAX_HEADER_BYTES = 16384 };
    char *headers = arena_allocate(MAX_HEADER_BYTES);
    struct reply reply = {.headers = headers, .body = bytes_of(""), .path = "a socket"};
    for (size_t size = 0; size < 4 || strcmp(headers + size - 4, "\r\n\r\n") != 0; size++) {
        if (size == MAX_HEADER_BYTES || recv(socket, headers + size, 1, 0) != 1)
            return reply;
    }
    const char *length = reply_header(reply, "Content-Length");
    size_t size = length ? strtoull(length, NULL, 10) : 0;
    reply.body = (struct bytes){arena_allocate(size), size};
    if (size > 0 && recv(socket, reply.body.data, size, MSG_WAITALL) != (ssize_t)size)
        return reply;
    reply.status = atoi(headers + strlen("HTTP/1.1 "));
    return with_json(reply);
}
