/* Sockets that stay open between calls. A program under `matmul run` does not know of them: it may close them, and
   give their numbers to files of its own. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Zeroed, it is closed. */
struct kept_socket {
    int descriptor;
    ino_t inode;
};

/* Closed on exec, and never descriptor 0, 1 or 2: a program that has closed stdout may still write to it. */
bool matmul_socket_open(struct kept_socket *kept, int family, int type, int protocol);

/* Whether the descriptor is still that socket. */
bool matmul_socket_is_intact(const struct kept_socket *kept);

void matmul_socket_close(struct kept_socket *kept);
