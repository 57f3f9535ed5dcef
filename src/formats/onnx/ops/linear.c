/* Matrix products, Einsum and determinants. */
#include "formats/onnx/operator.h"

static tn_array *matmul(Call *call) {
    return tn_matmul(call_input(call, 0), call_input(call, 1));
}

static tn_array *scaled(tn_array *x, double factor) {
    return factor == 1 ? x : tn_mul_scalar(x, factor);
}

static tn_array *gemm(Call *call) {
    tn_array *a = call_ranked(call, 0, 1, TN_MAX_RANK), *b = call_ranked(call, 1, 2, 2);
    a = call_int(call, "transA", 0) && tn_rank(a) > 1 ? tn_transpose(a, -2, -1) : a;
    b = call_int(call, "transB", 0) ? tn_transpose(b, 0, 1) : b;
    tn_array *product = scaled(tn_matmul(a, b), call_real(call, "alpha", 1));
    double beta = call_real(call, "beta", 1);
    return call_has_input(call, 2) && beta != 0 ? tn_add(product, scaled(call_input(call, 2), beta)) : product;
}

static tn_array *einsum(Call *call) {
    tn_array **operands = ARENA_NEW(call->job.arena, tn_array *, call->input_count + 1);
    operands[0] = call_input(call, 0);
    for (int i = 1; i < call->input_count; i++)
        operands[i] = call_input(call, i);
    return tn_einsum(call_string(call, "equation", ""), operands, call->input_count);
}

/* Few rows fetch their groups' weights. Many go through all groups, which takes less memory than copies would. */
static tn_array *grouped_matmul(Call *call) {
    tn_array *x = call_ranked(call, 0, 2, 2), *weights = call_ranked(call, 1, 3, 3),
             *groups = call_ranked(call, 2, 2, 2);
    if (tn_dim(groups, 0) != tn_dim(x, 0))
        CALL_MALFORMED(call, "group_indices needs one row for each of the input's");
    weights = call_int(call, "transB", 0) ? tn_transpose(weights, 1, 2) : weights;
    tn_array *y;
    if (tn_size(groups) <= tn_dim(weights, 0)) {
        tn_array *rows = insert_axis(call, insert_axis(call, x, 1), 1);
        y = remove_axis(call_check(call, tn_matmul(rows, tn_gather(weights, groups, 0))), 2);
    } else {
        y = tn_gather_along(tn_transpose(tn_matmul(x, weights), 0, 1), insert_axis(call, groups, 2), 1);
    }
    return call_has_input(call, 3) ? tn_add(y, tn_gather(call_ranked(call, 3, 2, 2), groups, 0)) : y;
}

/* Gaussian elimination with partial pivoting: each step leaves a matrix that is smaller by one. */
static tn_array *determinant(Call *call) {
    tn_array *x = call_ranked(call, 0, 2, TN_MAX_RANK);
    int rows = tn_rank(x) - 2, columns = rows + 1;
    if (tn_dim(x, rows) != tn_dim(x, columns) || !is_real_array(x))
        CALL_MALFORMED(call, "it needs square matrices of reals");
    tn_dims shape = tn_shape(x);
    shape.at[rows] = shape.at[columns] = 1;
    tn_array *product = tn_full(call->job.context, tn_type(x), shape, 1);
    while (tn_dim(x, rows) > 0) {
        build_spend(call->build, 1);
        tn_array *best = tn_argmax(tn_abs(tn_slice(x, columns, 0, 1, 1)), TN_DIMS(rows), true);
        tn_array *row = tn_gather_along(x, best, rows), *pivot = tn_slice(row, columns, 0, 1, 1);
        product = tn_mul(product, tn_where(best, tn_neg(pivot), pivot));
        x = tn_where(tn_equal(positions_along(x, rows), best), tn_slice(x, rows, 0, 1, 1), x);
        tn_array *factors =
            tn_div(tn_slice(x, columns, 0, 1, 1), where_else(with_number(tn_not_equal, pivot, 0), pivot, 1));
        x = tn_slice(tn_sub(x, tn_mul(factors, row)), rows, 1, INT64_MAX, 1);
        x = call_check(call, tn_slice(x, columns, 1, INT64_MAX, 1));
    }
    shape.count = rows;
    return tn_reshape(product, shape);
}

const Operator linear_operators[] = {
    {"MatMul", .build = matmul},
    {"Gemm", gemm, .attributes = "alpha beta transA transB broadcast"},
    {"GroupedMatMul", grouped_matmul, .attributes = "transB"},
    {"Det", .build = determinant},
    {"Einsum", einsum, .attributes = "equation"},
    {.name = NULL},
};
