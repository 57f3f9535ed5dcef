/* The matrices come from Toom-Cook multiplication: evaluation at the points, and Lagrange's interpolation. */
#include "graph/winograd.h"

#include "base/integer.h"

/* The last point is infinity. The others lie near 1 in size, which keeps rounding errors smallest. */
static double point(int points, int i) {
    static const double six[] = {0, 0.625, -0.625, 1.5, -1.5}, eight[] = {0, 0.5, -0.5, 1, -1, 2, -2};
    return points == 6 ? six[i] : eight[i];
}

/* Row i evaluates a polynomial of `terms` coefficients at point i; `scaled`, it divides by Lagrange's denominator. */
static Matrix evaluation(int points, int terms, bool scaled) {
    Matrix m = {.rows = points, .columns = terms};
    for (int i = 0; i < points - 1; i++) {
        m.at[i][0] = 1;
        for (int j = 0; j < points - 1 && scaled; j++)
            m.at[i][0] /= j == i ? 1 : point(points, i) - point(points, j);
        for (int k = 1; k < terms; k++)
            m.at[i][k] = m.at[i][k - 1] * point(points, i);
    }
    m.at[points - 1][terms - 1] = 1;
    return m;
}

/* Row i has the coefficients of the polynomial that is zero at all finite points but point i. */
static Matrix interpolation(int points) {
    Matrix m = {.rows = points, .columns = points};
    for (int i = 0; i < points; i++) {
        m.at[i][0] = 1;
        for (int j = 0; j < points - 1; j++)
            for (int k = points - 1; k >= 0 && j != i; k--)
                m.at[i][k] = (k ? m.at[i][k - 1] : 0) - point(points, j) * m.at[i][k];
    }
    return m;
}

static Matrix transposed(Matrix m) {
    Matrix transposed = {.rows = m.columns, .columns = m.rows};
    for (int i = 0; i < m.rows; i++)
        for (int j = 0; j < m.columns; j++)
            transposed.at[j][i] = m.at[i][j];
    return transposed;
}

Matrix transform_matrix(const Node *node) {
    Transform transform = (Transform)node->attr.transform;
    int points = (int)node->attr.length;
    bool is_filter = transform == TRANSFORM_FILTER || transform == TRANSFORM_FILTER_GRADIENT;
    if (transform == TRANSFORM_INPUT)
        return interpolation(points);
    return transform_joins(node) ? transposed(evaluation(points, (int)node->attr.step, is_filter))
                                 : evaluation(points, (int)node->inputs[0]->shape.at[1], is_filter);
}

TileCell transform_cell(const Node *node, int64_t position) {
    const int64_t *shape = node->shape.at;
    int64_t size = node->attr.step, channel = position % shape[3], third = position / shape[3] % shape[2];
    int64_t second = position / shape[3] / shape[2] % shape[1], first = position / shape[3] / shape[2] / shape[1];
    if (!transform_joins(node))
        return (TileCell){third, first, second, channel};
    int64_t tile = (first * ceil_div(shape[1], size) + second / size) * ceil_div(shape[2], size) + third / size;
    return (TileCell){tile, second % size, third % size, channel};
}
