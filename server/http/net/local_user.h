/* Which user of this host is at the other end of a connection, by the kernel's word. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

/* False if that cannot be told for certain. */
bool local_user_find(int fd, const struct sockaddr_storage *peer, uid_t *uid);
