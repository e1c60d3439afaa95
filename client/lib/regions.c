#include "regions.h"

#include <cjson/cJSON.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "transport.h"

#define SOCKET_PREFIX "@matmuld-"

enum { HANDOVER_TIMEOUT_S = 10, ASK_AGAIN_S = 60, OVERSIZED_S = 60 };

static time_t now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

/* Only to a daemon's socket: a reply from afar must not make this program write to any other service. */
static bool connect_to(const char *name, struct kept_socket *connection)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strncmp(name, SOCKET_PREFIX, strlen(SOCKET_PREFIX)) != 0 || strlen(name) > sizeof address.sun_path)
        return false;
    memcpy(address.sun_path + 1, name + 1, strlen(name) - 1);
    const struct timeval timeout = {.tv_sec = HANDOVER_TIMEOUT_S};
    return matmul_socket_open(connection, AF_UNIX, SOCK_STREAM, 0) &&
           setsockopt(connection->descriptor, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0 &&
           connect(connection->descriptor, (struct sockaddr *)&address,
                   offsetof(struct sockaddr_un, sun_path) + strlen(name)) == 0;
}

static int trade_ticket(int connection, const char *ticket)
{
    int descriptor = -1;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptor)];
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    if (send(connection, ticket, strlen(ticket), MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(recvmsg(connection, &message, MSG_CMSG_CLOEXEC)) != 1)
        return -1;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_type == SCM_RIGHTS)
        memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
    return descriptor;
}

static const char *member_text(const cJSON *object, const char *key)
{
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));
    return text ? text : "";
}

static void accept_offer(struct region *region, const cJSON *offer, size_t size_bytes)
{
    const char *id = member_text(offer, "id");
    struct kept_socket connection = {0};
    bool has_reached = strlen(id) == REGION_ID_LENGTH && connect_to(member_text(offer, "socket"), &connection);
    int descriptor = has_reached ? trade_ticket(connection.descriptor, member_text(offer, "ticket")) : -1;
    void *data = MAP_FAILED;
    if (descriptor >= 0) {
        data = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
        close(descriptor);
    }
    if (data == MAP_FAILED) {
        matmul_socket_close(&connection);
        return;
    }
    *region = (struct region){data, size_bytes, .connection = connection, .owner = getpid(), .filled_s = now_s()};
    memcpy(region->id, id, REGION_ID_LENGTH);
}

static bool ask_for_region(struct matmul_client *client, struct region *region, size_t size_bytes, bool is_evictable)
{
    char size_option[32];
    snprintf(size_option, sizeof size_option, "bytes=%zu", size_bytes);
    const char *options[] = {size_option, is_evictable ? "evictable=true" : NULL, NULL};
    const struct exchange exchange = {
        .method = "POST", .route = "/v1/regions", .options = {options}, .is_final = true, .is_repeatable = true};
    const struct matmul_error earlier = client->error;
    struct matmul_reply reply;
    int status = matmul_transport_exchange(client, &exchange, &reply) ? 201 : client->error.status;
    if (status == 0)
        return false;
    client->error = earlier;
    cJSON *offer = cJSON_Parse(reply.body);
    accept_offer(region, offer, size_bytes);
    cJSON_Delete(offer);
    matmul_reply_free(&reply);
    if (status != 413 && status != 429) {
        client->regions.was_reached = region->data;
        client->regions.ask_again_s = region->data ? 0 : now_s() + ASK_AGAIN_S;
    }
    return true;
}

/* The first is a small one, since a daemon on another host holds the memory until the ticket expires. */
static bool open_region(struct matmul_client *client, struct region *region, size_t size_bytes, bool is_evictable)
{
    struct region trial = {0};
    bool has_reply = client->regions.was_reached || now_s() < client->regions.ask_again_s ||
                     ask_for_region(client, &trial, REGION_ALIGNMENT, true);
    matmul_region_close(&trial);
    return has_reply && (!client->regions.was_reached || ask_for_region(client, region, size_bytes, is_evictable));
}

/* After a fork, it is the parent's. */
static bool is_connected(const struct region *region)
{
    return region->owner == getpid() && matmul_socket_is_intact(&region->connection);
}

/* The daemon sends nothing more, so any event means that it has ended the region. */
static bool is_shared(const struct region *region)
{
    return is_connected(region) && poll(&(struct pollfd){region->connection.descriptor, POLLIN, 0}, 1, 0) == 0;
}

/* Fails if the daemon has ended the region, or is about to. */
static bool say_idle(struct region *region, bool is_idle)
{
    region->is_idle = is_idle;
    return is_connected(region) &&
           send(region->connection.descriptor, is_idle ? "i" : "u", 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
}

void matmul_region_rest(struct region *region)
{
    if (*region->id && !region->is_idle && !say_idle(region, true))
        matmul_region_close(region);
}

bool matmul_region_prepare(struct matmul_client *client, struct region *region, size_t size_bytes)
{
    if (size_bytes >= region->size_bytes / 4)
        region->filled_s = now_s();
    if (size_bytes <= region->size_bytes && now_s() < region->filled_s + OVERSIZED_S && say_idle(region, false))
        return true;
    /* Sizes that creep upward would otherwise make a new region for each call. */
    size_t grown_bytes = region->size_bytes + region->size_bytes / 4;
    if (size_bytes > region->size_bytes && size_bytes < grown_bytes)
        size_bytes = grown_bytes;
    matmul_region_close(region);
    return open_region(client, region, region_aligned(size_bytes), true);
}

bool matmul_region_map_private(struct matmul_client *client, struct region *region, size_t size_bytes)
{
    void *data = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return client_fail(client, "out_of_memory", "out of memory");
    *region = (struct region){.data = data, .size_bytes = size_bytes};
    return true;
}

void matmul_region_close(struct region *region)
{
    if (region->data)
        munmap(region->data, region->size_bytes);
    /* Closing alone would leave the region to any child that has inherited the connection. */
    if (is_connected(region))
        shutdown(region->connection.descriptor, SHUT_RDWR);
    matmul_socket_close(&region->connection);
    *region = (struct region){0};
}

static void free_allocation(struct region **link)
{
    struct region *region = *link;
    *link = region->next;
    matmul_region_close(region);
    free(region);
}

void matmul_regions_close(struct client_regions *regions)
{
    matmul_region_close(&regions->operands);
    matmul_region_close(&regions->result);
    matmul_region_close(&regions->gemm);
    while (regions->allocations)
        free_allocation(&regions->allocations);
}

static bool holds(const struct region *region, const struct matmul_array *array)
{
    size_t size_bytes, offset = (uintptr_t)array->data - (uintptr_t)region->data;
    return matmul_array_size(array, &size_bytes) && offset < region->size_bytes &&
           size_bytes <= region->size_bytes - offset && offset % matmul_dtype_size(array->dtype) == 0 &&
           is_shared(region);
}

const struct region *matmul_region_holding(const struct client_regions *regions, const struct matmul_array *array)
{
    for (const struct region *region = regions->allocations; region; region = region->next)
        if (holds(region, array))
            return region;
    return holds(&regions->gemm, array) ? &regions->gemm : NULL;
}

void *matmul_allocate(struct matmul_client *client, size_t size_bytes)
{
    size_bytes += size_bytes == 0;
    struct region *region = calloc(1, sizeof *region);
    if (!region)
        matmul_client_note_error(client, "out_of_memory", "out of memory");
    if (!region || !open_region(client, region, size_bytes, false) ||
        !(region->data || matmul_region_map_private(client, region, size_bytes))) {
        free(region);
        return NULL;
    }
    region->next = client->regions.allocations;
    client->regions.allocations = region;
    return region->data;
}

void matmul_free(struct matmul_client *client, void *memory)
{
    struct region **link = &client->regions.allocations;
    while (*link && (*link)->data != memory)
        link = &(*link)->next;
    if (*link)
        free_allocation(link);
}
