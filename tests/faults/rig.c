#include "faults/rig.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static void unmap_board(void *page)
{
    munmap(page, sizeof(struct board));
}

struct rig rig_create(void)
{
    struct bytes zeros = {arena_allocate(sizeof(struct board)), sizeof(struct board)};
    struct rig rig = {.board_path = file_write(text("%s/board", temp_folder()), zeros)};
    int descriptor = open(rig.board_path, O_RDWR | O_CLOEXEC);
    rig.board = mmap(NULL, sizeof(struct board), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    close(descriptor);
    assert_true(rig.board != MAP_FAILED);
    arena_adopt(rig.board, unmap_board);
    rig.board->skips_repeats = !is_exhaustive();
    return rig;
}

void rig_spawn(struct rig *rig, const char *const *flags, const char *env)
{
    rig->daemon = daemon_spawn((struct daemon_options){.program = text("%s/tests/faults/matmuld", build_folder()),
                                                       .flags = flags,
                                                       .env = LIST(text("FAULT_BOARD=%s", rig->board_path), env)});
}

void rig_await_devices(const struct rig *rig)
{
    WAIT_UNTIL(!strstr(expect_status(http_get(rig->daemon, "/v1/devices"), 200).body.data, "\"starting\""));
}

void rig_start(struct rig *rig, const char *const *flags, const char *env)
{
    rig_spawn(rig, flags, env);
    daemon_wait_listening(rig->daemon);
    rig_await_devices(rig);
}

void rig_expect_no_leak(const struct rig *rig, const char *when)
{
    static const char *const names[OBJECT_KIND_COUNT] = {"contexts", "queues",  "programs",
                                                         "kernels",  "buffers", "events"};
    for (enum object_kind kind = 0; kind < OBJECT_KIND_COUNT; kind++) {
        if (rig->board->live_objects[kind] != 0)
            fail_with("%s: %ld OpenCL %s were left", when, (long)rig->board->live_objects[kind], names[kind]);
    }
    if (rig->board->live_blocks != 0)
        fail_with("%s: %ld bytes were left. The log ends:\n%s", when, (long)rig->board->live_bytes,
                  daemon_log_tail(rig->daemon));
}

void rig_stop(struct rig *rig)
{
    daemon_stop(rig->daemon);
    rig_expect_no_leak(rig, "at exit");
}
