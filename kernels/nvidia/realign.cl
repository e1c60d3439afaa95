// Copies an operand with any strides into lines along k that begin on 16 bytes, as asynchronous copies need.
#include "common/types.clh"

#define VECTOR (16 / (int)sizeof(in_t))
#define PITCH (SIDE + (3 + (int)sizeof(in_t)) / (int)sizeof(in_t)) // padded against bank conflicts

// x has `lines` rows of k; `packed` gets rows of line_stride, a multiple of VECTOR. A group moves a square of SIDE.
kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void
realign(long first, long end, MATRIX_PARAMS(const in_t, x), global in_t *packed, int lines, int k, long line_stride)
{
    local in_t square[SIDE][PITCH] __attribute__((aligned(16)));
    uint item = get_local_id(0), group = (uint)first + (uint)get_group_id(0);
    uint along = ((uint)k + SIDE - 1) / SIDE, across = ((uint)lines + SIDE - 1) / SIDE;
    int batch = group / along / across, first_line = group / along % across * SIDE, first_p = group % along * SIDE;
    int height = lines - first_line, width = k - first_p;

    // Neighbouring items read along whichever axis is closer in memory.
    bool is_across = abs(x_row) < abs(x_col);
    int near = item % SIDE, far = item / SIDE, far_end = is_across ? width : height;
    long far_stride = is_across ? x_col : x_row;
    long index = AT(x, batch, first_line, first_p) + near * (is_across ? x_row : x_col) + far * far_stride;
    bool is_inside = near < (is_across ? height : width);
    in_t values[SIDE * SIDE / ITEMS];
#pragma unroll
    for (int i = 0; i < SIDE * SIDE / ITEMS; i++, index += ITEMS / SIDE * far_stride)
        values[i] = is_inside && far + i * (ITEMS / SIDE) < far_end ? x[index] : (in_t)0;
    local in_t *mine = is_across ? &square[near][far] : &square[far][near];
#pragma unroll
    for (int i = 0; i < SIDE * SIDE / ITEMS; i++)
        mine[i * (ITEMS / SIDE) * (is_across ? 1 : PITCH)] = values[i];
    barrier(CLK_LOCAL_MEM_FENCE);

    global in_t *corner = packed + ((long)batch * lines + first_line) * line_stride + first_p;
#pragma unroll
    for (int i = 0; i < SIDE * SIDE / VECTOR / ITEMS; i++) {
        int line = (item + i * ITEMS) / (SIDE / VECTOR), p = item % (SIDE / VECTOR) * VECTOR;
        if (line < height && p < width)
            *(global uint4 *)(corner + line * line_stride + p) = vload4(0, (local const uint *)&square[line][p]);
    }
}
