#include "http/net/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/files.h"

enum { SOCKET_TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, LOOPBACK_NETWORK = 127 };

bool address_is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == LOOPBACK_NETWORK;
    const struct in6_addr *ip = &((const struct sockaddr_in6 *)address)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(ip) || (IN6_IS_ADDR_V4MAPPED(ip) && ip->s6_addr[12] == LOOPBACK_NETWORK);
}

void address_format(const struct sockaddr *address, socklen_t length, char text[ADDRESS_TEXT_BYTES])
{
    char host[80], port[8];
    if (address->sa_family == AF_UNIX ||
        getnameinfo(address, length, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        snprintf(text, ADDRESS_TEXT_BYTES, "unix");
    else
        snprintf(text, ADDRESS_TEXT_BYTES, address->sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

/* On failure, errno has the cause. */
static bool bind_and_listen(struct listener *listener, const struct sockaddr *address, socklen_t length)
{
    int fd = listener->fd = socket(address->sa_family, SOCKET_TYPE, 0);
    if (fd < 0)
        return false;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (address->sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    return bind(fd, address, length) == 0 && listen(fd, SOMAXCONN) == 0;
}

/* A daemon that was killed leaves its socket file behind. Anything else at that path belongs to someone, and stays. */
static void remove_dead_socket(const struct sockaddr_un *address)
{
    struct stat status;
    if (lstat(address->sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return;
    SCOPED_FD probe = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (probe >= 0 && connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 && errno == ECONNREFUSED)
        unlink(address->sun_path);
}

static bool open_unix(struct listener *listener, const char *path, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!*path || strlen(path) >= sizeof address.sun_path)
        return bad_request(err, "a socket's path takes 1 to %zu bytes", sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path));
    remove_dead_socket(&address);
    if (!bind_and_listen(listener, (struct sockaddr *)&address, sizeof address))
        return error_set(err, ERROR_INTERNAL, "%s", strerror(errno));
    listener->unix_path = path;
    snprintf(listener->name, sizeof listener->name, "unix:%s", address.sun_path);
    return true;
}

/* A bare port means loopback, and ":PORT" means every IPv4 address. */
static bool resolve(const char *address, struct sockaddr_storage *resolved, socklen_t *length, struct error *err)
{
    char host[NI_MAXHOST] = "127.0.0.1";
    const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
    bool bracketed = colon && address[0] == '[' && colon[-1] == ']';
    if (colon == address)
        snprintf(host, sizeof host, "0.0.0.0");
    else if (colon)
        snprintf(host, sizeof host, "%.*s", (int)(colon - address) - 2 * bracketed, address + bracketed);
    if (!*port || port[strspn(port, "0123456789")] || strtol(port, NULL, 10) > UINT16_MAX ||
        (!bracketed && strchr(host, ':')))
        return bad_request(err, "write HOST:PORT, [IPV6]:PORT or unix:PATH, with a port up to 65535");
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int status = getaddrinfo(host, port, &hints, &found);
    if (status != 0)
        return bad_request(err, "%s", gai_strerror(status));
    /* Where a name has several addresses, as localhost does, the IPv4 one is the one that every client can reach. */
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *other = found->ai_next; other && chosen->ai_family != AF_INET; other = other->ai_next)
        chosen = other->ai_family == AF_INET ? other : chosen;
    memcpy(resolved, chosen->ai_addr, *length = chosen->ai_addrlen);
    freeaddrinfo(found);
    return true;
}

static bool open_tcp(struct listener *listener, const char *address, bool may_be_open, struct error *err)
{
    struct sockaddr_storage storage;
    struct sockaddr *resolved = (struct sockaddr *)&storage;
    socklen_t length;
    if (!resolve(address, &storage, &length, err))
        return false;
    listener->is_loopback = address_is_loopback(resolved);
    if (!listener->is_loopback && !may_be_open)
        return bad_request(err,
                           "other machines could call it without a token; set token_file, or else allow_anonymous");
    if (!bind_and_listen(listener, resolved, length) || getsockname(listener->fd, resolved, &length) != 0)
        return error_set(err, ERROR_INTERNAL, "%s", strerror(errno));
    address_format(resolved, length, listener->name);
    return true;
}

bool listener_open(struct listener *listener, const char *address, bool may_be_open, struct error *err)
{
    *listener = (struct listener){.fd = -1};
    bool opened = strncmp(address, "unix:", 5) == 0 ? open_unix(listener, address + 5, err)
                                                    : open_tcp(listener, address, may_be_open, err);
    return opened || error_set(err, err->code, "cannot listen on %s: %s", address, err->detail);
}

void listener_close(struct listener *listener)
{
    if (listener->unix_path)
        unlink(listener->unix_path);
    close_if_open(&listener->fd);
    *listener = (struct listener){.fd = -1};
}
