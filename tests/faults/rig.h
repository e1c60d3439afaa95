/* The test's side of the board: starts the wrapped daemon, and checks that it leaves nothing behind. */
#pragma once

#include "faults/board.h"
#include "support/suite.h"

struct rig {
    struct board *board;
    struct daemon *daemon;
    const char *board_path;
};

/* A board with no fault set, and no daemon yet. */
struct rig rig_create(void);

/* `env` is one more variable, or NULL. rig_start() also waits until every device has finished starting. */
void rig_spawn(struct rig *rig, const char *const *flags, const char *env);
void rig_start(struct rig *rig, const char *const *flags, const char *env);
void rig_await_devices(const struct rig *rig);

/* After the daemon has exited: every block and every OpenCL object must have been released. */
void rig_expect_no_leak(const struct rig *rig, const char *when);
void rig_stop(struct rig *rig);
