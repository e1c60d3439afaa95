#include "wire/request/step.h"

/* The `read` of a struct operand_reader. */
static bool read_operand(void *context, enum operand operand, enum dtype plain_dtype, bool must_fit, enum dtype *dtype,
                         struct error *err)
{
    struct draft *draft = context;
    struct source *source = &draft->sources[operand];
    const struct plain_type plain = {plain_dtype, must_fit};
    if (source->kind == SOURCE_ABSENT &&
        (operand < OPERAND_C || operand >= operation_operand_count(draft->options.operation)) && operand != OPERAND_C)
        return bad_request(err, "%s is missing%s", source->label,
                           draft->is_listed || operand > OPERAND_B || draft->listed_count > 0
                               ? ""
                               : ": send it in the body, or name a stored matrix in the query");
    if ((source->input && !named_input_lend(source, plain, draft->allocator, err)) ||
        !source_resolve(source, plain, &draft->matrices, draft->allocator, err))
        return false;
    *dtype = source_dtype(source);
    return true;
}

/* If `operands` lists one more than the operation takes as factors, moves that one to c. */
static bool find_listed_c(struct draft *draft, struct error *err)
{
    int count;
    if (!draft_count_factors(draft, &count, err))
        return false;
    struct source *c = &draft->sources[OPERAND_C];
    if (draft->listed_count == count + 1 && count < MAX_FACTORS && c->kind == SOURCE_ABSENT) {
        *c = draft->sources[factor_operand(count)];
        c->label = operand_name(NULL, OPERAND_C);
        draft->sources[factor_operand(count)] = (struct source){0};
    }
    return true;
}

bool draft_check_options(const struct draft *draft, struct error *err)
{
    const bool *given = draft->options.given;
    return !(given[OPTION_TOP_K] && given[OPTION_STORE]) || bad_request(err, "top_k cannot be used with store");
}

static bool settle_step(struct draft *draft, struct step *step, struct error *err)
{
    if (!find_listed_c(draft, err) || !draft_check_options(draft, err))
        return false;
    if (draft->options.given[OPTION_TTL_S] && !draft->options.given[OPTION_STORE])
        return bad_request(err, "ttl_s needs store, since it applies to the stored result");
    struct operand_reader operands = {.read = read_operand, .context = draft};
    for (int i = 0; i < draft->source_count; i++) {
        operands.given |= (uint64_t)(draft->sources[i].kind != SOURCE_ABSENT) << i;
        operands.plain |= (uint64_t)source_is_plain(&draft->sources[i]) << i;
    }
    return step->operation->settle(step, &operands, err);
}

/* Whether unsigned operands, computed as i64, might overflow, so that the result must be checked. Plain numbers count
   as unsigned if none has a minus sign. A caller who asks for i64 gets its wraparound. Two factors under 32 bits that
   are not scaled up cannot reach 2^63, and are spared the check. */
static bool may_overflow_unsigned(const struct draft *draft, const struct step *step)
{
    if (step->dtype != DTYPE_I64 || draft->options.given[OPTION_DTYPE] || step->alpha.re < 0 || step->beta.re < 0)
        return false;
    bool is_large = step->alpha.re > 1 || step->beta.re > 1;
    for (const struct source *source = draft->sources; source < draft->sources + step_operand_end(step); source++) {
        if (source->kind == SOURCE_ABSENT)
            continue;
        if (source_is_plain(source) ? memchr(source->numbers.at, '-', text_length(source->numbers)) != NULL
                                    : !dtype_is_unsigned(source_dtype(source)))
            return false;
        is_large |= dtype_size(source_dtype(source)) >= sizeof(uint32_t) || source > &draft->sources[OPERAND_C];
    }
    return is_large;
}

static bool take_operand(struct draft *draft, struct step *step, enum operand operand, struct error *err)
{
    struct source *source = &draft->sources[operand];
    enum dtype dtype = source_dtype(source), used_as = step_dtype_for(step, operand);
    if (source->kind == SOURCE_RESULT && dtype != source->view.dtype && dtype != used_as) {
        if (!dtype_is_computable(dtype))
            return bad_request(err, "%s is a step's result, which cannot become %s", source->label, dtype_name(dtype));
        step->declared[operand] = dtype;
    }
    step->computed[operand] = source->value;
    return source->kind == SOURCE_ABSENT ||
           source_take(source, used_as, draft->allocator, &step->operands[operand], err);
}

bool draft_add_step(struct draft *draft, struct graph *graph, struct error *err)
{
    struct step step = {0};
    options_apply_to_step(&draft->options, &step);
    bool settled = settle_step(draft, &step, err);
    step.is_unsigned = settled && may_overflow_unsigned(draft, &step);
    for (enum operand operand = OPERAND_A; settled && operand < step_operand_end(&step); operand++)
        settled = take_operand(draft, &step, operand, err);
    if (settled && graph_add_step(graph, &step, err))
        return true;
    step_release_operands(&step);
    return false;
}
