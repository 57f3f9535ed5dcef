/* Embeddings for a table's columns of many categories, which come before the net. */
#include "model/model.h"

#include <stdio.h>
#include <stdlib.h>

enum { EMBEDDING_WIDTH = 16 };

/* Rows start at zero, so that a category that training never reaches has no effect. */
static tn_array *look_up(tn_model *model, tn_array *raw, int index) {
    Embedding embedding = model->embeddings.at[index];
    char name[48];
    snprintf(name, sizeof name, "embedding%d.weight", index + 1);
    tn_array *table =
        tn_param(model->params, name, TN_DIMS(embedding.rows, EMBEDDING_WIDTH), (tn_init){TN_INIT_CONSTANT, 0, 0});
    tn_array *rows = tn_reshape(tn_slice(raw, 1, embedding.position, embedding.position + 1, 1), TN_DIMS(-1));
    return tn_gather(table, tn_clamp(tn_cast(rows, TN_I32), 0, (double)(embedding.rows - 1)), 0);
}

tn_array *model_embed(tn_model *model, tn_array *raw, tn_array *x) {
    /* An export holds its embeddings in its own graph. */
    if (!x || !model->embeddings.count || model->architecture->import)
        return x;
    tn_array **parts = calloc(2 * (size_t)model->embeddings.count + 1, sizeof(tn_array *));
    if (!parts) {
        error_out_of_memory(model_error(model));
        return NULL;
    }
    int count = 0;
    int64_t done = 0;
    for (int i = 0; i < model->embeddings.count; i++) {
        int64_t position = model->embeddings.at[i].position;
        if (position > done)
            parts[count++] = tn_slice(x, 1, done, position, 1);
        parts[count++] = tn_cast(look_up(model, raw, i), tn_type(x));
        done = position + 1;
    }
    if (done < tn_dim(x, 1))
        parts[count++] = tn_slice(x, 1, done, tn_dim(x, 1), 1);
    tn_array *joined = tn_concat(parts, count, 1);
    free(parts);
    return joined;
}
