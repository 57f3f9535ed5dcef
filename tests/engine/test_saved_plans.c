/* Plans from the disk cache. The reference is the planner itself, and on a device the host. */
#include "api/internal.h"
#include "base/integer.h"
#include "kernels/kernel.h"
#include "run/saved_plan.h"
#include "support/expectations.h"
#include "support/formulas.h"

typedef struct Work {
    Assignment at[MOST_FORMULA_INPUTS + 1];
    int count;
} Work;

static Assignment to_new_array(tn_array *value) {
    return (Assignment){tn_zeros(tn_context_of(value), value->type, value->shape), value};
}

/* The value, and a step of gradient descent, which overwrites the inputs. */
static Work training_step(tn_context *context, const FormulaKind *kind) {
    Formula f = {.context = context, .random = 1, .type = TN_F32, .scale = 3};
    tn_array *gradients[MOST_FORMULA_INPUTS];
    formula_build(&f, kind);
    tn_gradients(f.loss, f.inputs, f.input_count, gradients);
    Work work = {{to_new_array(f.value)}, 1};
    for (int i = 0; i < f.input_count; i++)
        work.at[work.count++] = (Assignment){f.inputs[i], tn_sub(f.inputs[i], gradients[i])};
    assert_ok(context);
    return work;
}

static Plan *planned(const Work *work, const Target *target, tn_precision precision) {
    static Error error;
    Plan *plan;
    assert_int_equal(plan_create(work->at, work->count, target, precision, &plan, &error), TN_OK);
    return plan;
}

/* The plan is freed, so that the sanitizers catch any pointer that is left in the bytes. */
static const char *saved(Arena *arena, const Work *work, const Target *target, tn_precision precision) {
    PlanOrigin origin = plan_origin(arena, work->at, work->count, target, precision);
    Plan *plan = planned(work, target, precision);
    assert_int_equal(kernels_generate(plan, &(Error){0}), TN_OK);
    Text bytes = plan_save(arena, &origin, plan);
    plan_free(plan);
    return bytes.data;
}

static Plan *loaded(Arena *arena, const char *bytes, const Work *work, const Target *target, tn_precision precision) {
    PlanOrigin origin = plan_origin(arena, work->at, work->count, target, precision);
    return plan_load(&origin, bytes, NULL);
}

static void assert_same_kernels(Arena *arena, const Plan *found, const Plan *wanted) {
    assert_int_equal(found->launches.count, wanted->launches.count);
    assert_int_equal(found->slots.count, wanted->slots.count);
    for (int i = 0; i < wanted->launches.count; i++) {
        Kernel a = *found->launches.at[i].kernel;
        Kernel b = kernel_generate(arena, wanted, wanted->launches.at[i].tasks, RUNG_TUNED);
        assert_string_equal(a.source, b.source);
        /* Checks and lower rungs need the tasks too. */
        assert_string_equal(kernel_generate(arena, found, found->launches.at[i].tasks, RUNG_TUNED).source, b.source);
        assert_ptr_equal(a.instruction, b.instruction);
        assert_int_equal(a.items, b.items);
        assert_int_equal(a.arguments.count, b.arguments.count);
        for (int j = 0; j < b.arguments.count; j++) {
            const Buffer *own = a.arguments.at[j].buffer, *other = b.arguments.at[j].buffer;
            assert_int_equal(a.arguments.at[j].number, b.arguments.at[j].number);
            assert_true(other ? own->slot == other->slot && own->storage == other->storage : !own);
        }
    }
}

static void a_loaded_plan_is_the_planners_on_other_arrays(void **state) {
    const char *const cards[] = {"cpu", "sm_90", "gfx1100"};
    for (int kind = 0; kind < formula_kind_count; kind++) {
        size_t scope = tn_scope_begin(*state);
        Work first = training_step(*state, &formula_kinds[kind]);
        tn_context *other = test_open_host();
        Work second = training_step(other, &formula_kinds[kind]);
        for (int card = 0; card < COUNT_OF(cards); card++) {
            Arena arena = {0};
            Target target = target_of_card(card_find(cards[card]));
            tn_precision precision = card ? TN_PRECISION_BF16 : TN_PRECISION_FP32;
            Plan *found = loaded(&arena, saved(&arena, &first, &target, precision), &second, &target, precision);
            Plan *wanted = planned(&second, &target, precision);
            assert_non_null(found);
            assert_same_kernels(&arena, found, wanted);
            plan_free(found);
            plan_free(wanted);
            arena_free(&arena);
        }
        tn_close(other);
        tn_scope_end(*state, scope);
    }
}

static Work scaled_product(tn_array *a, tn_array *b, double factor) {
    return (Work){{to_new_array(tn_mul_scalar(tn_matmul(a, b), factor))}, 1};
}

static bool recall_small_tiles(void *user, const GemmProblem *problem, GemmSchedule *schedule) {
    (void)user, (void)problem;
    *schedule = (GemmSchedule){instruction_find("fma", OPERANDS_PLAIN), 32, 32, 8, 4, 4, 1, 1, 0};
    return true;
}

static void a_plan_serves_nothing_else(void **state) {
    tn_array *a = tn_zeros(*state, TN_F32, TN_DIMS(64, 64)), *b = tn_zeros(*state, TN_F32, TN_DIMS(64, 64));
    Work work = scaled_product(a, b, 2);
    Target target = target_of_card(card_find("gpu")), targets[] = {target_of_card(card_find("sm_61")), target, target};
    targets[1].local_bytes /= 2;
    targets[2].recall = recall_small_tiles;
    Arena arena = {0};
    const char *bytes = saved(&arena, &work, &target, TN_PRECISION_FP32);
    Plan *same = loaded(&arena, bytes, &work, &target, TN_PRECISION_FP32);
    assert_non_null(same);
    plan_free(same);
    assert_null(loaded(&arena, bytes, &work, &target, TN_PRECISION_BF16));
    for (int i = 0; i < COUNT_OF(targets); i++)
        assert_null(loaded(&arena, bytes, &work, &targets[i], TN_PRECISION_FP32));
    const Work others[] = {scaled_product(a, b, 3), scaled_product(a, a, 2), scaled_product(b, a, 2),
                           scaled_product(a, tn_zeros(*state, TN_F32, TN_DIMS(64, 32)), 2)};
    for (int i = 0; i < COUNT_OF(others); i++)
        assert_null(loaded(&arena, bytes, &others[i], &target, TN_PRECISION_FP32));
    arena_free(&arena);
}

static void a_later_context_plans_nothing(void **state) {
    (void)state;
    test_set_environment("XDG_CACHE_HOME", test_path("cache"));
    for (int visit = 0; visit < 2; visit++) {
        tn_context *context = test_open_device();
        tn_array *x = ARRAY(context, TN_F32, TN_DIMS(2, 2), 1, 2, 3, 4 + visit);
        ASSERT_VALUES(tn_sum(tn_matmul(x, x), TN_NO_DIMS, false), visit ? 68 : 54);
        assert_int_equal(tn_count(context, TN_COUNT_PLANS), 1);
        assert_int_equal(tn_count(context, TN_COUNT_SAVED_PLANS), visit);
        tn_close(context);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_loaded_plan_is_the_planners_on_other_arrays),
                                       cmocka_unit_test(a_plan_serves_nothing_else),
                                       cmocka_unit_test(a_later_context_plans_nothing)};
    return cmocka_run_group_tests(tests, group_on_host, group_close);
}
