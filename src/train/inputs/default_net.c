/* The net that "auto" stands for. A resumed run must get the same one, so it depends on the training set alone. */
#include "base/integer.h"
#include "base/text.h"
#include "data/set.h"
#include "data/text/strings.h"
#include "train/inputs/adapt.h"

#include <string.h>

enum { SMALL_TABLE = 2000, FIRST_FILTERS = 32, MOST_FILTERS = 256, LAST_SIDE = 7, LARGE_SIDE = 96 };

/* A dropped input reads as its mean, as a blank does. That steadies a small classifier, but would blur values. */
static void add_table_layers(Text *net, const tn_data *data) {
    bool is_small = tn_data_count(data) < SMALL_TABLE;
    if (is_small && tn_data_target_kind(data) == TN_TARGET_CLASS && data->source->blank_column)
        text_puts(net, "drop0.1-");
    text_printf(net, "%d*(%dn-silu-drop0.1)-", is_small ? 2 : 3, is_small ? 128 : 256);
}

/* Each stage halves the picture and doubles the filters. */
static void add_picture_layers(Text *net, tn_dims shape) {
    int64_t side = min64(shape.at[1], shape.at[2]), filters = FIRST_FILTERS;
    if (side >= LARGE_SIDE) {
        text_printf(net, "%dc3zs2-bn-relu-", FIRST_FILTERS / 2);
        side = (side + 1) / 2;
    }
    for (; side > LAST_SIDE; side /= 2, filters = min64(2 * filters, MOST_FILTERS))
        text_printf(net, "%lldc3z-bn-relu-mp2-", (long long)filters);
    text_printf(net, "%lldc3z-bn-relu-drop0.2-", (long long)filters);
}

bool data_has_labels(const tn_data *data) {
    const Source *source = data->source;
    bool binary = source->target_kind == TN_TARGET_VALUES && tn_data_target_size(data) > 1;
    for (int64_t i = 0; binary && i < source->count * source->target_size; i++)
        binary = source->values[i] == 0 || source->values[i] == 1;
    return binary;
}

static bool ends_in_sigmoid(const char *net) {
    return ends_ignoring_case(net, "sigmoid");
}

tn_status choose_net(tn_model *model, const tn_data *data) {
    Text net = {.arena = &model->arena};
    tn_dims shape = tn_data_shape(data);
    bool is_open = strcmp(model->net, AUTOMATIC_NET) == 0;
    if (is_open && shape.count == 3)
        add_picture_layers(&net, shape);
    else if (is_open)
        add_table_layers(&net, data);
    if (is_open)
        text_printf(&net, "%lldn", (long long)tn_data_target_size(data));
    else
        text_puts(&net, model->net);
    /* Labels from arrays have always been values to a net without a sigmoid. */
    bool may_end =
        is_open || (data->source->class_names && !tn_builtin_find(model->net) && !ends_in_sigmoid(model->net));
    if (may_end && data_has_labels(data))
        text_puts(&net, "-sigmoid");
    model->net = net.failed ? model->net : text_string(&net);
    return net.failed ? error_out_of_memory(model_error(model)) : TN_OK;
}
