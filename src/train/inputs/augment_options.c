/* Which augmentation a run uses: a preset, and the options that override it. */
#include "base/integer.h"
#include "base/number.h"
#include "data/set.h"
#include "data/source/parts.h"
#include "model/timm/timm.h"
#include "train/inputs/adapt.h"
#include "train/inputs/augment.h"

#include <string.h>

/* augment.c holds positions in 32 bits, of which 16 are a fraction. */
enum { LONGEST_RESAMPLED_SIDE = 8192 };

static const Augmentation presets[] = {
    {.preset = "none"},
    {"light", .crop_area = 0.6, .flip = true},
    {"strong", .crop_area = 0.25, .rotate = 15, .color = 0.4, .erase = 0.25, .mixup = 0.2, .cutmix = 1, .flip = true},
};

static bool needs_planes(const Augmentation *a) {
    return a->crop_area > 0 || a->rotate > 0 || a->color > 0 || a->erase > 0 || a->mixup > 0 || a->cutmix > 0;
}

bool augmentation_is_on(const Augmentation *augmentation) {
    return needs_planes(augmentation) || augmentation->shift || augmentation->flip;
}

static tn_status apply_options(Augmentation *chosen, const tn_train_options *options, Error *error) {
    const struct {
        const char *name;
        double given, most, *used;
    } amounts[] = {
        {"crop_area", options->crop_area, 1, &chosen->crop_area},
        {"rotate", options->rotate, 180, &chosen->rotate},
        {"color", options->color, 1, &chosen->color},
        {"erase", options->erase, 1, &chosen->erase},
        {"mixup", options->mixup, 100, &chosen->mixup},
        {"cutmix", options->cutmix, 100, &chosen->cutmix},
    };
    for (int i = 0; i < COUNT_OF(amounts); i++) {
        if (!(amounts[i].given <= amounts[i].most))
            return error_set(error, TN_ERROR_ARGUMENT, "%s is at most %d, not %s", amounts[i].name,
                             (int)amounts[i].most, number_text(amounts[i].given).text);
        if (amounts[i].given != 0)
            *amounts[i].used = amounts[i].given > 0 ? amounts[i].given : 0;
    }
    chosen->shift = options->shift;
    chosen->flip |= options->flip;
    return TN_OK;
}

static tn_status check_data(const Augmentation *chosen, const tn_data *data, Error *error) {
    tn_dims shape = tn_data_shape(data);
    if (needs_planes(chosen) && has_parts(data))
        return error_set(error, TN_ERROR_ARGUMENT, "augmentation is for images, and %s has named arrays",
                         data->source->path);
    if (needs_planes(chosen) && shape.count != 3)
        return error_set(error, TN_ERROR_ARGUMENT,
                         "augmentation is for images of planes, rows and columns, and %s has examples of shape %s",
                         data->source->path, dims_text(shape).text);
    if ((chosen->shift || chosen->flip) && shape.count < 2)
        return error_set(error, TN_ERROR_ARGUMENT, "shifting and flipping are for images, and the data has %s",
                         has_parts(data) ? "named arrays" : "rows");
    for (int axis = 0; (chosen->crop_area > 0 || chosen->rotate > 0) && axis < shape.count; axis++)
        if (shape.at[axis] > LONGEST_RESAMPLED_SIDE)
            return error_set(error, TN_ERROR_ARGUMENT,
                             "random crops and rotation take sides of up to %d pixels, and %s has the shape %s",
                             LONGEST_RESAMPLED_SIDE, data->source->path, dims_text(shape).text);
    return TN_OK;
}

tn_status augmentation_choose(Augmentation *chosen, const tn_train_options *options, const tn_model *model,
                              const tn_data *data) {
    Error *error = model_error(model);
    const char *name = options->augment ? options->augment : timm_family(model) ? "light" : "none";
    int found = 0;
    while (found < COUNT_OF(presets) && strcmp(presets[found].preset, name) != 0)
        found++;
    if (found == COUNT_OF(presets))
        return error_set(error, TN_ERROR_ARGUMENT, "augment is none, light or strong, not '%.60s'", name);
    *chosen = presets[found];
    RETURN_IF_FAILED(apply_options(chosen, options, error));
    return check_data(chosen, data, error);
}
