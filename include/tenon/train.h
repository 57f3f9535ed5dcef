/* Training, scoring and predicting over whole data sets. Arguments are only borrowed for the call. */
#ifndef TENON_TRAIN_H
#define TENON_TRAIN_H

#include "tenon/group.h"
#include "tenon/model.h"
#include "tenon/optimizer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Models and data ---- */

/* As tn_data_open, but what `options` (which may be NULL) leaves open is taken from the model: shape, columns, target
 * and cropping, or the names of several inputs. For TN_DATA_EVAL, classes are matched to the model's by name. */
TN_API tn_data *tn_model_open_data(tn_model *model, const char *source, const tn_data_options *options);

/* Readies a model for training on `data`, and creates its parameters. A new net takes its shape, classes and
 * normalisation from the data; one with weights keeps its normalisation, and gets a new last layer if the classes
 * differ. The model remembers how the data was read: its cropping, resizing, columns and target.
 *
 * Here and below, a set is first made to give its examples as the model saw them in training, wherever the set's own
 * options leave that open: it may be reshaped, renumbered or read again. So open the validation set afterwards. */
TN_API tn_status tn_model_adapt(tn_model *model, tn_data *data);

/* ---- Scoring and predicting ---- */

/* Set `size` to sizeof(tn_metrics) before it is filled. What doesn't apply is NaN. */
typedef struct tn_metrics {
    size_t size;
    int64_t examples;
    double loss;           /* the mean cross-entropy of classes or labels; else the mean squared error */
    double accuracy;       /* 0 to 1 */
    double absolute_error; /* its mean, in regression */
    double f1;             /* the mean over the classes or labels that occur or are predicted */
    double auc;            /* the mean of each class against the others; for up to 4 million outputs in all */
    double r2;             /* the mean over the outputs, in regression */
    /* The accuracy of always guessing this set's commonest class, or the loss of guessing its mean. */
    double baseline;
    double squared_error; /* its mean, for values and labels */
} tn_metrics;

/* Told after each batch how many examples are done. False ends the work with TN_ERROR_INTERRUPTED. */
typedef bool (*tn_batch_handler)(int64_t done, int64_t total, void *user);

/* Sets the handler for tn_evaluate and tn_predict on this model; NULL removes it. */
TN_API void tn_model_set_batch_handler(tn_model *model, tn_batch_handler handler, void *user);

/* Precision is right / predicted, and recall right / examples. */
typedef struct tn_class_counts {
    int64_t examples, predicted, right;
} tn_class_counts;

/* Scores a model on a set, in batches of `batch` (0: a default). `classes`, unless NULL, has room for
 * tn_model_build(model) entries; that of a single output counts class 1. Labels are counted from a probability of 0.5.
 */
TN_API tn_status tn_evaluate(tn_model *model, tn_data *data, int64_t batch, tn_metrics *metrics,
                             tn_class_counts *classes);

/* Receives one example's class probabilities or values, which last for the call; `count` is tn_model_class_count. False
 * stops the work. */
typedef bool (*tn_prediction_handler)(int64_t example, const float *outputs, int64_t count, void *user);

/* Hands over the predictions for a set, in order. */
TN_API tn_status tn_predict(tn_model *model, tn_data *data, int64_t batch, tn_prediction_handler handler, void *user);

/* Likewise, but each example's embedding: what the last layer reads. Only timm models have them. */
TN_API tn_status tn_embed(tn_model *model, tn_data *data, int64_t batch, tn_prediction_handler handler, void *user);

/* ---- Training ---- */

typedef enum tn_train_event {
    TN_TRAIN_START = 0,    /* before the first step is compiled */
    TN_TRAIN_PROGRESS = 1, /* a few times a second, or after each step if they take longer */
    TN_TRAIN_EPOCH = 2,    /* after an epoch's validation and checkpoint */
    TN_TRAIN_END = 3
} tn_train_event;

/* Where a run stands. Later versions may add fields at the end. What is unknown or doesn't apply is NaN. */
typedef struct tn_progress {
    tn_train_event event;
    int64_t epoch, epochs; /* the current one counts from 1 */
    int64_t step, steps;   /* batches done in this epoch, and in a whole one */
    int64_t batch;
    int64_t kept_epoch;                    /* the epoch whose weights the model keeps; 0 before the first ends */
    double rate;                           /* the learning rate now */
    double train_loss, train_accuracy;     /* means over this epoch so far */
    double loss, accuracy, absolute_error; /* on the validation set: the last epoch's, and at the end the kept one's */
    double examples_per_second;            /* leaving out compilation, validation and saving */
    double seconds_left;
    int64_t bytes_per_step; /* of gradients that each rank hands over to be summed */
    int64_t launches;       /* of kernels in one step */
    double data_wait;       /* the share of this epoch's steps spent waiting for data. Above 0.1, that is the limit */
    double squared_error;   /* its mean on the validation set, for values and labels */
} tn_progress;

/* Returning false saves a checkpoint, and ends the run with TN_ERROR_INTERRUPTED. */
typedef bool (*tn_progress_handler)(const tn_progress *progress, void *user);

typedef struct tn_setting_value {
    tn_setting setting;
    double value;
} tn_setting_value;

/* Zero is the default of every field: start from `tn_train_options options = {.size = sizeof options}`. */
typedef struct tn_train_options {
    size_t size;
    int64_t epochs; /* 12 */
    int64_t batch;  /* 128, or less for a small set or large images; over all ranks */
    uint64_t seed;  /* of the order of examples */

    const char *optimizer; /* "adamw"; any name that tn_optimizer_create takes */
    double rate;           /* the peak; by default from the optimiser and the net */
    const tn_setting_value *settings;
    int64_t setting_count;
    const char *schedule;   /* "one-cycle"; or "constant", "step", "exponential", "cosine" */
    double schedule_epochs; /* the period of "step" (a third of the run) and "exponential" (1) */
    double schedule_factor; /* as in tn_schedule: 0.1 for "step", 0.9 for "exponential" */
    double smoothing;       /* of the labels */

    int64_t shift; /* augmentation: moves images by up to this many pixels */
    bool flip;     /* augmentation: mirrors half of the images, left to right */
    bool in_order; /* don't shuffle */
    bool stream;   /* read batches as they are needed, even if the set would fit on the device */

    bool keep_best;   /* end with the weights of the epoch that scored best on the validation set */
    int64_t patience; /* stop after this many epochs without a better score; implies `keep_best` */

    const char *out;           /* the model file, written with the run's state after each epoch */
    bool resume;               /* go on from `out` if it exists */
    double checkpoint_seconds; /* 600: also write it this often within an epoch */
    const char *report;        /* an HTML page, rewritten as the run goes */

    tn_group *group;     /* every rank calls tn_train alike; only the first writes files */
    bool bf16_gradients; /* send gradients between ranks as bf16 */

    tn_progress_handler on_progress;
    void *user;

    /* "balanced", or a list such as "fraud=20,ok=1", where other classes have 1. The run's losses are weighted. */
    const char *class_weights;

    /* Gigabytes of decoded pictures that each rank keeps for later epochs; negative for none. */
    double cache;      /* in memory: a quarter of the machine's, divided among the ranks; with `stream`, none */
    double disk_cache; /* in a scratch file, once that is full: none */

    /* Augmentation of images: "none", "light" (the default for timm models) or "strong". `shift` and `flip` add to it.
     * The amounts that follow override it, and a negative one turns its part off. */
    const char *augment;
    double crop_area; /* the least share of the area that a random resized crop keeps */
    double rotate;    /* degrees either way, up to 180 */
    double color;     /* brightness, contrast and saturation change by up to this share */
    double erase;     /* the share of images in which a rectangle is erased */
    double mixup;     /* alpha, up to 100, of the beta distribution that images and targets are blended by */
    double cutmix;    /* likewise, for a patch of another image */
} tn_train_options;

/* As tn_data_split with the run's seed, but each class gives its share. A run that resumes gets the split that it began
 * with. Every rank calls it alike. `options` may be NULL. */
TN_API tn_status tn_train_split(const tn_data *data, double fraction, const tn_train_options *options, tn_data **rest,
                                tn_data **held_out);

/* Trains a model that was adapted to `train`, or adapts it first. `validation` and `options` may be NULL. The model is
 * left in evaluation mode. Neither `out` nor `report` may be a file that the run reads, except that `out` may be a
 * saved model. If the run diverges, that file and a trained model's weights are put back as they were. */
TN_API tn_status tn_train(tn_model *model, tn_data *train, tn_data *validation, const tn_train_options *options);

#ifdef __cplusplus
}
#endif
#endif
