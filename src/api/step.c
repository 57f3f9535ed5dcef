#include "api/internal.h"

#include <stdlib.h>

struct tn_step {
    tn_context *context;
    tn_step *next, **link;
    Assignment *assignments;
    int count, capacity;
    Error failure; /* of an assignment, which leaves the step incomplete */
    bool checks_indices;
    tn_precision precision;
    Executable *executable;
};

tn_step *tn_step_create(tn_context *context) {
    if (!is_open(context))
        return NULL;
    tn_step *step = calloc(1, sizeof *step);
    if (!step) {
        error_out_of_memory(&context->error);
        return NULL;
    }
    step->context = context;
    step->next = context->steps;
    step->link = &context->steps;
    if (step->next)
        step->next->link = &step->next;
    return context->steps = step;
}

void tn_step_free(tn_step *step) {
    if (!step)
        return;
    *step->link = step->next;
    if (step->next)
        step->next->link = step->link;
    if (step->executable)
        executable_release(step->executable);
    for (int i = 0; i < step->count; i++) {
        node_release(step->assignments[i].target);
        node_release(step->assignments[i].value);
    }
    free(step->assignments);
    free(step);
}

static bool append(tn_step *step, Node *target, Node *value) {
    if (!target || !value)
        return false;
    if (step->count == step->capacity) {
        int capacity = 2 * step->capacity + 2;
        Assignment *grown = realloc(step->assignments, (size_t)capacity * sizeof *grown);
        if (!grown) {
            error_out_of_memory(&step->context->error);
            return false;
        }
        step->assignments = grown;
        step->capacity = capacity;
    }
    step->assignments[step->count++] = (Assignment){node_retain(target), node_retain(value)};
    return true;
}

static bool check_target(tn_step *step, const Node *target) {
    if (owner(target) != step->context)
        return refuse(step->context, "assign: the arrays belong to another context than the step");
    if (!tn_is_stored(target))
        return refuse(step->context, "assign: the target is a formula, not a stored array");
    for (int i = 0; i < step->count; i++)
        if (step->assignments[i].target == target)
            return refuse(step->context, "assign: the step already assigns this array of shape %s",
                          dims_text(target->shape).text);
    return true;
}

tn_status tn_step_assign(tn_step *step, tn_array *target, tn_array *value) {
    if (!step)
        return failure_status(tn_context_of(target));
    tn_context *context = step->context;
    if (step->executable || step->checks_indices)
        return error_set(&context->error, TN_ERROR_ARGUMENT, "assign: the step is already compiled");
    size_t mark = tn_scope_begin(context);
    bool added = check_pair("assign", target, value) && check_target(step, target) &&
                 append(step, target, fit_to("assign", value, target->type, target->shape));
    tn_scope_end(context, mark);
    if (added)
        return TN_OK;
    return error_set(&step->failure, failure_status(context), "%s", context->error.message);
}

tn_array *tn_step_output(tn_step *step, tn_array *value) {
    Node *target = value ? tn_zeros(owner(value), value->type, value->shape) : NULL;
    return tn_step_assign(step, target, value) ? NULL : target;
}

/* What a check contributes to the context's flag. */
static Node *range_failure(Node *check) {
    /* Mesa 22.3 gets a widened integer's comparison with a constant wrong, so indices stay narrow where they can. */
    bool is_wide = check->type == TN_I64 || check->attr.length > INT32_MAX;
    Node *indices = tn_cast(check->inputs[0], is_wide ? TN_I64 : TN_I32);
    double length = (double)check->attr.length;
    Node *bad = tn_or(tn_less(indices, node_like(indices, 0)), tn_less_equal(node_like(indices, length), indices));
    return tn_mul_scalar(tn_cast(tn_max(tn_cast(bad, TN_I32), TN_NO_DIMS, false), TN_I64), length + 1);
}

/* Checks are one more assignment, so no kernel has side effects. */
static tn_status add_index_checks(Arena *arena, void *argument) {
    tn_step *step = argument;
    Node **values = ARENA_NEW(arena, Node *, step->count), *flag = NULL;
    for (int i = 0; i < step->count; i++)
        values[i] = step->assignments[i].value;
    NodeList order = graph_order(arena, values, step->count, NULL, NULL);
    for (int i = 0; i < order.count; i++)
        if (order.at[i]->op == OP_CHECK_INDEX) {
            flag = tn_maximum(flag ? flag : index_flag(step->context), range_failure(order.at[i]));
            if (!flag)
                return TN_ERROR_MEMORY;
        }
    step->checks_indices = flag && append(step, index_flag(step->context), flag);
    return flag && !step->checks_indices ? TN_ERROR_MEMORY : TN_OK;
}

/* Makes the assignments final, at the context's precision unless the step is compiled already. */
static tn_status complete(tn_step *step) {
    if (!step)
        return TN_ERROR_ARGUMENT;
    tn_context *context = step->context;
    if (step->failure.status)
        return error_set(&context->error, step->failure.status, "%s", step->failure.message);
    for (int i = 0; i < step->count && context->bodies; i++)
        note_read(step->assignments[i].value);
    if (step->executable)
        return TN_OK;
    size_t mark = tn_scope_begin(context);
    tn_status status = step->checks_indices ? TN_OK : arena_call(add_index_checks, step, &context->error);
    tn_scope_end(context, mark);
    step->precision = context->precision;
    return status;
}

tn_status tn_step_compile(tn_step *step) {
    tn_status status = complete(step);
    return status || step->executable ? status
                                      : executable_create(step->context->runtime, step->assignments, step->count,
                                                          step->precision, &step->executable);
}

tn_status tn_step_kernels(tn_step *step, const char *card, const char *folder, tn_kernel_handler handler, void *user) {
    if (step && !handler)
        return error_set(&step->context->error, TN_ERROR_ARGUMENT, "kernels: the handler is null");
    tn_status status = complete(step);
    return status ? status
                  : runtime_list_kernels(step->context->runtime, step->assignments, step->count, step->precision, card,
                                         folder, handler, user);
}

tn_status tn_step_run(tn_step *step) {
    tn_status status = tn_step_compile(step);
    if (status)
        return status;
    step->context->indices_unchecked |= step->checks_indices;
    return executable_run(step->executable);
}

tn_status step_run_once(tn_step *step, Recording **recording, bool *checks_indices) {
    tn_status status = complete(step);
    if (!status) {
        step->context->indices_unchecked |= step->checks_indices;
        status = runtime_assign(step->context->runtime, step->assignments, step->count, step->precision, recording);
    }
    if (checks_indices)
        *checks_indices = step->checks_indices;
    tn_step_free(step);
    return status;
}

tn_status step_run_and_read(tn_step *step, tn_array *const *outputs, int count,
                            tn_status (*receive)(int index, void *data, void *user), void *user) {
    tn_status status = tn_step_compile(step);
    if (status)
        return status;
    step->context->indices_unchecked |= step->checks_indices;
    return executable_run_and_read(step->executable, outputs, count, receive, user);
}

int64_t tn_step_launches(const tn_step *step) {
    return step && step->executable ? executable_launches(step->executable) : 0;
}

tn_status tn_step_profile(tn_step *step, tn_profile_handler handler, void *user) {
    if (step && !handler)
        return error_set(&step->context->error, TN_ERROR_ARGUMENT, "profile: the handler is null");
    tn_status status = tn_step_compile(step);
    return status ? status : executable_profile(step->executable, handler, user);
}

tn_status tn_step_tune(tn_step *step, double seconds, int *improved) {
    int changed = 0;
    Executable *tuned = NULL;
    tn_status status = tn_step_compile(step);
    if (!status)
        status =
            runtime_tune(step->context->runtime, step->assignments, step->count, step->precision, seconds, &changed);
    if (!status && changed)
        status = executable_create(step->context->runtime, step->assignments, step->count, step->precision, &tuned);
    if (tuned) {
        executable_release(step->executable);
        step->executable = tuned;
    }
    if (improved)
        *improved = changed;
    return status;
}
