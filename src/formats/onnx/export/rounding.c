/* Rounds a matrix to its nearest levels, by the rule of tn_quantize. Unlike that, it takes groups that are cut short,
 * and needs no memory but its result's. */
#include "formats/onnx/export/matrices.h"

#include "base/bits.h"
#include "base/integer.h"

#include <math.h>

#define MASK_LIKE 1e30

typedef struct Channel {
    const void *contents;
    tn_dtype dtype;
    int64_t first, stride;
} Channel;

static double weight_at(Channel channel, int64_t k) {
    return element_as_real(channel.contents, channel.dtype, channel.first + k * channel.stride);
}

/* With 16 levels, the odd one out counts: the weight of the largest size gets it, whatever its sign. */
static bool find_scale(Channel channel, int64_t begin, int64_t end, int bits, float *scale) {
    double extreme = 0;
    for (int64_t k = begin; k < end; k++) {
        double weight = weight_at(channel, k);
        if (!(fabs(weight) < MASK_LIKE))
            return false;
        extreme = fabs(weight) > fabs(extreme) ? weight : extreme;
    }
    *scale = (float)(bits == 4 ? extreme / -8 : fabs(extreme) / 127);
    *scale = *scale != 0 ? *scale : 1; /* some runtimes divide by it */
    return true;
}

bool round_matrix(Job job, const Matrix *matrix, Packing packing, Rounded *rounded) {
    int64_t channels = matrix->channels, depth = matrix->depth, top = 1 << (packing.bits - 1);
    int64_t group = packing.bits == 4 ? LEVELS_IN_GROUP : depth, groups = ceil_div(depth, group);
    int64_t length = packing.whole_groups ? groups * group : depth;
    size_t size = (size_t)ceil_div(channels * length * packing.bits, 8);
    unsigned char *bytes = ARENA_NEW(job.arena, unsigned char, size);
    float *scales = ARENA_NEW(job.arena, float, channels *groups);
    Channel channel = {tensor_contents(job, &(ExternalFiles){0}, &matrix->tensor),
                       onnx_type_info(matrix->tensor.type).carrier, .stride = matrix->channels_last ? channels : 1};
    for (int64_t c = 0; c < channels; c++) {
        channel.first = matrix->channels_last ? c : c * depth;
        for (int64_t g = 0; g < groups; g++) {
            float *scale = &scales[packing.channels_last ? g * channels + c : c * groups + g];
            if (!find_scale(channel, g * group, min64((g + 1) * group, depth), packing.bits, scale))
                return false;
            for (int64_t k = g * group; k < min64((g + 1) * group, length); k++) {
                int64_t level = k < depth ? clamp64(llrint(weight_at(channel, k) / *scale), -top, top - 1) : 0;
                bits_put(bytes, packing.channels_last ? k * channels + c : c * length + k, packing.bits,
                         packing.whole_groups ? level + top : level);
            }
        }
    }
    *rounded = (Rounded){bytes, scales, groups};
    return true;
}
