/* The parts of ONNX's messages that Tenon reads and writes, and its element types. */
#ifndef TENON_FORMATS_ONNX_SCHEMA_H
#define TENON_FORMATS_ONNX_SCHEMA_H

#include "formats/protobuf/protobuf.h"
#include "tenon/array.h"

enum { ONNX_LATEST_OPSET = 29 };

extern const PbSchema onnx_model_schema, onnx_graph_schema;

typedef enum OnnxType {
    ONNX_UNDEFINED = 0,
    ONNX_FLOAT = 1,
    ONNX_UINT8 = 2,
    ONNX_INT8 = 3,
    ONNX_UINT16 = 4,
    ONNX_INT16 = 5,
    ONNX_INT32 = 6,
    ONNX_INT64 = 7,
    ONNX_STRING = 8,
    ONNX_BOOL = 9,
    ONNX_FLOAT16 = 10,
    ONNX_DOUBLE = 11,
    ONNX_UINT32 = 12,
    ONNX_UINT64 = 13,
    ONNX_BFLOAT16 = 16,
    ONNX_FLOAT8E4M3FN = 17,
    ONNX_FLOAT8E4M3FNUZ = 18,
    ONNX_FLOAT8E5M2 = 19,
    ONNX_FLOAT8E5M2FNUZ = 20,
    ONNX_UINT4 = 21,
    ONNX_INT4 = 22,
    ONNX_FLOAT4E2M1 = 23,
    ONNX_FLOAT8E8M0 = 24,
    ONNX_UINT2 = 25,
    ONNX_INT2 = 26
} OnnxType;

typedef enum AttributeType {
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INT = 2,
    ATTRIBUTE_STRING = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_GRAPH = 5,
    ATTRIBUTE_FLOATS = 6,
    ATTRIBUTE_INTS = 7,
    ATTRIBUTE_STRINGS = 8
} AttributeType;

typedef struct TypeInfo {
    const char *name; /* NumPy's, where it has one */
    tn_dtype carrier; /* the type that holds it in Tenon, which may be wider */
    int bits;         /* 0 for a type that Tenon can't hold */
    bool is_signed, is_real;
} TypeInfo;

/* Any number gives an entry. */
TypeInfo onnx_type_info(int64_t type);
/* Whether it is one of the integer types of 2, 4 or 8 bits. */
bool onnx_is_small_integer(OnnxType type);
OnnxType onnx_type_of(tn_dtype dtype);
/* Whether a domain's name is that of the standard operators. */
bool onnx_is_standard_domain(const char *domain);

#endif
