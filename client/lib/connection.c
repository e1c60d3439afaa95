#include "connection.h"

#include <errno.h>
#include <sys/param.h>

#include "common.h"

/* The peer may be closing a connection that has been idle for longer. Only a repeatable request can take that risk. */
enum { SURELY_OPEN_S = 2 };

static bool has_sent(CURL *curl)
{
    long request_bytes = 0;
    curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &request_bytes);
    return request_bytes > 0;
}

static struct kept_socket *find_socket(struct connection *connection, int descriptor)
{
    for (int i = 0; i < CONNECTION_SOCKETS; i++)
        if (connection->sockets[i].descriptor == descriptor)
            return &connection->sockets[i];
    return NULL;
}

/* libcurl sends a request again if a reused connection ends before the reply, and has no option against that. But it
   needs a new socket to do so, which this refuses for a request that must not run twice. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)purpose;
    struct connection *connection = context;
    struct kept_socket *unused = find_socket(connection, 0);
    return unused && (connection->is_repeatable || !has_sent(connection->curl)) &&
                   matmul_socket_open(unused, address->family, address->socktype, address->protocol)
               ? unused->descriptor
               : CURL_SOCKET_BAD;
}

static int close_socket(void *connection, curl_socket_t descriptor)
{
    struct kept_socket *kept = find_socket(connection, descriptor);
    if (kept)
        matmul_socket_close(kept);
    return 0;
}

/* If the program has closed one of the sockets, the connection cache is leaked on purpose. Freeing it would make
   libcurl write TLS's closing message to whatever file now has that descriptor. */
static void abandon_if_closed(struct connection *connection)
{
    for (int i = 0; i < CONNECTION_SOCKETS; i++)
        if (connection->sockets[i].descriptor && !matmul_socket_is_intact(&connection->sockets[i])) {
            connection->cache = NULL;
            connection->sockets[i] = (struct kept_socket){0};
        }
}

static CURLcode wait_for_transfer(struct connection *connection)
{
    int count;
    while (curl_multi_perform(connection->multi, &count) == CURLM_OK && count > 0) {
        /* An interrupted wait counts as a success, so only errno tells of it. */
        errno = 0;
        if (curl_multi_poll(connection->multi, NULL, 0, WAIT_STEP_MS, NULL) != CURLM_OK)
            break;
        if (errno == EINTR)
            connection->deadline_s = MIN(connection->deadline_s, now_s() + connection->after_signal_s);
        if (connection->deadline_s > 0 && now_s() > connection->deadline_s)
            return CURLE_ABORTED_BY_CALLBACK;
    }
    const CURLMsg *end = curl_multi_info_read(connection->multi, &count);
    return end ? end->data.result : CURLE_OUT_OF_MEMORY;
}

CURLcode matmul_connection_perform(struct connection *connection, CURL *curl, bool is_repeatable)
{
    abandon_if_closed(connection);
    if (!connection->cache && (connection->cache = curl_share_init()))
        curl_share_setopt(connection->cache, CURLSHOPT_SHARE, CURL_LOCK_DATA_CONNECT);
    if (!connection->multi)
        connection->multi = curl_multi_init();
    connection->curl = curl;
    connection->is_repeatable = is_repeatable;
    curl_easy_setopt(curl, CURLOPT_SHARE, connection->cache);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, connection);
    curl_easy_setopt(curl, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    curl_easy_setopt(curl, CURLOPT_CLOSESOCKETDATA, connection);
    if (!is_repeatable)
        curl_easy_setopt(curl, CURLOPT_MAXAGE_CONN, (long)SURELY_OPEN_S);
    if (!connection->cache || curl_multi_add_handle(connection->multi, curl) != CURLM_OK)
        return CURLE_OUT_OF_MEMORY;
    CURLcode code = wait_for_transfer(connection);
    connection->was_sent = has_sent(curl);
    curl_multi_remove_handle(connection->multi, curl);
    curl_easy_setopt(curl, CURLOPT_SHARE, NULL);
    return code;
}

void matmul_connection_rest(struct connection *connection)
{
    curl_multi_cleanup(connection->multi);
    connection->multi = NULL;
}

void matmul_connection_close(struct connection *connection)
{
    matmul_connection_rest(connection);
    abandon_if_closed(connection);
    curl_share_cleanup(connection->cache);
    *connection = (struct connection){0};
}
