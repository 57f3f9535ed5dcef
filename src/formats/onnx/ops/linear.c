/* Matrix products and Einsum. */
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

const Operator linear_operators[] = {
    {"MatMul", .build = matmul},
    {"Gemm", gemm, .attributes = "alpha beta transA transB broadcast"},
    {"Einsum", einsum, .attributes = "equation"},
    {.name = NULL},
};
