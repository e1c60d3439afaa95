#include "ops/search/plan.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "ops/search/screening.h"

/* Screening pays only if the gemm outweighs the selection, and the rescored rows are a small fraction of all. */
enum { LEAST_SCREENED_WIDTH = 64, LEAST_SCREENED_ROWS_PER_BEST = 512 };

static enum dtype narrow_dtype(const struct search_operands *operands)
{
    return operands->rows.dtype == DTYPE_I8 ? DTYPE_F16 : operands->rows.dtype;
}

/* A scorer's margin: the gemm's relative error bound, plus the rounding of the row terms and of the rescoring. */
static double margin_of(const struct builder *builder, const struct search_operands *operands, bool rounds_queries)
{
    double width = (double)operands->width;
    double margin = 1.25 * (width + 32) * (operands->score_dtype == DTYPE_F64 ? 0x1p-52 : 0x1p-23);
    if (rounds_queries)
        return margin + (narrow_dtype(operands) == DTYPE_F16 ? 0x1p-11 + sqrt(width) * 0x1p-25 : 0x1p-8);
    return margin + (builder->method.precision == PRECISION_TF32 ? 0x1p-9 : 0);
}

static enum scoring choose_scoring(const struct builder *builder, const struct search_operands *operands)
{
    const struct method *method = &builder->method;
    bool is_cpu = builder->target->caps.type == DEVICE_TYPE_CPU;
    bool is_free = method_is_free(method);
    /* Hopper's TMA reads halves faster than score_directly does. Only stored rows gain, whose norms are cached. */
    bool sifts = dtype_is_half(operands->rows.dtype) && operands->rows.is_stored &&
                 target_has_kernel(builder->target, &sift_kernel, operands->rows.dtype) &&
                 operands->width % QUERY_ALIGNMENT == 0;
    /* A product would have to convert i8 rows first. */
    int few = is_cpu ? 4 : operands->rows.dtype == DTYPE_I8 ? 3 : !sifts;
    bool has_few_queries = operands->query_count <= few && operands->rows.col_stride == 1;
    if ((is_free && has_few_queries && operands->width <= 16384) || operands->width == 0 ||
        margin_of(builder, operands, false) > 1.0 / 16)
        return SCORING_DIRECT;
    enum dtype narrow = narrow_dtype(operands);
    bool has_matrix_units = (is_free || method->family == FAMILY_TENSOR) && method->precision != PRECISION_IEEE &&
                            target_serves(builder->target, FAMILY_TENSOR, narrow);
    return dtype_is_half(narrow) && (has_matrix_units || operands->queries.dtype == narrow) ? SCORING_NARROW
                                                                                            : SCORING_WIDE;
}

static int64_t prepare_queries(struct builder *builder, void *context, int64_t first_query, int64_t count)
{
    struct scorer *scorer = context;
    const struct search_operands *operands = scorer->operands;
    bool narrows = scorer->scoring == SCORING_NARROW;
    scorer->wide = builder_scratch(builder, scorer->dtype, count * scorer->pitch).buffer;
    scorer->narrow =
        narrows ? builder_scratch(builder, scorer->product_dtype, count * scorer->pitch).buffer : NO_BUFFER;
    scorer->query_terms = builder_scratch(builder, scorer->dtype, count * 4).buffer;

    const struct device_caps *caps = &builder->target->caps;
    builder_spend(builder, 5e-6 + 32 * (double)(count * scorer->pitch) / caps_memory_bytes_per_s(caps));
    struct launch *launch = plan_launch(&builder->solution->plan, scorer->program, "prepare_queries");
    launch_groups(launch, count, selection_group_items(caps));
    launch_vectors(launch, &operands->queries, first_query, operands->width);
    launch_int(launch, operands->queries.dtype);
    launch_int(launch, operands->metric);
    launch_scalar(launch, scorer->dtype, (struct scalar){.re = scorer->margin});
    launch_buffer(launch, scorer->longest);
    launch_buffer(launch, scorer->wide);
    launch_buffer(launch, scorer->narrow);
    launch_int(launch, narrows ? scorer->product_dtype : DTYPE_NONE);
    launch_int(launch, scorer->rounds_queries);
    launch_buffer(launch, scorer->query_terms);
    if (scorer->scoring == SCORING_SCREENED)
        screening_round_queries(builder, scorer, count);
    return count;
}

static bool score_directly(struct builder *builder, const struct selection *selection, const struct tile *tile,
                           struct error *err)
{
    (void)err;
    const struct scorer *scorer = selection->context;
    const struct search_operands *operands = scorer->operands;
    solution_report(builder->solution, &search_kernel);
    struct sweep sweep = sweep_rows(builder, scorer->program, "score_directly", tile->cols,
                                    search_row_bytes(operands) * divide_up(tile->queries, 4), GPU_TEAM_ITEMS);
    for (struct launch *launch; (launch = builder_next_launch(builder, &sweep));) {
        launch_vectors(launch, &operands->rows, tile->first_col, operands->width);
        launch_buffer(launch, scorer->row_terms);
        launch_long(launch, tile->first_col);
        launch_int(launch, operands->mask.dtype != DTYPE_NONE);
        launch_buffer(launch, scorer->wide);
        launch_int(launch, (int32_t)tile->queries);
        launch_int(launch, operands->metric);
        launch_buffer(launch, tile->scores.buffer);
        launch_long(launch, tile->pitch);
    }
    return true;
}

/* The gemm for a tile. Its b is not marked as stored, so no packed copy of the rows is cached. If the rows are
   converted, the caller sets b's buffer. */
static struct gemm gemm_of(const struct builder *builder, const struct scorer *scorer, const struct tile *tile)
{
    const struct matrix *rows = &scorer->operands->rows;
    struct gemm gemm =
        gemm_dense(scorer->product_dtype, scorer->dtype,
                   (struct gemm_shape){1, tile->queries, tile->cols, scorer->operands->width}, false, true);
    gemm.method = builder->method;
    gemm.a.buffer = scorer->scoring == SCORING_NARROW ? scorer->narrow : scorer->wide;
    gemm.a.row_stride = gemm.b.col_stride = scorer->pitch;
    gemm.out.buffer = gemm.c.buffer = tile->scores.buffer;
    if (!scorer->converts_rows)
        gemm.b = (struct matrix){.buffer = rows->buffer,
                                 .dtype = rows->dtype,
                                 .offset = rows->offset + tile->first_col * rows->row_stride,
                                 .row_stride = rows->col_stride,
                                 .col_stride = rows->row_stride};
    return gemm;
}

static int convert_rows(struct builder *builder, const struct scorer *scorer, const struct tile *tile)
{
    int converted = builder_scratch(builder, scorer->product_dtype, tile->cols * scorer->pitch).buffer;
    struct sweep sweep = sweep_rows(builder, scorer->program, "convert_rows", tile->cols,
                                    3 * search_row_bytes(scorer->operands), GPU_TEAM_ITEMS);
    for (struct launch *launch; (launch = builder_next_launch(builder, &sweep));) {
        launch_vectors(launch, &scorer->operands->rows, tile->first_col, scorer->operands->width);
        launch_buffer(launch, converted);
        launch_int(launch, scorer->product_dtype);
    }
    return converted;
}

static bool score_by_product(struct builder *builder, const struct selection *selection, const struct tile *tile,
                             struct error *err)
{
    const struct scorer *scorer = selection->context;
    struct gemm gemm = gemm_of(builder, scorer, tile);
    if (scorer->converts_rows)
        gemm.b.buffer = convert_rows(builder, scorer, tile);
    if (!selection->is_sifted)
        return build_gemm(builder, &gemm, err);
    selection_sift(builder, selection, tile, &gemm,
                   (struct sift_terms){scorer->operands->metric, scorer->row_terms, scorer->query_terms});
    return true;
}

static void add_search_arguments(struct launch *launch, const void *context)
{
    const struct scorer *scorer = context;
    launch_int(launch, scorer->operands->metric);
    launch_buffer(launch, scorer->row_terms);
    launch_int(launch, scorer->row_terms != NO_BUFFER);
    launch_buffer(launch, scorer->query_terms);
    launch_scalar(launch, scorer->dtype, (struct scalar){.re = scorer->margin});
    launch_buffer(launch, scorer->wide);
    launch_vectors(launch, &scorer->operands->rows, 0, scorer->operands->width);
}

static tile_scorer *tile_scorer_of(enum scoring scoring)
{
    return scoring == SCORING_DIRECT     ? score_directly
           : scoring == SCORING_SCREENED ? screening_score
                                         : score_by_product;
}

static double try_tile(const struct builder *builder, struct scorer scorer, bool converts_rows)
{
    scorer.converts_rows = converts_rows;
    const struct tile tile = {.queries = min_i64(scorer.operands->query_count, 1024),
                              .cols =
                                  min_i64(scorer.operands->row_count, 2048LL * builder->target->caps.compute_units)};
    struct builder trial = builder_begin_trial(builder);
    struct error ignored;
    return builder_end_trial(
        &trial, trial.solution &&
                    tile_scorer_of(scorer.scoring)(&trial, &(struct selection){.context = &scorer}, &tile, &ignored));
}

/* Some f32 recipes can read halves directly, so for half rows the estimates decide whether to convert first. */
static bool must_convert_rows(const struct builder *builder, const struct scorer *scorer)
{
    enum dtype dtype = scorer->operands->rows.dtype;
    return (scorer->scoring == SCORING_WIDE || scorer->scoring == SCORING_NARROW) && dtype != scorer->product_dtype &&
           (!dtype_is_half(dtype) || try_tile(builder, *scorer, true) <= try_tile(builder, *scorer, false));
}

static struct scorer open_scorer(struct builder *builder, const struct search_operands *operands, enum scoring scoring)
{
    enum dtype dtype = operands->score_dtype;
    struct scorer scorer = {
        .operands = operands,
        .scoring = scoring,
        .dtype = dtype,
        .product_dtype = scoring == SCORING_NARROW ? narrow_dtype(operands) : dtype,
        .rounds_queries = scoring == SCORING_NARROW && operands->queries.dtype != narrow_dtype(operands),
        .pitch = round_up(operands->width, QUERY_ALIGNMENT),
        .program =
            plan_program(&builder->solution->plan, "kernels/search/search.cl", "-DDTYPE=%d -DROWS_DTYPE=%d -DITEMS=%d",
                         dtype, operands->rows.dtype, selection_group_items(&builder->target->caps)),
    };
    /* A distance computed from a dot product suffers cancellation when it is small beside the vectors' norms. */
    if (scorer.rounds_queries || (operands->metric == METRIC_L2 && scoring != SCORING_DIRECT))
        scorer.margin = margin_of(builder, operands, scorer.rounds_queries);
    if (scoring == SCORING_SCREENED)
        scorer.margin = margin_of(builder, operands, false) + screening_margin(operands->width);
    scorer.converts_rows = must_convert_rows(builder, &scorer);
    return scorer;
}

static struct scorer choose_scorer(struct builder *builder, const struct search_operands *operands, int64_t top_k)
{
    struct scorer plain = open_scorer(builder, operands, choose_scoring(builder, operands));
    if (plain.scoring == SCORING_DIRECT || !method_is_free(&builder->method) ||
        builder->method.precision == PRECISION_IEEE || operands->width < LEAST_SCREENED_WIDTH ||
        operands->row_count < LEAST_SCREENED_ROWS_PER_BEST * top_k || !screening_fits(builder->target, operands))
        return plain;
    struct scorer screened = open_scorer(builder, operands, SCORING_SCREENED);
    return try_tile(builder, screened, false) < try_tile(builder, plain, plain.converts_rows) ? screened : plain;
}

static struct matrix vectors_of(const struct place *place, enum operand operand, struct axis vectors, struct axis width)
{
    return (struct matrix){.buffer = place->buffer,
                           .dtype = place->dtype,
                           .offset = place->offset,
                           .row_stride =
                               vectors.extent == 1 ? round_up(width.extent, QUERY_ALIGNMENT) : vectors.strides[operand],
                           .col_stride = width.strides[operand],
                           .is_stored = place->is_stored};
}

static struct search_operands operands_of(const struct problem *problem, const struct place places[PLACE_COUNT])
{
    struct search_axes axes = search_axes_of(problem);
    return (struct search_operands){.queries =
                                        vectors_of(&places[SEARCH_QUERIES], SEARCH_QUERIES, axes.queries, axes.width),
                                    .rows = vectors_of(&places[SEARCH_ROWS], SEARCH_ROWS, axes.rows, axes.width),
                                    .mask = vectors_of(&places[SEARCH_MASK], SEARCH_MASK, axes.rows, axes.width),
                                    .query_count = axes.queries.extent,
                                    .row_count = axes.rows.extent,
                                    .width = axes.width.extent,
                                    .metric = search_metric_of(problem),
                                    .score_dtype = problem->out_dtype};
}

bool build_search(struct builder *builder, const struct problem *given, const struct place given_places[PLACE_COUNT],
                  struct search_choices choices, struct error *err)
{
    struct problem converted = *given, *problem = &converted;
    struct place places[PLACE_COUNT];
    memcpy(places, given_places, sizeof places);
    build_operand_conversion(builder, problem, SEARCH_QUERIES, &places[SEARCH_QUERIES]);
    build_operand_conversion(builder, problem, SEARCH_ROWS, &places[SEARCH_ROWS]);
    if (!problem->operands[SEARCH_MASK].is_read)
        places[SEARCH_MASK].dtype = DTYPE_NONE;
    const struct search_operands found = operands_of(problem, places), *operands = &found;
    builder_use(builder, &search_kernel, operands->rows.dtype, 0);
    struct scorer scorer = choices.scoring ? open_scorer(builder, operands, choices.scoring)
                                           : choose_scorer(builder, operands, problem->top_k);
    builder->solution->plan.ways |= 1U << (WAY_SCORING_DIRECT + scorer.scoring - SCORING_DIRECT);
    scorer_prepare_rows(builder, &scorer);
    struct gemm whole =
        gemm_of(builder, &scorer, &(struct tile){.queries = operands->query_count, .cols = operands->row_count});
    /* A core, or a GPU's work-group, reads rows from the cache at about 25 bytes a nanosecond. */
    double rescoring_ns = 20 + (double)search_row_bytes(operands) / 25;
    struct selection selection = {
        .queries = operands->query_count,
        .length = operands->row_count,
        .top_k = problem->top_k,
        .best = places[PLACE_RESULT],
        .indices = places[PLACE_INDICES],
        .negates = operands->metric == METRIC_L2,
        .is_sifted = scorer.scoring == SCORING_NARROW && selection_can_sift(builder, &whole),
        .query_bytes = (scorer.pitch + 4) * (int64_t)(dtype_size(scorer.dtype) + 2),
        .col_bytes = scorer.converts_rows ? scorer.pitch * (int64_t)dtype_size(scorer.product_dtype) : 0,
        .most_tile_cols = choices.most_tile_cols,
        .rows_dtype = operands->rows.dtype,
        .rescoring_ns = scorer.margin > 0 ? rescoring_ns : 0,
        .begin_block = prepare_queries,
        .score = tile_scorer_of(scorer.scoring),
        .add_search_arguments = add_search_arguments,
        .context = &scorer,
    };
    return build_selection(builder, &selection, err);
}
