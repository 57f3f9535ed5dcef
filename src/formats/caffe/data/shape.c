/* The shape of a training net's examples, which the net itself seldom gives. */
#include "formats/caffe/data/database.h"
#include "formats/caffe/data/example.h"
#include "formats/caffe/data/transform.h"
#include "formats/caffe/layer.h"
#include "tenon/caffe.h"

#include <string.h>

typedef struct Probe {
    Caffe caffe;
    const char *path;
    CaffeNet net;
    const CaffeLayer *layer;
    Transform transform;
    tn_dims shape;
} Probe;

static void read_net(void *argument) {
    Probe *probe = argument;
    CaffeNet *net = &probe->net;
    CaffeState state = {0};
    net->file = caffe_open(&probe->caffe, &caffe_net_schema, probe->path);
    net->is_snapshot = caffe_is_snapshot(net->file);
    net->is_model = true;
    caffe_state_merge(&probe->caffe, &state, pb_message(net->file.root, "state"));
    state.training = false;
    caffe_net_read(&probe->caffe, net, &state);
    for (int i = 0; i < net->layers.count && !probe->layer; i++)
        probe->layer = net->layers.at[i].kind->role == ROLE_DATA ? &net->layers.at[i] : NULL;
    CAFFE_REQUIRE(&probe->caffe, probe->layer, "the net has no data layer");
    probe->transform = transform_read(&probe->caffe, probe->layer, &probe->caffe.arena);
    if (strcmp(probe->layer->kind->type, "ImageData") == 0)
        probe->transform.planes = pb_bool(pb_message(probe->layer->message, "image_data_param"), "is_color") ? 3 : 1;
    probe->shape.at[0] = probe->transform.mean_count > 1 ? probe->transform.mean_count : probe->transform.planes;
}

static void read_mean(void *argument) {
    Probe *probe = argument;
    Caffe *caffe = &probe->caffe;
    CAFFE_REQUIRE(caffe, probe->transform.mean_file, "there is no mean file");
    tn_dims shape = blob_shape(caffe, caffe_open(caffe, &caffe_blob_schema, probe->transform.mean_file).root);
    CAFFE_REQUIRE(caffe, shape.count >= 3, "the mean is not an image");
    probe->shape = shape_part(shape, shape.count - 3, shape.count);
}

static void read_first_example(void *argument) {
    Probe *probe = argument;
    Caffe *caffe = &probe->caffe;
    Error *error = context_error(caffe->context);
    PbMessage options = pb_message(probe->layer->message, probe->layer->kind->options);
    Example example = {0};
    if (strcmp(probe->layer->kind->type, "ImageData") == 0) {
        ListedImage *images;
        image_list_read(caffe, caffe_map(caffe, pb_string(options, "source")), pb_string(options, "root_folder"),
                        &images);
        image_measure_file(images[0].path, &example.size, error);
        example.size.planes = probe->transform.planes;
    } else {
        PbBytes datum = database_next(caffe, database_open(caffe, pb_string(options, "source")));
        example_from_datum(datum, probe->transform.planes, &caffe->arena, &example, error);
    }
    caffe_check(caffe);
    probe->shape = TN_DIMS(example.size.planes, example.size.height, example.size.width);
}

tn_dims tn_caffe_data_shape(tn_context *context, const char *net) {
    Probe probe = {.caffe.context = context, .path = net, .shape = TN_DIMS(0, 0, 0)};
    if (!context || !net || tn_error(context))
        return probe.shape;
    if (!caffe_guard(&probe.caffe, read_net, &probe) && caffe_guard(&probe.caffe, read_mean, &probe)) {
        tn_clear_error(context);
        caffe_guard(&probe.caffe, read_first_example, &probe);
    }
    tn_clear_error(context);
    caffe_free(&probe.caffe);
    return probe.shape;
}
