#include "api/regions.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int region_connect(struct reply offer)
{
    const char *name = reply_string(expect_status(offer, 201), "socket");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    assert_int_equal(*name, '@');
    memcpy(address.sun_path + 1, name + 1, strlen(name) - 1);
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    socklen_t length = offsetof(struct sockaddr_un, sun_path) + strlen(name);
    assert_int_equal(connect(connection, (struct sockaddr *)&address, length), 0);
    return connection;
}

int region_receive(int connection)
{
    int descriptor = -1;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptor)];
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    if (recvmsg(connection, &message, MSG_CMSG_CLOEXEC) == 1)
        memcpy(&descriptor, CMSG_DATA((struct cmsghdr *)control), sizeof descriptor);
    return descriptor;
}

void region_close(struct region *region)
{
    if (!region->data)
        return;
    munmap(region->data, region->size_bytes);
    close(region->descriptor);
    close(region->connection);
    region->data = NULL;
}

static void close_for_arena(void *region)
{
    region_close(region);
}

struct region *region_accept(struct reply offer, size_t size_bytes)
{
    struct region *region = arena_allocate(sizeof *region);
    *region =
        (struct region){.id = reply_string(offer, "id"), .size_bytes = size_bytes, .connection = region_connect(offer)};
    assert_true(socket_send(region->connection, bytes_of(reply_string(offer, "ticket"))));
    region->descriptor = region_receive(region->connection);
    region->data = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, region->descriptor, 0);
    assert_true(region->data != MAP_FAILED);
    return arena_adopt(region, close_for_arena);
}

struct region *region_open(const struct daemon *daemon, size_t size_bytes, const char *fields)
{
    struct reply offer = http_post(daemon, "/v1/regions", json("{'bytes': %zu%s}", size_bytes, fields));
    return region_accept(expect_status(offer, 201), size_bytes);
}

struct tensor *region_place(struct region *region, const struct tensor *tensor)
{
    assert_true(region->used_bytes + tensor->bytes.size <= region->size_bytes);
    struct tensor *placed = arena_allocate(sizeof *placed);
    *placed = *tensor;
    placed->bytes.data = memcpy(region->data + region->used_bytes, tensor->bytes.data, tensor->bytes.size);
    region->used_bytes += (size_t)round_up((int64_t)tensor->bytes.size, 256);
    return placed;
}

char *region_view(const struct region *region, const struct tensor *tensor)
{
    return text("{'region': '%s', 'dtype': '%s', 'shape': [%s], 'offset': %zu}", region->id, types[tensor->type].name,
                shape_list(tensor->shape),
                (size_t)(tensor->bytes.data - region->data) / types[tensor->type].size_bytes);
}

static const char *placed_view(struct region *region, const struct tensor *tensor)
{
    return tensor ? region_view(region, region_place(region, tensor)) : "null";
}

struct bytes region_body(struct region *region, struct product product, const struct tensor *out)
{
    const char *a = placed_view(region, product.a), *b = placed_view(region, product.b);
    return json("{'a': %s, 'b': %s%s, 'out': %s}", a, b,
                product.c ? text(", 'c': %s", placed_view(region, product.c)) : "",
                out ? region_view(region, out) : "null");
}

void expect_computed(struct product product, const struct tensor *result)
{
    const char *mismatch = product_mismatch(product, result);
    if (mismatch)
        fail_with("%s", mismatch);
}
