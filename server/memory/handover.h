/* The Unix socket on which callers trade a ticket for a region's file descriptor. Only one thread uses it. */
#pragma once

#include <poll.h>
#include <stddef.h>

#include "base/error.h"

enum { SECRET_LENGTH = 32, TICKET_LIFE_MS = 10000, HANDOVER_MAX_VISITORS = 64 };

/* 128 random bits in hexadecimal. */
struct secret {
    char text[SECRET_LENGTH + 1];
};

bool secret_make(struct secret *secret, struct error *err);

/* Compares in constant time. */
bool secret_equals(const struct secret *one, const struct secret *other);

struct handover {
    int listener;
    char address[sizeof "@matmuld-" + SECRET_LENGTH]; /* the '@' stands for the NUL of an abstract name */
    double paused_until_ms;
    int visitor_count;
    struct visitor {
        int connection;
        double deadline_ms;
        struct secret ticket;
        size_t ticket_length;
    } visitors[HANDOVER_MAX_VISITORS]; /* connections that have yet to give a whole ticket, oldest first */
};

/* Call handover_close() even if this fails. */
bool handover_open(struct handover *handover, struct error *err);
void handover_close(struct handover *handover);

/* Lists what to poll, at most HANDOVER_MAX_VISITORS + 1 entries, and lowers *wake_ms to its next deadline. */
int handover_list_events(const struct handover *handover, struct pollfd *events, double *wake_ms);

/* handover_serve() acts on the polled list. If `redeem` returns true, it has taken over the connection. */
typedef bool ticket_redeemer(void *context, const struct secret *ticket, int connection);
void handover_serve(struct handover *handover, const struct pollfd *events, ticket_redeemer *redeem, void *context);

bool handover_send_descriptor(int connection, int descriptor);
