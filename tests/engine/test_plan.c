/* What the planner makes of known graphs, for a made-up CPU and GPU. No device is needed. */
#include "base/integer.h"
#include "kernels/kernel.h"
#include "nn/norm.h"
#include "plan/schedule/schedule.h"
#include "plan/schedule/tuned.h"
#include "support/expectations.h"

#include <math.h>
#include <string.h>

static Target targets[2];

static int set_up(void **state) {
    for (int t = 0; t < COUNT_OF(targets); t++) {
        targets[t] = target_of_card(card_find(t ? "gpu" : "cpu"));
        targets[t].compute_units = 4;
    }
    return group_on_host(state);
}

#define ZEROS(...) tn_zeros(*state, TN_F32, TN_DIMS(__VA_ARGS__))

static Plan *plan_of(const Target *target, tn_array *const *values, int count) {
    Assignment assignments[4];
    assert_in_range(count, 1, COUNT_OF(assignments));
    for (int i = 0; i < count; i++) {
        assert_non_null(values[i]);
        assignments[i] = (Assignment){tn_zeros(tn_context_of(values[i]), values[i]->type, values[i]->shape), values[i]};
    }
    Plan *plan;
    assert_int_equal(plan_create(assignments, count, target, TN_PRECISION_FP32, &plan, &(Error){0}), TN_OK);
    return plan;
}

static const Task *product_task(const Plan *plan) {
    for (int i = 0; i < plan->tasks.count; i++)
        if (task_operations(plan->tasks.at[i]) > 0)
            return plan->tasks.at[i];
    fail_msg("the plan has no product");
    return NULL;
}

static tn_array *relu(tn_array *x) {
    return tn_clamp(x, 0, INFINITY);
}

/* As PyTorch's autocast has it: the arrays are of 16 bits, and the precision is the default. */
static void bf16_arrays_stay_narrow_and_reach_matrix_units(void **state) {
    tn_array *y = tn_cast(tn_matmul(tn_cast(ZEROS(4096, 256), TN_BF16), tn_cast(ZEROS(256, 512), TN_BF16)), TN_F32);
    y = tn_sub(y, tn_mean(y, TN_DIMS(0), true));
    Target target = target_of_card(card_find("sm_86"));
    Plan *plan = plan_of(&target, &y, 1);
    const Task *task = product_task(plan);
    assert_true(uses_matrix_units(gemm_of(plan, task->anchor)->schedule.instruction));
    assert_int_equal(task_reductions(task), 1);
    for (const Member *member = task->members.at; member < task->members.at + task->members.count; member++)
        assert_true(!member->written || member->node->size < y->size || member->node->type == TN_BF16);
    plan_free(plan);
}

static void a_large_thin_product_of_few_columns_is_split(void **state) {
    tn_array *y = tn_matmul(ZEROS(32, 1, 8192), ZEROS(32, 8192, 64));
    Plan *plan = plan_of(&targets[1], &y, 1);
    assert_ptr_equal(product_task(plan)->kind, &task_matvec);
    assert_int_equal(gemm_of(plan, product_task(plan)->anchor)->problem.groups, 32 * 16);
    plan_free(plan);
}

/* With images in the order [batch, y, x, planes], no other task has to touch an array of their size. */
static void bias_and_relu_join_a_convolution(void **state) {
    tn_array *x = tn_permute(ZEROS(16, 34, 34, 16), TN_DIMS(0, 3, 1, 2));
    tn_array *y = relu(tn_add(tn_conv(x, ZEROS(32, 16, 3, 3), NULL), ZEROS(32, 1, 1)));
    y = tn_permute(y, TN_DIMS(0, 2, 3, 1));
    for (int t = 0; t < COUNT_OF(targets); t++) {
        Plan *plan = plan_of(&targets[t], &y, 1);
        assert_ptr_equal(value_of(plan, plan->roots.at[0])->task, product_task(plan));
        for (int i = 0; i < plan->tasks.count; i++)
            assert_true(plan->tasks.at[i] == product_task(plan) || plan->tasks.at[i]->size < tn_size(x));
        plan_free(plan);
    }
}

static void column_sums_join_a_product(void **state) {
    tn_array *y = tn_matmul(ZEROS(4096, 64), ZEROS(64, 64));
    tn_array *values[] = {y, tn_sum(y, TN_DIMS(0), false), tn_sum(tn_square(y), TN_DIMS(0), false)};
    for (int t = 0; t < COUNT_OF(targets); t++) {
        Plan *plan = plan_of(&targets[t], values, COUNT_OF(values));
        assert_int_equal(task_reductions(product_task(plan)), 2);
        plan_free(plan);
    }
}

/* The gradients of two convolutions and a dense layer. */
static Plan *training_plan(void **state, const Target *target, int64_t batch) {
    tn_array *weights[] = {ZEROS(8, 3, 3, 3), ZEROS(16, 8, 3, 3), ZEROS(1024, 10)}, *gradients[3];
    tn_conv_options halving = {.stride = TN_DIMS(2), .padding = TN_DIMS(1)};
    tn_array *x = relu(tn_conv(ZEROS(batch, 3, 32, 32), weights[0], &halving));
    x = tn_reshape(tn_tanh(tn_conv(x, weights[1], &halving)), TN_DIMS(batch, -1));
    tn_gradients(tn_sum(tn_square(tn_matmul(x, weights[2])), TN_NO_DIMS, false), weights, 3, gradients);
    return plan_of(target, gradients, 3);
}

/* Plays the launches: each read must find in its slot the buffer that it wants, and no launch may evict its own. */
static void check_slots(const Plan *plan, const Launch *launch, const Buffer **holders) {
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < launch->tasks.count; i++) {
            const Task *task = launch->tasks.at[i];
            for (int j = 0; j < task->members.count; j++) {
                const Buffer *buffer = value_of(plan, task->members.at[j].node)->buffer;
                if (!task->members.at[j].written || buffer->storage)
                    continue;
                assert_true(buffer->bytes <= plan->slots.at[buffer->slot].bytes);
                assert_true(!pass || holders[buffer->slot] == buffer);
                holders[buffer->slot] = buffer;
            }
            for (int j = 0; j < task->inputs.count; j++) {
                const Buffer *buffer = value_of(plan, task->inputs.at[j].node)->buffer;
                assert_true(buffer->storage || holders[buffer->slot] == buffer);
            }
        }
}

static void live_buffers_never_share_a_slot(void **state) {
    for (int t = 0; t < COUNT_OF(targets); t++) {
        Plan *plan = training_plan(state, &targets[t], 64);
        const Buffer *holders[64] = {0};
        assert_in_range(plan->slots.count, 1, COUNT_OF(holders));
        for (int i = 0; i < plan->launches.count; i++)
            check_slots(plan, &plan->launches.at[i], holders);
        int scratch_buffers = 0;
        for (int i = 0; i < plan->buffers.count; i++)
            scratch_buffers += !plan->buffers.at[i]->storage;
        assert_true(plan->slots.count < scratch_buffers);
        plan_free(plan);
    }
}

static size_t scratch_bytes(void **state, const Target *target, int64_t batch) {
    Plan *plan = training_plan(state, target, batch);
    size_t bytes = 0;
    for (int i = 0; i < plan->slots.count; i++)
        bytes += plan->slots.at[i].bytes;
    plan_free(plan);
    return bytes;
}

/* A tenth is allowed for schedules, whose partial sums come in whole numbers of splits. */
static void memory_grows_in_step_with_the_batch(void **state) {
    for (int t = 0; t < COUNT_OF(targets); t++)
        assert_in_range(scratch_bytes(state, &targets[t], 640), 1, 11 * scratch_bytes(state, &targets[t], 64));
}

/* The search is asked for last, but it is all that keeps the wide array alive. */
static void a_task_that_frees_memory_goes_first(void **state) {
    tn_array *wide = tn_matmul(ZEROS(4096, 8), ZEROS(8, 1024));
    tn_array *narrow = tn_matmul(wide, ZEROS(1024, 8));
    tn_array *results[2] = {tn_matmul(tn_tanh(narrow), ZEROS(8, 8))};
    results[1] = tn_argmax(wide, TN_DIMS(1), false);
    Plan *plan = plan_of(&targets[0], results, 2);
    int search = -1, last_product = -1;
    for (int i = 0; i < plan->launches.count; i++) {
        const TaskKind *kind = plan->launches.at[i].tasks.at[0]->kind;
        search = kind == &task_reduce ? i : search;
        last_product = kind == &task_gemm ? i : last_product;
    }
    assert_in_range(search, 1, last_product);
    plan_free(plan);
}

static void check_kernels_are_short(tn_array *x) {
    for (int t = 0; t < COUNT_OF(targets); t++) {
        Plan *plan = plan_of(&targets[t], &x, 1);
        for (int i = 0; i < plan->launches.count; i++) {
            Arena arena = {0};
            const char *source = kernel_generate(&arena, plan, plan->launches.at[i].tasks, RUNG_TUNED).source;
            assert_true(source && strlen(source) < 100000);
            arena_free(&arena);
        }
        plan_free(plan);
    }
}

static void chains_of_moves_give_short_kernels(void **state) {
    tn_array *flipped = ZEROS(6, 10), *rolled = flipped, *shuffled = flipped;
    for (int i = 0; i < 50000; i++)
        flipped = tn_slice(flipped, i % 2, -1, INT64_MIN, -1);
    for (int i = 0; i < 100; i++) {
        rolled = tn_concat((tn_array *[]){tn_slice(rolled, 1, 3, 10, 1), tn_slice(rolled, 1, 0, 3, 1)}, 2, 1);
        shuffled = tn_reshape(tn_transpose(shuffled, 0, 1), TN_DIMS(6, 10));
    }
    check_kernels_are_short(flipped);
    check_kernels_are_short(rolled);
    check_kernels_are_short(shuffled);
}

static void joining_many_formulas_stays_within_the_arguments(void **state) {
    tn_array *parts[32];
    for (int i = 0; i < COUNT_OF(parts); i++) {
        parts[i] = ZEROS(6, 10);
        for (int term = 0; term < 4; term++)
            parts[i] = tn_add(parts[i], ZEROS(6, 10));
    }
    check_kernels_are_short(tn_concat(parts, COUNT_OF(parts), 1));
}

/* Drivers may refuse what the hardware has. Matrix units keep large tiles in 48 KiB, and give way where none fits. */
static void schedules_keep_to_the_local_memory(void **state) {
    (void)state;
    GemmProblem problem = {1, 4096, 4096, 4096, TN_BF16, OPERANDS_BF16, true, true, 1, ROLE_Y};
    Target target = target_of_card(card_find("sm_86"));
    for (target.local_bytes = 96 << 10; target.local_bytes >= 6 << 10; target.local_bytes /= 2) {
        GemmSchedule s = schedule_choose(&target, &problem);
        assert_in_range(s.stages * schedule_stage_bytes(&problem, &s), 1, target.local_bytes);
        if (target.local_bytes >= 48 << 10)
            assert_true(uses_matrix_units(s.instruction) && s.tile_m * s.tile_n >= 64 * 64);
        if (target.local_bytes < 8 << 10)
            assert_string_equal(s.instruction->name, "fma");
    }
}

static void every_line_of_the_shipped_table_is_used(void **state) {
    (void)state;
    extern const char skeleton_tuned[];
    for (const char *line = strchr(skeleton_tuned, '\n') + 1; *line; line = strchr(line, '\n') + 1) {
        char card[16] = "";
        GemmProblem problem;
        memcpy(card, line, strcspn(line, " ") % sizeof card);
        assert_true(card_find(card) && problem_parse(line + strlen(card), &problem));
        Target target = target_of_card(card_find(card));
        GemmSchedule schedule = schedule_choose(&target, &problem);
        TunedText text = schedule_text(&schedule);
        assert_memory_equal(strstr(line, " : ") + strlen(" : "), text.text, strlen(text.text));
    }
}

static bool has_transform(const Target *target, tn_array *y) {
    Plan *plan = plan_of(target, &y, 1);
    bool found = false;
    for (int i = 0; i < plan->tasks.count; i++)
        found |= plan->tasks.at[i]->kind == &task_transform;
    plan_free(plan);
    return found;
}

static void winograd_is_for_many_planes(void **state) {
    for (int t = 0; t < COUNT_OF(targets); t++) {
        assert_true(has_transform(&targets[t], tn_conv(ZEROS(16, 128, 30, 30), ZEROS(128, 128, 3, 3), NULL)));
        assert_false(has_transform(&targets[t], tn_conv(ZEROS(16, 3, 30, 30), ZEROS(8, 3, 3, 3), NULL)));
    }
}

static void moments_join_a_product(void **state) {
    Statistics batch = batch_statistics(tn_matmul(ZEROS(4096, 64), ZEROS(64, 64)), NULL);
    for (int t = 0; t < COUNT_OF(targets); t++) {
        Plan *plan = plan_of(&targets[t], (tn_array *[]){batch.mean, batch.variance}, 2);
        assert_int_equal(task_reductions(product_task(plan)), 2);
        plan_free(plan);
    }
}

static void a_norm_and_a_softmax_are_one_task_each(void **state) {
    tn_array *x = ZEROS(8, 512, 768), *weight = ZEROS(768), *slope = ZEROS(8, 512, 768);
    tn_array *values[] = {tn_layer_norm(x, -1, weight, ZEROS(768), 1e-5), tn_softmax(x, -1),
                          tn_rms_norm(x, -1, weight, 1e-5)};
    for (int i = 0; i < COUNT_OF(values) * COUNT_OF(targets); i++) {
        tn_array *both[] = {values[i / 2], NULL};
        tn_gradients(tn_sum(tn_mul(both[0], slope), TN_NO_DIMS, false), &x, 1, &both[1]);
        for (int j = 0; j < COUNT_OF(both); j++) {
            Plan *plan = plan_of(&targets[i % 2], &both[j], 1);
            assert_int_equal(plan->tasks.count, 1);
            assert_true(task_phases(plan->tasks.at[0]) > 1);
            plan_free(plan);
        }
    }
}

static size_t attention_scratch(void **state, const Target *target, int64_t length) {
    /* With dropout, and a bias that falls with the distance, as in ALiBi. */
    tn_array *x = ZEROS(2, length, 128), *gradient, *positions = tn_arange(*state, TN_F32, length);
    tn_array *bias = tn_mul(ZEROS(2, 1, 1), tn_abs(tn_sub(positions, tn_reshape(positions, TN_DIMS(length, 1)))));
    tn_params *params = tn_params_create(*state, 1);
    tn_attention_options options = {sizeof options, 2, .mask = bias, .causal = true, .dropout = 0.1, .params = params};
    tn_gradients(tn_sum(tn_square(tn_attention_with(x, x, x, &options)), TN_NO_DIMS, false), &x, 1, &gradient);
    Plan *plan = plan_of(target, &gradient, 1);
    tn_params_free(params);
    size_t bytes = 0;
    for (int i = 0; i < plan->slots.count; i++)
        bytes += plan->slots.at[i].bytes;
    plan_free(plan);
    return bytes;
}

static void attention_takes_memory_in_step_with_the_length(void **state) {
    for (int i = 0; i < COUNT_OF(targets); i++)
        assert_true(attention_scratch(state, &targets[i], 8192) <= 8 * attention_scratch(state, &targets[i], 1024));
}

static void a_recurrent_weight_gets_its_gradient_from_one_product(void **state) {
    tn_recurrent_weights weights = {.input = ZEROS(128, 8), .hidden = ZEROS(128, 32)};
    tn_array *gradient;
    tn_gradients(tn_sum(tn_lstm(ZEROS(20, 4, 8), &weights, NULL), TN_NO_DIMS, false), &weights.hidden, 1, &gradient);
    Plan *plan = plan_of(&targets[1], &gradient, 1);
    int products = 0;
    for (int i = 0; i < plan->gemms.count; i++)
        products += plan->gemms.at[i].problem.role == ROLE_W;
    assert_int_equal(products, 1);
    plan_free(plan);
}

/* How many arrays of this size the product's task writes. */
static int arrays_written(const Plan *plan, int64_t size) {
    const Task *task = product_task(plan);
    int count = 0;
    for (int i = 0; i < task->members.count; i++)
        count += task->members.at[i].written && task->members.at[i].node->size == size;
    return count;
}

static void a_gpu_computes_an_activation_again(void **state) {
    tn_array *weights[] = {ZEROS(512, 64), ZEROS(64, 512)}, *gradients[2];
    tn_array *hidden = tn_gelu(tn_dense(ZEROS(4096, 64), weights[0], NULL));
    tn_gradients(tn_sum(tn_square(tn_dense(hidden, weights[1], NULL)), TN_NO_DIMS, false), weights, 2, gradients);
    for (int t = 0; t < COUNT_OF(targets); t++) {
        Plan *plan = plan_of(&targets[t], gradients, 2);
        assert_int_equal(arrays_written(plan, hidden->size), t ? 2 : 3);
        plan_free(plan);
    }
}

/* As in squeeze-and-excite, where the activation is summed, then scaled, and is needed again for the scale's gradient.
 */
static void a_summed_activation_is_not_kept(void **state) {
    tn_array *x = ZEROS(64, 512, 32), *y = tn_silu(x), *gradient;
    tn_array *scaled = tn_mul(y, tn_sigmoid(tn_matmul(tn_mean(y, TN_DIMS(1), true), ZEROS(32, 32))));
    tn_gradients(tn_sum(tn_square(scaled), TN_NO_DIMS, false), &x, 1, &gradient);
    Plan *plan = plan_of(&targets[1], &gradient, 1);
    const Task *first = plan->launches.at[0].tasks.at[0];
    assert_ptr_equal(first->kind, &task_reduce);
    for (int i = 0; i < first->members.count; i++)
        assert_false(first->members.at[i].written && first->members.at[i].node->size == x->size);
    plan_free(plan);
}

static void producers_never_stage_single_elements(void **state) {
    (void)state;
    Target target = target_of_card(card_find("sm_90"));
    for (int64_t depth = 1023; depth <= 1024; depth++) {
        GemmProblem problem = {1, 8192, 3072, depth, TN_BF16, OPERANDS_BF16, true, true, 1, ROLE_Y};
        assert_int_equal(schedule_choose(&target, &problem).producers, depth % 2 == 0);
    }
}

static void a_pool_finds_its_winners_with_its_maxima(void **state) {
    tn_array *x = ZEROS(16, 16, 64, 64), *y = relu(tn_max_pool(x, TN_DIMS(2, 2), NULL)), *values[2];
    values[0] = tn_conv(y, ZEROS(8, 16, 3, 3), NULL);
    tn_gradients(tn_sum(tn_square(values[0]), TN_NO_DIMS, false), &x, 1, &values[1]);
    Plan *plan = plan_of(&targets[1], values, 2);
    int readers = 0;
    for (int i = 0; i < plan->stored.count; i++)
        readers += plan->stored.at[i]->storage == x->storage ? value_of(plan, plan->stored.at[i])->buffer->readers : 0;
    assert_int_equal(readers, 1);
    plan_free(plan);
}

static const char *kernel_of(Arena *arena, const Plan *plan, const TaskKind *kind) {
    for (int i = 0; i < plan->launches.count; i++)
        if (plan->launches.at[i].tasks.at[0]->kind == kind)
            return kernel_generate(arena, plan, plan->launches.at[i].tasks, RUNG_TUNED).source;
    return "";
}

static void large_filters_and_embeddings_get_their_own_kernels(void **state) {
    tn_array *table = ZEROS(1000, 64), *values[2];
    tn_array *rows = tn_gather(table, tn_zeros(*state, TN_I32, TN_DIMS(4, 50)), 0);
    tn_gradients(tn_sum(tn_square(rows), TN_NO_DIMS, false), &table, 1, &values[0]);
    values[1] = tn_conv(ZEROS(2, 16, 14, 14), ZEROS(16, 1, 7, 7), &(tn_conv_options){.groups = 16});
    Plan *plan = plan_of(&targets[1], values, 2);
    Arena arena = {0};
    assert_contains(kernel_of(&arena, plan, &task_scatter), "marks[word]");
    assert_contains(kernel_of(&arena, plan, &task_correlation), "depthwise 2x8x8x16 by 7x7");
    arena_free(&arena);
    plan_free(plan);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(bias_and_relu_join_a_convolution),
                                       cmocka_unit_test(column_sums_join_a_product),
                                       cmocka_unit_test(moments_join_a_product),
                                       cmocka_unit_test(a_recurrent_weight_gets_its_gradient_from_one_product),
                                       cmocka_unit_test(a_gpu_computes_an_activation_again),
                                       cmocka_unit_test(a_summed_activation_is_not_kept),
                                       cmocka_unit_test(producers_never_stage_single_elements),
                                       cmocka_unit_test(a_pool_finds_its_winners_with_its_maxima),
                                       cmocka_unit_test(large_filters_and_embeddings_get_their_own_kernels),
                                       cmocka_unit_test(a_norm_and_a_softmax_are_one_task_each),
                                       cmocka_unit_test(attention_takes_memory_in_step_with_the_length),
                                       cmocka_unit_test(schedules_keep_to_the_local_memory),
                                       cmocka_unit_test(every_line_of_the_shipped_table_is_used),
                                       cmocka_unit_test(winograd_is_for_many_planes),
                                       cmocka_unit_test(live_buffers_never_share_a_slot),
                                       cmocka_unit_test(memory_grows_in_step_with_the_batch),
                                       cmocka_unit_test(a_task_that_frees_memory_goes_first),
                                       cmocka_unit_test(chains_of_moves_give_short_kernels),
                                       cmocka_unit_test(bf16_arrays_stay_narrow_and_reach_matrix_units),
                                       cmocka_unit_test(a_large_thin_product_of_few_columns_is_split),
                                       cmocka_unit_test(joining_many_formulas_stays_within_the_arguments)};
    return cmocka_run_group_tests(tests, set_up, group_close);
}
