#include "sockets.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static ino_t socket_inode(int descriptor)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

bool matmul_socket_open(struct kept_socket *kept, int family, int type, int protocol)
{
    int lowest = socket(family, type | SOCK_CLOEXEC, protocol);
    if (lowest < 0)
        return false;
    int descriptor = fcntl(lowest, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(lowest);
    if (descriptor >= 0)
        *kept = (struct kept_socket){descriptor, socket_inode(descriptor)};
    return descriptor >= 0;
}

bool matmul_socket_is_intact(const struct kept_socket *kept)
{
    return kept->descriptor > 0 && socket_inode(kept->descriptor) == kept->inode;
}

void matmul_socket_close(struct kept_socket *kept)
{
    if (matmul_socket_is_intact(kept))
        close(kept->descriptor);
    *kept = (struct kept_socket){0};
}
