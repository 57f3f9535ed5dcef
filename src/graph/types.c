#include "graph/types.h"

const TypeTraits type_traits[TYPE_COUNT] = {
    [TN_BOOL] = {"bool", 1, false, 0, 0x1p-24, "uchar", "int"},
    [TN_U8] = {"u8", 1, false, 1, 0x1p-24, "uchar", "int"},
    [TN_I32] = {"i32", 4, false, 2, 0x1p-24, "int", "int"},
    [TN_I64] = {"i64", 8, false, 3, 0x1p-24, "long", "long"},
    [TN_F16] = {"f16", 2, true, 4, 0x1p-11, "ushort", "float"},
    [TN_BF16] = {"bf16", 2, true, 4, 0x1p-8, "ushort", "float"},
    [TN_F32] = {"f32", 4, true, 5, 0x1p-24, "float", "float"},
    [TN_F64] = {"f64", 8, true, 6, 0x1p-53, "double", "double"},
};

size_t tn_dtype_size(tn_dtype dtype) {
    return (unsigned)dtype < TYPE_COUNT ? type_traits[dtype].bytes : 0;
}

const char *tn_dtype_name(tn_dtype dtype) {
    return (unsigned)dtype < TYPE_COUNT ? type_traits[dtype].name : "unknown";
}
