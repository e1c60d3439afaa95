// Copies the lower triangle of each square matrix of a batch onto its upper one. A work-group of ITEMS takes a
// square of SIDE x SIDE, and transposes it in local memory so that it both reads and writes along rows.
#include "common/types.clh"

kernel void mirror(long first, long end, MATRIX_PARAMS(in_t, x), int n, int conjugates)
{
    local in_t square[SIDE][SIDE + 1];
    uint across = (uint)(n - 1) / SIDE + 1;
    ulong index = first + get_group_id(0), batch = index / across / across;
    int top = index / across % across * SIDE, left = index % across * SIDE;
    if (left > top)
        return;
    uint rows = min(SIDE, n - top), cols = min(SIDE, n - left);
    global in_t *from = x + AT(x, batch, top, left), *to = x + AT(x, batch, left, top);
    // Places past the edge repeat the last row or column, so that no load waits behind a branch.
#pragma unroll 16
    for (uint first_place = 0; first_place < SIDE * SIDE; first_place += ITEMS) {
        uint i = first_place + get_local_id(0);
        square[i / SIDE][i % SIDE] = from[min(i / SIDE, rows - 1) * x_row + min(i % SIDE, cols - 1)];
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); // a square on the diagonal is written where it was read
    for (uint i = get_local_id(0); i < SIDE * SIDE; i += ITEMS) {
        if (i % SIDE >= rows || left + i / SIDE >= top + i % SIDE)
            continue;
        in_t value = square[i % SIDE][i / SIDE];
#if IS_COMPLEX
        value.y = conjugates ? 0 - value.y : value.y; // unlike negation, this leaves a zero positive, as a sum would
#endif
        to[i / SIDE * x_row + i % SIDE] = value;
    }
    barrier(CLK_LOCAL_MEM_FENCE); // without it, the early return makes PoCL send all items down item 0's branch above
}
