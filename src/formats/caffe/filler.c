/* Fillers: where blobs start. */
#include "formats/caffe/layer.h"

#include <math.h>
#include <string.h>

enum { FAN_IN, FAN_OUT, FAN_AVERAGE };

static bool has_type(PbMessage filler, const char *type) {
    return strcmp(pb_string(filler, "type"), type) == 0;
}

static double fan(PbMessage filler, tn_dims shape) {
    double size = (double)shape_size(shape);
    double in = shape.count > 0 ? size / (double)shape.at[0] : 1;
    double out = shape.count > 1 ? size / (double)shape.at[1] : size;
    int64_t norm = pb_int(filler, "variance_norm");
    return size == 0 ? 1 : norm == FAN_AVERAGE ? (in + out) / 2 : norm == FAN_OUT ? out : in;
}

tn_init filler_distribution(Caffe *caffe, PbMessage filler, tn_dims shape) {
    if (has_type(filler, "constant") || has_type(filler, "bilinear"))
        return (tn_init){TN_INIT_CONSTANT, pb_real(filler, "value"), 0};
    if (has_type(filler, "uniform"))
        return (tn_init){TN_INIT_UNIFORM, pb_real(filler, "min"), pb_real(filler, "max")};
    if (has_type(filler, "positive_unitball"))
        return (tn_init){TN_INIT_UNIFORM, 0, 1};
    if (has_type(filler, "xavier"))
        return (tn_init){TN_INIT_UNIFORM, -sqrt(3 / fan(filler, shape)), sqrt(3 / fan(filler, shape))};
    if (has_type(filler, "gaussian"))
        return (tn_init){TN_INIT_NORMAL, pb_real(filler, "mean"), pb_real(filler, "std")};
    if (has_type(filler, "msra"))
        return (tn_init){TN_INIT_NORMAL, 0, sqrt(2 / fan(filler, shape))};
    caffe_fail(
        caffe, TN_ERROR_UNSUPPORTED,
        "there is no filler '%.60s'; use constant, uniform, gaussian, xavier, msra, positive_unitball or bilinear",
        pb_string(filler, "type"));
}

static tn_array *bilinear_kernel(Caffe *caffe, tn_array *like) {
    int64_t side = tn_dim(like, -1), factor = (side + 1) / 2;
    CAFFE_REQUIRE(caffe, tn_rank(like) == 4 && tn_dim(like, 2) == side,
                  "the bilinear filler needs a square two-dimensional kernel, not %s", dims_text(tn_shape(like)).text);
    tn_array *offset = tn_add_scalar(tn_arange(caffe->context, tn_type(like), side), -(double)(side - 1) / 2);
    tn_array *ramp = tn_add_scalar(tn_mul_scalar(tn_abs(offset), -1 / (double)factor), 1);
    return tn_broadcast(tn_mul(tn_reshape(ramp, TN_DIMS(side, 1)), ramp), tn_shape(like));
}

tn_array *filler_finish(Caffe *caffe, PbMessage filler, tn_array *drawn, tn_array *uniform) {
    caffe_check(caffe);
    if (has_type(filler, "bilinear"))
        return bilinear_kernel(caffe, drawn);
    if (has_type(filler, "positive_unitball")) {
        tn_array *rows = layer_rows(drawn, 1);
        return tn_reshape(tn_div(rows, tn_sum(rows, TN_DIMS(1), true)), tn_shape(drawn));
    }
    if (has_type(filler, "gaussian") && pb_int(filler, "sparse") >= 0) {
        double share = (double)pb_int(filler, "sparse") / fmax((double)tn_dim(drawn, 0), 1);
        return tn_where(tn_less(uniform, tn_scalar_like(uniform, share)), drawn, tn_scalar_like(drawn, 0));
    }
    return drawn;
}
