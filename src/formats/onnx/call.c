/* A node's inputs, outputs and attributes. */
#include "formats/onnx/operator.h"

#include <string.h>

static const Operator *find_operator(const Operator *list, const char *name) {
    for (; list->name; list++)
        if (*list->name == *name && strcmp(list->name, name) == 0)
            return list;
    return NULL;
}

const Operator *operator_for(PbMessage node) {
    static const Operator *const lists[] = {
        math_operators,      activation_operators, shape_operators,         convolution_operators, creation_operators,
        linear_operators,    indexing_operators,   normalization_operators, reduction_operators,   control_operators,
        attention_operators, loss_operators,       quantization_operators,  recurrent_operators,   resize_operators,
        sampling_operators,  selection_operators,  signal_operators,        stateful_operators,    unique_operators};
    const char *name = pb_string(node, "op_type"), *domain = pb_string(node, "domain");
    const Operator *known = strcmp(domain, "com.microsoft") == 0 ? find_operator(microsoft_operators, name) : NULL;
    for (int i = 0; i < COUNT_OF(lists) && !known && onnx_is_standard_domain(domain); i++)
        known = find_operator(lists[i], name);
    return known;
}

/* ---- Inputs and outputs ---- */

bool call_has_input(const Call *call, int index) {
    return index < call->input_count && call->inputs[index];
}

Value *call_value(Call *call, int index) {
    if (!call_has_input(call, index))
        CALL_MALFORMED(call, "input %d is missing", index);
    return call->inputs[index];
}

tn_array *call_input(Call *call, int index) {
    tn_array *x = value_array(call->build, call_value(call, index));
    return tn_type(x) == TN_F16 || tn_type(x) == TN_BF16 ? call_check(call, tn_cast(x, TN_F32)) : x;
}

tn_array *call_numbers(Call *call, int index) {
    tn_array *reals = call_value(call, index)->reals;
    return reals ? reals : call_input(call, index);
}

tn_array *call_moved(Call *call) {
    call->is_whole = true;
    return call_numbers(call, 0);
}

tn_array *call_optional(Call *call, int index) {
    return call_has_input(call, index) ? call_input(call, index) : NULL;
}

tn_array *call_ranked(Call *call, int index, int low, int high) {
    tn_array *x = call_input(call, index);
    int rank = tn_rank(x);
    if (rank < low || rank > high)
        job_fail(call->job, TN_ERROR_ARGUMENT, "input %d has the shape %s, but needs at %s %d axes", index,
                 dims_text(tn_shape(x)).text, rank < low ? "least" : "most", rank < low ? low : high);
    return x;
}

Ints call_read_ints(Call *call, int index) {
    Value *value = call_value(call, index);
    const void *contents = value_contents(call->build, value);
    Ints list = call_new_ints(call, shape_count(value->shape));
    for (int64_t i = 0; i < list.count; i++)
        list.at[i] = element_as_int(contents, onnx_type_info(value->type).carrier, i);
    return list;
}

Reals call_read_reals(Call *call, int index) {
    Value *value = call_value(call, index);
    const void *contents = value_contents(call->build, value);
    Reals list = {ARENA_NEW(call->job.arena, double, shape_count(value->shape)), shape_count(value->shape)};
    for (int64_t i = 0; i < list.count; i++)
        list.at[i] = element_as_real(contents, onnx_type_info(value->type).carrier, i);
    return list;
}

static bool has_scalar(Call *call, int index) {
    if (call_has_input(call, index) && shape_count(call->inputs[index]->shape) != 1)
        CALL_MALFORMED(call, "input %d must be one number, but has the shape %s", index,
                       dims_text(call->inputs[index]->shape).text);
    return call_has_input(call, index);
}

int64_t call_read_int(Call *call, int index, int64_t otherwise) {
    return has_scalar(call, index) ? call_read_ints(call, index).at[0] : otherwise;
}

double call_read_real(Call *call, int index, double otherwise) {
    return has_scalar(call, index) ? call_read_reals(call, index).at[0] : otherwise;
}

bool call_wants_output(const Call *call, int index) {
    return *pb_string_at(call->node, "output", (size_t)index) != '\0';
}

/* Makes an integer in a wider carrier overflow as its own type would. */
static tn_array *wrap_around(tn_array *x, TypeInfo info) {
    if (info.is_real || (size_t)info.bits == 8 * tn_dtype_size(info.carrier))
        return x;
    double range = (double)((int64_t)1 << info.bits);
    x = tn_and(x, tn_scalar_like(x, range - 1));
    return info.is_signed ? tn_add_scalar(tn_xor(x, tn_scalar_like(x, range / 2)), -range / 2) : x;
}

static void check_unsigned(Call *call, Value *value) {
    const void *contents = value_contents(call->build, value);
    for (int64_t i = shape_count(value->shape); i-- > 0;)
        if (element_as_int(contents, TN_I64, i) < 0)
            CALL_UNSUPPORTED(call, "uint64 values from 2^63 up are not supported");
}

void call_output(Call *call, int index, tn_array *x, OnnxType type) {
    call_check(call, x);
    if (index >= call->output_count)
        return;
    TypeInfo info = onnx_type_info(type);
    if (!info.bits)
        CALL_UNSUPPORTED(call, "a sequence is used where only a tensor is supported");
    bool is_whole = call->is_whole && !info.is_real && tn_type(x) == TN_F32;
    /* Like the integers that they stand for, such reals pass no gradient. Mixed precision would round 16-bit levels. */
    tn_array *reals = is_whole && info.bits != 16 ? tn_stop_gradient(x) : NULL;
    x = tn_cast(x, info.carrier);
    Value *value = value_of_array(call->build, is_whole ? x : wrap_around(x, info), type, call->origin);
    value->reals = reals;
    value->costly |= call->costly;
    if (type == ONNX_UINT64)
        check_unsigned(call, value);
    value_fold(call->build, value);
    call->outputs[index] = value;
}

/* ---- Attributes ---- */

bool find_attribute(PbMessage owner, const char *list, const char *name, PbMessage *attribute) {
    for (size_t i = 0; i < pb_count(owner, list); i++) {
        *attribute = pb_message_at(owner, list, i);
        if (strcmp(pb_string(*attribute, "name"), name) == 0)
            return true;
    }
    return false;
}

int64_t int_attribute(PbMessage node, const char *name, int64_t otherwise) {
    PbMessage attribute;
    return find_attribute(node, "attribute", name, &attribute) ? pb_int(attribute, "i") : otherwise;
}

bool call_attribute(const Call *call, const char *name, AttributeType type, PbMessage *attribute) {
    if (!find_attribute(call->node, "attribute", name, attribute))
        return false;
    const char *reference = pb_string(*attribute, "ref_attr_name");
    if (*reference && call->scope->caller)
        return call_attribute(call->scope->caller, reference, type, attribute) ||
               find_attribute(*call->scope->function, "attribute_proto", reference, attribute);
    int64_t declared = pb_int(*attribute, "type");
    if (type && declared && declared != type)
        CALL_MALFORMED(call, "attribute '%s' has the wrong type", name);
    return true;
}

bool call_has_attribute(const Call *call, const char *name) {
    PbMessage attribute;
    return call_attribute(call, name, 0, &attribute);
}

int64_t call_int(Call *call, const char *name, int64_t otherwise) {
    PbMessage attribute;
    return call_attribute(call, name, ATTRIBUTE_INT, &attribute) ? pb_int(attribute, "i") : otherwise;
}

int64_t call_positive(Call *call, const char *name) {
    int64_t value = call_int(call, name, 0);
    if (value < 1 || value > INT32_MAX)
        CALL_MALFORMED(call, "attribute '%s' is missing or out of range", name);
    return value;
}

double call_real(Call *call, const char *name, double otherwise) {
    PbMessage attribute;
    return call_attribute(call, name, ATTRIBUTE_FLOAT, &attribute) ? pb_real(attribute, "f") : otherwise;
}

const char *call_string(Call *call, const char *name, const char *otherwise) {
    PbMessage attribute;
    if (!call_attribute(call, name, ATTRIBUTE_STRING, &attribute))
        return otherwise;
    PbBytes text = pb_bytes(attribute, "s");
    return memcpy(arena_alloc(call->job.arena, text.size + 1, 1), text.data, text.size);
}

int call_choice(Call *call, const char *name, const char *choices) {
    const char *value = call_string(call, name, "");
    int position = *value ? word_position(choices, value) : 0;
    if (position < 0)
        CALL_UNSUPPORTED(call, "%s '%s' is not supported; these are: %s", name, value, choices);
    return position;
}

Ints call_ints(Call *call, const char *name) {
    PbMessage attribute;
    bool found = call_attribute(call, name, ATTRIBUTE_INTS, &attribute);
    Ints list = call_new_ints(call, found ? (int64_t)pb_count(attribute, "ints") : 0);
    for (int64_t i = 0; i < list.count; i++)
        list.at[i] = pb_int_at(attribute, "ints", (size_t)i);
    return list;
}

Reals call_reals(Call *call, const char *name) {
    PbMessage attribute;
    size_t count = call_attribute(call, name, ATTRIBUTE_FLOATS, &attribute) ? pb_count(attribute, "floats") : 0;
    Reals list = {ARENA_NEW(call->job.arena, double, count), (int64_t)count};
    for (size_t i = 0; i < count; i++)
        list.at[i] = pb_real_at(attribute, "floats", i);
    return list;
}

Ints call_list(Call *call, const char *name, int index) {
    return call_has_input(call, index) ? call_read_ints(call, index) : call_ints(call, name);
}

OnnxType call_type(Call *call, const char *name, OnnxType otherwise) {
    int64_t type = call_int(call, name, ONNX_UNDEFINED);
    type = type == ONNX_UNDEFINED ? otherwise : type;
    if (!onnx_type_info(type).bits)
        CALL_UNSUPPORTED(call, "the type %s is not supported", onnx_type_info(type).name);
    return (OnnxType)type;
}
