#include "formats/onnx/schema.h"

#include "base/integer.h"

#include <string.h>

#define ONE(number, name, kind)                                                                                        \
    { number, name, .type = (kind) }
#define MANY(number, name, kind)                                                                                       \
    { number, name, kind, .repeated = true }
#define INNER(number, name, schema)                                                                                    \
    { number, name, PB_MESSAGE, .message = &(schema) }
#define INNERS(number, name, schema)                                                                                   \
    { number, name, PB_MESSAGE, true, .message = &(schema) }

/* clang-format off */
static const PbSchema entry = PB_SCHEMA("StringStringEntryProto", ONE(1, "key", PB_STRING), ONE(2, "value", PB_STRING));

static const PbSchema tensor = PB_SCHEMA("TensorProto",
    MANY(1, "dims", PB_INT64), ONE(2, "data_type", PB_INT32), MANY(4, "float_data", PB_FLOAT),
    MANY(5, "int32_data", PB_INT32), MANY(7, "int64_data", PB_INT64), ONE(8, "name", PB_STRING),
    ONE(9, "raw_data", PB_BYTES), MANY(10, "double_data", PB_DOUBLE), MANY(11, "uint64_data", PB_UINT64),
    INNERS(13, "external_data", entry), ONE(14, "data_location", PB_INT32));

static const PbSchema dimension = PB_SCHEMA("Dimension", ONE(1, "dim_value", PB_INT64), ONE(2, "dim_param", PB_STRING));
static const PbSchema shape = PB_SCHEMA("TensorShapeProto", INNERS(1, "dim", dimension));
static const PbSchema tensor_type = PB_SCHEMA("Tensor", ONE(1, "elem_type", PB_INT32), INNER(2, "shape", shape));
static const PbSchema type_proto = PB_SCHEMA("TypeProto",
    INNER(1, "tensor_type", tensor_type), ONE(4, "sequence_type", PB_BYTES));
static const PbSchema value_info = PB_SCHEMA("ValueInfoProto", ONE(1, "name", PB_STRING), INNER(2, "type", type_proto));

static const PbSchema attribute = PB_SCHEMA("AttributeProto",
    ONE(1, "name", PB_STRING), ONE(2, "f", PB_FLOAT), ONE(3, "i", PB_INT64), ONE(4, "s", PB_BYTES),
    INNER(5, "t", tensor), INNER(6, "g", onnx_graph_schema), MANY(7, "floats", PB_FLOAT), MANY(8, "ints", PB_INT64),
    MANY(9, "strings", PB_BYTES), ONE(20, "type", PB_INT32), ONE(21, "ref_attr_name", PB_STRING));

static const PbSchema node = PB_SCHEMA("NodeProto",
    MANY(1, "input", PB_STRING), MANY(2, "output", PB_STRING), ONE(3, "name", PB_STRING), ONE(4, "op_type", PB_STRING),
    INNERS(5, "attribute", attribute), ONE(7, "domain", PB_STRING), ONE(8, "overload", PB_STRING));

const PbSchema onnx_graph_schema = PB_SCHEMA("GraphProto",
    INNERS(1, "node", node), ONE(2, "name", PB_STRING), INNERS(5, "initializer", tensor),
    INNERS(11, "input", value_info), INNERS(12, "output", value_info), ONE(15, "sparse_initializer", PB_IGNORED));

static const PbSchema opset = PB_SCHEMA("OperatorSetIdProto", ONE(1, "domain", PB_STRING), ONE(2, "version", PB_INT64));

static const PbSchema function = PB_SCHEMA("FunctionProto",
    ONE(1, "name", PB_STRING), MANY(4, "input", PB_STRING), MANY(5, "output", PB_STRING),
    MANY(6, "attribute", PB_STRING), INNERS(7, "node", node), INNERS(9, "opset_import", opset),
    ONE(10, "domain", PB_STRING), INNERS(11, "attribute_proto", attribute), ONE(13, "overload", PB_STRING));

const PbSchema onnx_model_schema = PB_SCHEMA("ModelProto",
    ONE(1, "ir_version", PB_INT64), ONE(2, "producer_name", PB_BYTES), ONE(3, "producer_version", PB_BYTES),
    INNER(7, "graph", onnx_graph_schema), INNERS(8, "opset_import", opset), INNERS(14, "metadata_props", entry),
    INNERS(25, "functions", function));
/* clang-format on */

static const TypeInfo types[] = {
    [ONNX_UNDEFINED] = {.name = "undefined"},
    [ONNX_FLOAT] = {"float32", TN_F32, 32, true, true},
    [ONNX_UINT8] = {"uint8", TN_U8, 8, false, false},
    [ONNX_INT8] = {"int8", TN_I32, 8, true, false},
    [ONNX_UINT16] = {"uint16", TN_I32, 16, false, false},
    [ONNX_INT16] = {"int16", TN_I32, 16, true, false},
    [ONNX_INT32] = {"int32", TN_I32, 32, true, false},
    [ONNX_INT64] = {"int64", TN_I64, 64, true, false},
    [ONNX_STRING] = {.name = "string"},
    [ONNX_BOOL] = {"bool", TN_BOOL, 8, false, false},
    [ONNX_FLOAT16] = {"float16", TN_F16, 16, true, true},
    [ONNX_DOUBLE] = {"float64", TN_F64, 64, true, true},
    [ONNX_UINT32] = {"uint32", TN_I64, 32, false, false},
    [ONNX_UINT64] = {"uint64", TN_I64, 64, false, false},
    [14] = {.name = "complex64"},
    [15] = {.name = "complex128"},
    [ONNX_BFLOAT16] = {"bfloat16", TN_BF16, 16, true, true},
    [ONNX_FLOAT8E4M3FN] = {"float8e4m3fn", TN_F32, 8, true, true},
    [ONNX_FLOAT8E4M3FNUZ] = {"float8e4m3fnuz", TN_F32, 8, true, true},
    [ONNX_FLOAT8E5M2] = {"float8e5m2", TN_F32, 8, true, true},
    [ONNX_FLOAT8E5M2FNUZ] = {"float8e5m2fnuz", TN_F32, 8, true, true},
    [ONNX_UINT4] = {"uint4", TN_I32, 4, false, false},
    [ONNX_INT4] = {"int4", TN_I32, 4, true, false},
    [ONNX_FLOAT4E2M1] = {"float4e2m1", TN_F32, 4, true, true},
    [ONNX_FLOAT8E8M0] = {"float8e8m0", TN_F32, 8, false, true},
    [ONNX_UINT2] = {"uint2", TN_I32, 2, false, false},
    [ONNX_INT2] = {"int2", TN_I32, 2, true, false},
    [27] = {.name = "float6e2m3"},
    [28] = {.name = "float6e3m2"},
};

TypeInfo onnx_type_info(int64_t type) {
    return type >= 0 && type < COUNT_OF(types) ? types[type] : (TypeInfo){.name = "unknown"};
}

bool onnx_is_small_integer(OnnxType type) {
    TypeInfo info = onnx_type_info(type);
    return info.bits && info.bits <= 8 && !info.is_real && type != ONNX_BOOL;
}

OnnxType onnx_type_of(tn_dtype dtype) {
    static const OnnxType by_dtype[] = {
        [TN_F32] = ONNX_FLOAT, [TN_F64] = ONNX_DOUBLE, [TN_F16] = ONNX_FLOAT16, [TN_BF16] = ONNX_BFLOAT16,
        [TN_I32] = ONNX_INT32, [TN_I64] = ONNX_INT64,  [TN_U8] = ONNX_UINT8,    [TN_BOOL] = ONNX_BOOL};
    return by_dtype[dtype];
}

bool onnx_is_standard_domain(const char *domain) {
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}
