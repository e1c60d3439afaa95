#include "check/reference.h"

#include "base/arith.h"

static struct sheet empty_sheet(const struct reference *reference, const void *data, enum dtype held, enum dtype dtype,
                                bool conjugates)
{
    const struct direction one_line = {.rank = 1, .size = 1, .extents = {1}};
    return (struct sheet){reference->arithmetic, bound_reading(&reference->bound, dtype, conjugates), data, held,
                          .directions = {one_line, one_line}};
}

static struct sheet operand_sheet(const struct reference *reference, const struct verification *verification,
                                  enum operand operand)
{
    const struct access *access = &reference->problem->operands[operand];
    return empty_sheet(reference, access->is_read ? verification->operands[operand] : NULL, access->dtype,
                       problem_dtype_for(reference->problem, operand), access->conj);
}

static const struct axes *own_axes(const struct problem *problem, int side)
{
    return side == TENSOR_A ? &problem->a_only : &problem->b_only;
}

/* Sorts the outer axes into batch, rows and columns. One that both factors broadcast joins the side of fewer lines. */
static void sort_axes(struct reference *reference)
{
    const struct axes *outer = &reference->problem->outer;
    for (int pass = 0; pass < 2; pass++) {
        for (const struct axis *axis = outer->at; axis < outer->at + outer->count; axis++) {
            bool in_a = axis->strides[TENSOR_A] != 0, in_b = axis->strides[TENSOR_B] != 0;
            if ((in_a || in_b) == pass)
                continue;
            bool is_column = in_a || in_b ? in_b : axes_size(&reference->lines[1]) < axes_size(&reference->lines[0]);
            struct axes *axes = in_a && in_b ? &reference->batch : &reference->lines[is_column];
            axes->at[axes->count++] = *axis;
        }
    }
}

static void factor_init(struct reference *reference, const struct verification *verification, int side)
{
    const struct problem *problem = reference->problem;
    const struct axes *own = own_axes(problem, side);
    struct sheet *factor = &reference->factors[side], *unsummed = &reference->unsummed[side];
    *factor = operand_sheet(reference, verification, (enum operand)side);
    if (reference->is_elementwise) {
        direction_add_axes(&factor->directions[TERMS], &problem->outer, (enum tensor)side);
    } else if (own->count == 0) {
        direction_add_axes(&factor->directions[LINES], &reference->lines[side], (enum tensor)side);
        direction_add_axes(&factor->directions[TERMS], &problem->inner, (enum tensor)side);
    } else {
        *unsummed = *factor;
        direction_add_axes(&unsummed->directions[LINES], &reference->lines[side], (enum tensor)side);
        direction_add_axes(&unsummed->directions[LINES], &problem->inner, (enum tensor)side);
        for (const struct axis *axis = own->at; axis < own->at + own->count; axis++)
            if (axis->strides[side] != 0)
                direction_add(&unsummed->directions[TERMS], axis->extent, axis->strides[side]);
        direction_add(&factor->directions[LINES], axes_size(&reference->lines[side]), reference_depth(reference));
        direction_add(&factor->directions[TERMS], reference_depth(reference), 1);
    }
}

static int64_t own_sum_strips(const struct reference *reference, int side)
{
    return own_axes(reference->problem, side)->count ? strips_for(reference->unsummed[side].directions[LINES].size) : 0;
}

int64_t reference_workspace_strips(const struct reference *reference)
{
    return own_sum_strips(reference, 0) + own_sum_strips(reference, 1);
}

void reference_init(struct reference *reference, const struct verification *verification)
{
    const struct problem *problem = verification->problem;
    *reference = (struct reference){
        .problem = problem,
        .is_stopped = verification->is_stopped,
        .bound = bound_of(problem),
        .is_elementwise = problem->inner.count + problem->a_only.count + problem->b_only.count == 0,
        .matrix = -1,
    };
    reference->arithmetic = reference->bound.arithmetic;
    if (reference->is_elementwise)
        reference->lines[1] = problem->outer;
    else
        sort_axes(reference);
    reference->addend = operand_sheet(reference, verification, OPERAND_C);
    reference->result = empty_sheet(reference, verification->result, problem->out_dtype, problem->out_dtype, false);
    reference->result.reading.least_normal = 0;
    for (int side = 0; side < 2; side++) {
        direction_add_axes(&reference->addend.directions[side], &reference->lines[side], TENSOR_C);
        direction_add_axes(&reference->result.directions[side], &reference->lines[side], TENSOR_OUT);
        factor_init(reference, verification, side);
        if (own_sum_strips(reference, side) && verification->workspace)
            reference->factors[side].values = reference->own_sums[side] =
                (struct strip *)verification->workspace + (side ? own_sum_strips(reference, 0) : 0);
    }
}

/* Adds to sums[i] the product of vectors[i], a strip of terms, with the sheet's block that begins at `first`. */
static void multiply_block(const struct reference *reference, const struct sheet *sheet, const int64_t first[2],
                           const struct strip *vectors, int count, struct strip *sums)
{
    struct band band;
    int along = sheet_fast_direction(sheet);
    int64_t end = first[!along] + strip_length(sheet->directions[!along].size, first[!along]);
    for (int64_t line = first[!along]; line < end && !stop_is_set(reference->is_stopped); line += BAND_STRIPS) {
        band_read(&band, sheet, along, line, first[along]);
        band_multiply(&band, LINES,
                      (struct strip_product){reference->arithmetic, .vectors = vectors, .vector_count = count}, sums);
        for (int i = 0; i < count; i++)
            band_pass_flags(&band, LINES, &sums[i]);
    }
}

/* Fills own_sums[side]. Broadcast axes are not in the sheet, so each term is weighted by their total extent. */
static void sum_own_axes(const struct reference *reference, int side)
{
    const struct sheet *sheet = &reference->unsummed[side];
    const struct axes *own = own_axes(reference->problem, side);
    struct bounded repeats = bounded_one;
    for (const struct axis *axis = own->at; axis < own->at + own->count; axis++) {
        int64_t count = axis->strides[side] ? 1 : axis->extent;
        repeats.size = repeats.re *= (double)count;
        repeats.bits *= (uint64_t)count;
    }
    int64_t element_count = sheet->directions[LINES].size, term_count = sheet->directions[TERMS].size, first[2];
    struct strip weights;
    strip_fill(reference->arithmetic, &weights, strip_length(term_count, 0), repeats);
    for (first[LINES] = 0; first[LINES] < element_count && !stop_is_set(reference->is_stopped);
         first[LINES] += STRIP_LENGTH) {
        struct strip *sums = &reference->own_sums[side][first[LINES] / STRIP_LENGTH];
        int length = strip_length(element_count, first[LINES]);
        strip_clear(sums, length);
        for (first[TERMS] = 0; first[TERMS] < term_count && !stop_is_set(reference->is_stopped);
             first[TERMS] += STRIP_LENGTH)
            multiply_block(reference, sheet, first, &weights, 1, sums);
        for (int i = 0; i < length; i++)
            if (!(sums->size[i] < reference->bound.largest_sum))
                strip_add_flags(sums, i, VALUE_MAY_OVERFLOW);
    }
}

void reference_select_matrix(struct reference *reference, int64_t matrix)
{
    if (matrix == reference->matrix)
        return;
    reference->matrix = matrix;
    int64_t origins[TENSOR_COUNT] = {0};
    for (int i = 0; i < OPERAND_COUNT; i++)
        origins[i] = reference->problem->operands[i].offset;
    for (int i = reference->batch.count - 1; i >= 0; matrix /= reference->batch.at[i--].extent)
        for (int tensor = 0; tensor < TENSOR_COUNT; tensor++)
            origins[tensor] += matrix % reference->batch.at[i].extent * reference->batch.at[i].strides[tensor];
    reference->addend.origin = origins[TENSOR_C];
    reference->result.origin = origins[TENSOR_OUT];
    for (int side = 0; side < 2; side++) {
        (reference->own_sums[side] ? reference->unsummed : reference->factors)[side].origin = origins[side];
        if (reference->own_sums[side])
            sum_own_axes(reference, side);
    }
}

static void multiply_elements(const struct reference *reference, int64_t first, int length, struct strip *products)
{
    sheet_read(&reference->factors[0], TERMS, 0, first, length, products);
    if (!reference->problem->operands[OPERAND_B].is_read)
        return;
    struct strip factors;
    sheet_read(&reference->factors[1], TERMS, 0, first, length, &factors);
    enum arithmetic arithmetic = reference->arithmetic;
    for (int i = 0; i < length; i++) {
        struct bounded product = {0};
        bounded_add_product(arithmetic, &product, strip_get(arithmetic, products, i),
                            strip_get(arithmetic, &factors, i));
        strip_set(arithmetic, products, i, product);
    }
}

void reference_multiply(const struct reference *reference, const struct reference_lines *lines, int64_t first,
                        struct strip products[BAND_STRIPS])
{
    int length = strip_length(reference_line_count(reference, !lines->side), first);
    if (reference->is_elementwise) {
        multiply_elements(reference, first, length, products);
        return;
    }
    for (int i = 0; i < lines->count; i++)
        strip_clear(&products[i], length);
    struct strip vectors[BAND_STRIPS];
    int64_t depth = reference_depth(reference);
    for (int64_t term = 0; term < depth && !stop_is_set(reference->is_stopped); term += STRIP_LENGTH) {
        for (int i = 0; i < lines->count; i++) {
            sheet_read(&reference->factors[lines->side], TERMS, lines->at[i], term, strip_length(depth, term),
                       &vectors[i]);
            for (int j = 0; vectors[i].all_flags && j < length; j++)
                strip_add_flags(&products[i], j, vectors[i].all_flags);
        }
        multiply_block(reference, &reference->factors[!lines->side], (int64_t[]){[LINES] = first, [TERMS] = term},
                       vectors, lines->count, products);
    }
}

struct bounded reference_product(const struct reference *reference, int64_t row, int64_t column)
{
    struct strip left, right, sum;
    strip_clear(&sum, 1);
    if (reference->is_elementwise)
        multiply_elements(reference, column, 1, &sum);
    int64_t depth = reference->is_elementwise ? 0 : reference_depth(reference);
    for (int64_t term = 0; term < depth && !stop_is_set(reference->is_stopped); term += STRIP_LENGTH) {
        int length = strip_length(depth, term);
        sheet_read(&reference->factors[0], TERMS, row, term, length, &left);
        sheet_read(&reference->factors[1], TERMS, column, term, length, &right);
        strip_add_dots(&(struct strip_product){reference->arithmetic, false, &left, &right, 1, 1, length, 0}, &sum);
        strip_add_flags(&sum, 0, left.all_flags | right.all_flags);
    }
    return strip_get(reference->arithmetic, &sum, 0);
}

int64_t reference_index(const struct reference *reference, int64_t row, int64_t column)
{
    const struct sheet *result = &reference->result;
    return result->origin + direction_offset(&result->directions[0], row) +
           direction_offset(&result->directions[1], column);
}

/* The flat position along these axes of the result's element at `index`. */
static int64_t position_in(const struct axes *axes, int64_t index)
{
    int64_t position = 0;
    for (const struct axis *axis = axes->at; axis < axes->at + axes->count; axis++)
        position = position * axis->extent + index / axis->strides[TENSOR_OUT] % axis->extent;
    return position;
}

struct expectation reference_expect(struct reference *reference, int64_t index)
{
    reference_select_matrix(reference, position_in(&reference->batch, index));
    int64_t row = position_in(&reference->lines[0], index), column = position_in(&reference->lines[1], index);
    struct strip addend;
    sheet_read(&reference->addend, 1, row, column, 1, &addend);
    return bound_expect(&reference->bound, reference_product(reference, row, column),
                        strip_get(reference->arithmetic, &addend, 0));
}

bool reference_judge(const struct reference *reference, const int64_t at[2], struct bounded product,
                     struct bounded addend, struct bounded found, struct error *err)
{
    struct expectation expected = bound_expect(&reference->bound, product, addend);
    return bound_judge(&reference->bound, &reference->problem->result, reference_index(reference, at[0], at[1]),
                       &expected, found, err);
}

static bool judge_strip(const struct reference *reference, int side, int64_t line, int64_t first,
                        const struct strip *products, struct error *err)
{
    int length = strip_length(reference_line_count(reference, !side), first);
    struct strip addends, found;
    sheet_read(&reference->addend, !side, line, first, length, &addends);
    sheet_read(&reference->result, !side, line, first, length, &found);
    int wrong = bound_accepted_count(&reference->bound, products, &addends, &found, length);
    enum arithmetic arithmetic = reference->arithmetic;
    int64_t at[2] = {line, line};
    at[!side] = first + wrong;
    return wrong == length ||
           reference_judge(reference, at, strip_get(arithmetic, products, wrong),
                           strip_get(arithmetic, &addends, wrong), strip_get(arithmetic, &found, wrong), err);
}

bool reference_judge_lines(const struct reference *reference, const struct reference_lines *lines, struct error *err)
{
    struct strip products[BAND_STRIPS];
    int64_t other_count = reference_line_count(reference, !lines->side);
    for (int64_t first = 0; first < other_count && !stop_is_set(reference->is_stopped); first += STRIP_LENGTH) {
        reference_multiply(reference, lines, first, products);
        for (int i = 0; i < lines->count; i++)
            if (!judge_strip(reference, lines->side, lines->at[i], first, &products[i], err))
                return false;
    }
    return true;
}

bool reference_judge_matrix(const struct reference *reference, struct error *err)
{
    /* Choose the side whose lines go in sets. Each set reads the whole other factor, and the result across it. */
    int64_t rows = reference_line_count(reference, 0), columns = reference_line_count(reference, 1);
    struct reference_lines lines = {
        .side = min_i64(rows, columns) <= BAND_STRIPS ? columns < rows : !sheet_fast_direction(&reference->result)};
    int64_t count = lines.side ? columns : rows;
    for (int64_t first = 0; first < count && !stop_is_set(reference->is_stopped); first += BAND_STRIPS) {
        lines.count = (int)min_i64(BAND_STRIPS, count - first);
        for (int i = 0; i < lines.count; i++)
            lines.at[i] = first + i;
        if (!reference_judge_lines(reference, &lines, err))
            return false;
    }
    return true;
}
