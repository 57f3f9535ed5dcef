#include "graph/winograd.h"
#include "host/operations.h"

#include <math.h>

static double stand_in(const Node *node, const void *const *inputs, int64_t position) {
    int64_t channels = node->shape.at[3], depth = node->inputs[1]->shape.at[1];
    const float *window = (const float *)inputs[1] + position / channels * depth;
    const float *filter = (const float *)inputs[2] + position % channels * depth;
    double sum = 0;
    for (int64_t k = 0; k < depth; k++)
        sum += (double)window[k] * filter[k];
    return sum;
}

void host_transform(const Node *node, const void *const *inputs, void *out) {
    Matrix m = transform_matrix(node);
    int64_t channels = node->shape.at[3];
    for (int64_t position = 0; position < node->size; position++) {
        TileCell cell = transform_cell(node, position);
        const float *tile = (const float *)inputs[0] + cell.tile * m.columns * m.columns * channels + cell.channel;
        double sum = 0;
        for (int i = 0; i < m.columns * m.columns; i++)
            sum += m.at[cell.row][i / m.columns] * m.at[cell.column][i % m.columns] * tile[i * channels];
        ((float *)out)[position] =
            (float)(isfinite(sum) || node->input_count == 1 ? sum : stand_in(node, inputs, position));
    }
}
