/* A variant of Freivalds' check. Multiplying by a random vector from each side gives every row and column a residual,
   but residuals only point to suspects: the lines with the largest for their scale are recomputed, and each element is
   held to the documented bound. So a right result never fails, and a wrong element need only stand out from the actual
   rounding errors, which are far below the sum of a whole line's bounds. */
#include "check/residuals.h"

#include <math.h>

#include "base/arith.h"
#include "base/random.h"

enum {
    SUSPECT_COUNT = 4,      /* of rows, and of columns */
    RECOMPUTED_PER_LINE = 8 /* the allowance for non-finite elements, which keeps the time quadratic */
};

/* The pointers are vectors, stored as consecutive strips. Index 0 is for a's rows, and 1 for b's columns. */
struct residuals {
    const struct reference *reference;
    enum arithmetic arithmetic;
    struct strip *norms[2];        /* each line's 1-norm in the operand. A line with flags gets weight zero */
    struct strip *result_norms[2]; /* each line's 1-norm in the result, over its finite values */
    struct strip *weights[2];
    struct strip *residuals[2]; /* `size` is the error to allow for. Flags mean that an element was left out */
    struct strip *folded[2];    /* a factor's lines, weighted and summed */
    int64_t counts[2], depth;
    int64_t recomputations_left;
    uint64_t *seed;
    bool is_measuring; /* only sizes are wanted */
};

static const struct bounded zero;

static struct bounded get(const struct residuals *search, const struct strip *vector, int64_t at)
{
    return strip_get(search->arithmetic, &vector[at / STRIP_LENGTH], (int)(at % STRIP_LENGTH));
}

static void set(const struct residuals *search, struct strip *vector, int64_t at, struct bounded value)
{
    strip_set(search->arithmetic, &vector[at / STRIP_LENGTH], (int)(at % STRIP_LENGTH), value);
}

static void fill(const struct residuals *search, struct strip *vector, int64_t length, struct bounded value)
{
    for (int64_t first = 0; first < length && !stop_is_set(search->reference->is_stopped); first += STRIP_LENGTH)
        strip_fill(search->arithmetic, vector++, strip_length(length, first), value);
}

/* False past the sheet's last band. */
static bool read_nth_band(const struct residuals *search, const struct sheet *sheet, int64_t nth, struct band *band)
{
    int along = sheet_fast_direction(sheet);
    int64_t strips = strips_for(sheet->directions[along].size), line = nth / strips * BAND_STRIPS;
    if (line >= sheet->directions[!along].size || stop_is_set(search->reference->is_stopped))
        return false;
    band_read(band, sheet, along, line, nth % strips * STRIP_LENGTH);
    return true;
}

/* sums[d] runs in direction d, and gains the band's product with vectors[!d]. Either may be NULL. */
static void multiply(const struct residuals *search, const struct band *band, struct strip *const vectors[2],
                     struct strip *const sums[2])
{
    for (int d = 0; d < 2; d++)
        if (sums[d])
            band_multiply(band, d,
                          (struct strip_product){search->arithmetic, search->is_measuring,
                                                 &vectors[!d][band->first[!d] / STRIP_LENGTH], .vector_count = 1},
                          &sums[d][band->first[d] / STRIP_LENGTH]);
}

static void scan(const struct residuals *search, const struct sheet *sheet, struct strip *const vectors[2],
                 struct strip *const sums[2], struct strip *line_flags)
{
    struct band band;
    for (int64_t nth = 0; read_nth_band(search, sheet, nth, &band); nth++) {
        multiply(search, &band, vectors, sums);
        if (line_flags)
            band_pass_flags(&band, LINES, &line_flags[band.first[LINES] / STRIP_LENGTH]);
    }
}

/* Computes the norms, as products of the magnitudes with vectors of ones. */
static void measure(struct residuals *search)
{
    search->is_measuring = true;
    fill(search, search->folded[0], search->depth, bounded_one);
    for (int side = 0; side < 2; side++) {
        fill(search, search->weights[side], search->counts[side], bounded_one);
        scan(search, &search->reference->factors[side], (struct strip *[]){NULL, search->folded[0]},
             (struct strip *[]){search->norms[side], NULL}, search->norms[side]);
    }
    scan(search, &search->reference->result, search->weights, search->result_norms, NULL);
    search->is_measuring = false;
}

/* Each random weight is divided by its line's scale, so that large lines do not hide errors in small ones. */
static void choose_float_weights(const struct residuals *search, int side)
{
    const struct bound *bound = &search->reference->bound;
    double other_count = (double)search->counts[!side], other_mean = 0;
    double least_scale = (bound->absolute_error + bound->output_underflow) / bound->relative_error;
    for (int64_t i = 0; i < search->counts[!side] && !stop_is_set(search->reference->is_stopped); i++) {
        struct bounded norm = get(search, search->norms[!side], i);
        other_mean += norm.flags ? 0 : norm.size / (other_count * (double)search->depth);
    }
    for (int64_t i = 0; i < search->counts[side] && !stop_is_set(search->reference->is_stopped); i++) {
        struct bounded norm = get(search, search->norms[side], i);
        double scale =
            bound->alpha.size * norm.size * other_mean + get(search, search->result_norms[side], i).size / other_count;
        double random = random_signed_unit(search->seed);
        double weight = scale > 0 && !norm.flags ? (random + copysign(1, random)) / (scale + least_scale) : 0;
        set(search, search->weights[side], i, (struct bounded){.re = weight, .size = fabs(weight)});
    }
}

/* Modulo 2^64, an odd weight never hides a lone error, but two errors in the top bit cancel under odd weights. So one
   side's weights are all odd, and the other's are unconstrained. */
static void choose_integer_weights(const struct residuals *search, int side)
{
    for (int64_t i = 0; i < search->counts[side] && !stop_is_set(search->reference->is_stopped); i++)
        set(search, search->weights[side], i, (struct bounded){.bits = random_next(search->seed) | (uint64_t)side});
}

/* -alpha or -beta, for subtracting the expected result. Its size makes errors count in units of output roundoff. */
static struct bounded negated(const struct bound *bound, struct bounded factor)
{
    return (struct bounded){-factor.re, -factor.im, factor.size * bound->relative_error / bound->output_roundoff,
                            -factor.bits, 0};
}

/* Starts each residual at -alpha * a @ (b @ weights), or that from the other side, plus an allowance for underflow. */
static void project_operands(const struct residuals *search)
{
    const struct sheet *factors = search->reference->factors;
    const struct bound *bound = &search->reference->bound;
    for (int side = 0; side < 2; side++)
        fill(search, search->folded[side], search->depth, zero);
    scan(search, &factors[1], (struct strip *[]){search->weights[1], NULL}, (struct strip *[]){NULL, search->folded[1]},
         NULL);
    scan(search, &factors[0], (struct strip *[]){search->weights[0], search->folded[1]},
         (struct strip *[]){search->residuals[0], search->folded[0]}, NULL);
    scan(search, &factors[1], (struct strip *[]){NULL, search->folded[0]},
         (struct strip *[]){search->residuals[1], NULL}, NULL);
    for (int side = 0; side < 2; side++) {
        struct bounded underflow = {0};
        for (int64_t i = 0; i < search->counts[!side] && !stop_is_set(search->reference->is_stopped); i++)
            underflow.size += get(search, search->weights[!side], i).size;
        underflow.size *= (bound->absolute_error + bound->output_underflow) / bound->output_roundoff;
        for (int64_t i = 0; i < search->counts[side] && !stop_is_set(search->reference->is_stopped); i++) {
            struct bounded residual = underflow;
            bounded_add_product(search->arithmetic, &residual, negated(bound, bound->alpha),
                                get(search, search->residuals[side], i));
            set(search, search->residuals[side], i, residual);
        }
    }
}

/* A non-finite or huge element would ruin its residuals, so it is checked alone and replaced by a recomputed one. */
static bool replace_extreme(struct residuals *search, const int64_t at[2], struct bounded *addend,
                            struct bounded *found, struct error *err)
{
    const struct bound *bound = &search->reference->bound;
    struct bounded row = get(search, search->norms[0], at[0]), column = get(search, search->norms[1], at[1]);
    unsigned flags = row.flags | column.flags | bound->alpha.flags;
    if (flags)
        return !(flags & VALUE_NON_FINITE) ||
               reference_judge(search->reference, at, (struct bounded){.flags = flags}, *addend, *found, err);
    unsigned addend_flags = bound->beta.size != 0 ? addend->flags | bound->beta.flags : 0;
    if (!found->flags && !addend_flags)
        return true;

    double most = fmax(bound->alpha.size, 1) * row.size * column.size + bound->beta.size * addend->size;
    bool is_plausible = addend_flags || !(most < bound->largest_output / 4);
    bool is_surely_wrong = found->flags & VALUE_NON_FINITE ? !is_plausible : (addend_flags & VALUE_NON_FINITE) != 0;
    struct bounded substitute = zero;
    if (is_surely_wrong || search->recomputations_left-- > 0) {
        struct bounded product = reference_product(search->reference, at[0], at[1]);
        if (!reference_judge(search->reference, at, product, *addend, *found, err))
            return false;
        bounded_add_product(search->arithmetic, &substitute, bound->alpha, product);
    } else {
        for (int side = 0; side < 2; side++)
            strip_add_flags(&search->residuals[side][at[side] / STRIP_LENGTH], (int)(at[side] % STRIP_LENGTH),
                            VALUE_NON_FINITE);
    }
    *found = (struct bounded){.re = substitute.re, .im = substitute.im};
    *addend = zero;
    return true;
}

/* Subtracts beta * c from strip i of the band, which holds the device's result. */
static bool take_addend(struct residuals *search, struct band *band, int i, const struct strip *minus_beta,
                        struct error *err)
{
    const struct reference *reference = search->reference;
    int along = band->along, length = band->counts[along];
    int64_t at[2] = {band->first[0], band->first[1]};
    at[!along] += i;
    struct strip addends, *found = &band->strips[i];
    unsigned flags = found->all_flags | reference->bound.alpha.flags | reference->bound.beta.flags |
                     get(search, search->norms[!along], at[!along]).flags |
                     search->norms[along][at[along] / STRIP_LENGTH].all_flags;
    if (!flags && !reference->addend.data)
        return true;
    sheet_read(&reference->addend, along, at[!along], at[along], length, &addends);
    for (int j = 0; (flags || addends.all_flags) && j < length; j++, at[along]++) {
        struct bounded addend = strip_get(search->arithmetic, &addends, j),
                       value = strip_get(search->arithmetic, found, j);
        if (!replace_extreme(search, at, &addend, &value, err))
            return false;
        strip_set(search->arithmetic, &addends, j, addend);
        strip_set(search->arithmetic, found, j, value);
    }
    strip_add_multiples(&(struct strip_product){search->arithmetic, false, minus_beta, &addends, 1, 1, length, 0},
                        found);
    return true;
}

static bool project_result(struct residuals *search, struct error *err)
{
    const struct bound *bound = &search->reference->bound;
    struct strip minus_beta;
    strip_fill(search->arithmetic, &minus_beta, 1, negated(bound, bound->beta));
    struct band band;
    for (int64_t nth = 0; read_nth_band(search, &search->reference->result, nth, &band); nth++) {
        for (int i = 0; i < band.counts[!band.along]; i++)
            if (!take_addend(search, &band, i, &minus_beta, err))
                return false;
        multiply(search, &band, search->weights, search->residuals);
    }
    return true;
}

static double suspicion(const struct residuals *search, int side, int64_t line)
{
    struct bounded residual = get(search, search->residuals[side], line);
    if (search->arithmetic == ARITHMETIC_INTEGER)
        return (search->reference->bound.out_dtype == DTYPE_I32 ? (uint32_t)residual.bits : residual.bits) != 0;
    double ratio = modulus(residual.re, residual.im) / residual.size;
    /* A line without a usable residual gets a random negative score, so it is recomputed only if places are left. */
    bool is_unknown = get(search, search->norms[side], line).flags || residual.flags || isnan(ratio);
    return is_unknown ? random_signed_unit(search->seed) - 1 : ratio;
}

static bool judge_suspects(const struct residuals *search, int side, struct error *err)
{
    struct reference_lines suspects = {.side = side, .count = SUSPECT_COUNT};
    double scores[SUSPECT_COUNT];
    for (int i = 0; i < SUSPECT_COUNT; i++)
        scores[i] = -INFINITY;
    for (int64_t line = 0; line < search->counts[side] && !stop_is_set(search->reference->is_stopped); line++) {
        int least = 0;
        for (int i = 1; i < SUSPECT_COUNT; i++)
            least = scores[i] < scores[least] ? i : least;
        double score = suspicion(search, side, line);
        if (score > scores[least]) {
            scores[least] = score;
            suspects.at[least] = line;
        }
    }
    return reference_judge_lines(search->reference, &suspects, err);
}

int64_t residuals_workspace_strips(const struct reference *reference)
{
    return 4 * (strips_for(reference_line_count(reference, 0)) + strips_for(reference_line_count(reference, 1))) +
           2 * strips_for(reference_depth(reference));
}

bool residuals_check(const struct reference *reference, struct strip *workspace, uint64_t *seed, struct error *err)
{
    struct residuals search = {reference, reference->arithmetic, .depth = reference_depth(reference), .seed = seed};
    for (int side = 0; side < 2; side++) {
        search.counts[side] = reference_line_count(reference, side);
        search.recomputations_left += RECOMPUTED_PER_LINE * search.counts[side];
        struct strip **vectors[] = {search.norms, search.result_norms, search.weights, search.residuals};
        for (size_t i = 0; i < COUNT_OF(vectors); i++, workspace += strips_for(search.counts[side]))
            fill(&search, vectors[i][side] = workspace, search.counts[side], zero);
        search.folded[side] = workspace;
        workspace += strips_for(search.depth);
    }
    bool is_integer = search.arithmetic == ARITHMETIC_INTEGER;
    if (!is_integer)
        measure(&search);
    for (int side = 0; side < 2; side++)
        (is_integer ? choose_integer_weights : choose_float_weights)(&search, side);
    project_operands(&search);
    return project_result(&search, err) && judge_suspects(&search, 0, err) && judge_suspects(&search, 1, err);
}
