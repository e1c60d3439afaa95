/* matmul, with the shapes of numpy.matmul. */
#include <inttypes.h>

#include "base/arith.h"
#include "check/verify.h"
#include "ops/product/pairs.h"
#include "ops/product/product.h"

enum { LABEL_ROW, LABEL_INNER, LABEL_COLUMN };

static bool settle(struct step *step, const struct operand_reader *operands, struct error *err)
{
    return product_settle(step, operands, 2, operands->given >> OPERAND_C & 1, err);
}

static void append_label(struct term *term, int label)
{
    term->labels[term->rank++] = (uint8_t)label;
}

static bool label_axes(const struct step *step, struct labelling *labelling, struct error *err)
{
    const struct view a = factor_view(step, OPERAND_A), b = factor_view(step, OPERAND_B);
    if (a.rank == 0 || b.rank == 0)
        return error_set(err, ERROR_SHAPE_MISMATCH,
                         "%s is a single number, but matmul needs at least one axis; alpha scales a product",
                         a.rank == 0 ? "a" : "b");
    int64_t a_columns = a.shape[a.rank - 1];
    int64_t b_rows = b.shape[b.rank == 1 ? 0 : b.rank - 2];
    if (a_columns != b_rows)
        return error_set(err, ERROR_SHAPE_MISMATCH, "%s has %" PRId64 " columns but %s has %" PRId64 " rows",
                         describe_factor(step, OPERAND_A).text, a_columns, describe_factor(step, OPERAND_B).text,
                         b_rows);
    struct term *inputs = labelling->inputs;
    struct term *output = &labelling->output;
    term_append_broadcast(&inputs[OPERAND_A], a.rank - 2);
    term_append_broadcast(&inputs[OPERAND_B], b.rank - 2);
    term_append_broadcast(output, (int)max_i64(a.rank, b.rank) - 2);
    if (a.rank > 1) {
        append_label(&inputs[OPERAND_A], LABEL_ROW);
        append_label(output, LABEL_ROW);
    }
    append_label(&inputs[OPERAND_A], LABEL_INNER);
    append_label(&inputs[OPERAND_B], LABEL_INNER);
    if (b.rank > 1) {
        append_label(&inputs[OPERAND_B], LABEL_COLUMN);
        append_label(output, LABEL_COLUMN);
    }
    return true;
}

static int lower(const struct step *step, struct problem *problems, struct error *err)
{
    struct labelling labelling = {.factor_count = 2};
    return label_axes(step, &labelling, err) ? pairs_lower(step, &labelling, problems, err) : 0;
}

const struct operation matmul_operation = {
    .name = "matmul",
    .c_name = "c",
    .options = PRODUCT_OPTIONS | OPTION_BIT(OPTION_M) | OPTION_BIT(OPTION_N) | OPTION_BIT(OPTION_K),
    .settle = settle,
    .lower = lower,
    .count_operations = problem_count_operations,
    .plan = product_plan,
    .can_stack = product_can_stack,
    .verify_workspace_bytes = verify_workspace_bytes,
    .verify = verify_result,
};
