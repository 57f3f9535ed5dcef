/* Caffe's messages: those of master, with the fields that the OpenCL branch adds.
 *
 * The two give different meanings to field 13 of PoolingParameter and field 148 of LayerParameter. On the wire these
 * are read as "#13" and "#148", names that text can't spell, and made sense of later. */
#include "formats/caffe/schema.h"

/* clang-format off */
#define ENUM(...) {__VA_ARGS__, {NULL, 0}}

static const PbEnumValue share_modes[] = ENUM({"STRICT", 0}, {"PERMISSIVE", 1});
static const PbEnumValue phases[] = ENUM({"TRAIN", 0}, {"TEST", 1});
static const PbEnumValue variance_norms[] = ENUM({"FAN_IN", 0}, {"FAN_OUT", 1}, {"AVERAGE", 2});
static const PbEnumValue backends[] = ENUM({"LEVELDB", 0}, {"LMDB", 1});
static const PbEnumValue eltwise_operations[] = ENUM({"PROD", 0}, {"SUM", 1}, {"MAX", 2});
static const PbEnumValue hinge_norms[] = ENUM({"L1", 1}, {"L2", 2});
static const PbEnumValue normalizations[] = ENUM({"FULL", 0}, {"VALID", 1}, {"BATCH_SIZE", 2}, {"NONE", 3});
static const PbEnumValue norm_regions[] = ENUM({"ACROSS_CHANNELS", 0}, {"WITHIN_CHANNEL", 1});
static const PbEnumValue pool_methods[] = ENUM({"MAX", 0}, {"AVE", 1}, {"STOCHASTIC", 2});
static const PbEnumValue round_modes[] = ENUM({"CEIL", 0}, {"FLOOR", 1});
static const PbEnumValue reductions[] = ENUM({"SUM", 1}, {"ASUM", 2}, {"SUMSQ", 3}, {"MEAN", 4});
static const PbEnumValue merge_operations[] = ENUM({"STACK", 0}, {"ADD", 1});
static const PbEnumValue solver_modes[] = ENUM({"CPU", 0}, {"GPU", 1});
static const PbEnumValue solver_types[] = ENUM(
    {"SGD", 0}, {"NESTEROV", 1}, {"ADAGRAD", 2}, {"RMSPROP", 3}, {"ADADELTA", 4}, {"ADAM", 5});
static const PbEnumValue snapshot_formats[] = ENUM({"HDF5", 0}, {"BINARYPROTO", 1});
static const PbEnumValue v1_types[] = ENUM(
    {"NONE", 0}, {"ACCURACY", 1}, {"BNLL", 2}, {"CONCAT", 3}, {"CONVOLUTION", 4}, {"DATA", 5}, {"DROPOUT", 6},
    {"EUCLIDEAN_LOSS", 7}, {"FLATTEN", 8}, {"HDF5_DATA", 9}, {"HDF5_OUTPUT", 10}, {"IM2COL", 11}, {"IMAGE_DATA", 12},
    {"INFOGAIN_LOSS", 13}, {"INNER_PRODUCT", 14}, {"LRN", 15}, {"MULTINOMIAL_LOGISTIC_LOSS", 16}, {"POOLING", 17},
    {"RELU", 18}, {"SIGMOID", 19}, {"SOFTMAX", 20}, {"SOFTMAX_LOSS", 21}, {"SPLIT", 22}, {"TANH", 23},
    {"WINDOW_DATA", 24}, {"ELTWISE", 25}, {"POWER", 26}, {"SIGMOID_CROSS_ENTROPY_LOSS", 27}, {"HINGE_LOSS", 28},
    {"MEMORY_DATA", 29}, {"ARGMAX", 30}, {"THRESHOLD", 31}, {"DUMMY_DATA", 32}, {"SLICE", 33}, {"MVN", 34},
    {"ABSVAL", 35}, {"SILENCE", 36}, {"CONTRASTIVE_LOSS", 37}, {"EXP", 38}, {"DECONVOLUTION", 39});

static const PbSchema blob_shape = PB_SCHEMA("BlobShape", {1, "dim", PB_INT64, .repeated = true});
const PbSchema caffe_blob_schema = PB_SCHEMA("BlobProto",
    {1, "num", .type = PB_INT32}, {2, "channels", .type = PB_INT32}, {3, "height", .type = PB_INT32},
    {4, "width", .type = PB_INT32}, {5, "data", PB_FLOAT, .repeated = true}, {6, "diff", PB_FLOAT, .repeated = true},
    {7, "shape", PB_MESSAGE, .message = &blob_shape}, {8, "double_data", PB_DOUBLE, .repeated = true},
    {9, "double_diff", PB_DOUBLE, .repeated = true}, {10, "shape_stride", .type = PB_IGNORED},
    {11, "packed_data", .type = PB_IGNORED}, {12, "packed_diff", .type = PB_IGNORED},
    {13, "data_type", .type = PB_IGNORED});
const PbSchema caffe_datum_schema = PB_SCHEMA("Datum",
    {1, "channels", .type = PB_INT32}, {2, "height", .type = PB_INT32}, {3, "width", .type = PB_INT32},
    {4, "data", .type = PB_BYTES}, {5, "label", .type = PB_INT32}, {6, "float_data", PB_FLOAT, .repeated = true},
    {7, "encoded", .type = PB_BOOL});
static const PbSchema param_spec = PB_SCHEMA("ParamSpec",
    {1, "name", .type = PB_STRING}, {2, "share_mode", PB_ENUM, .values = share_modes},
    {3, "lr_mult", PB_FLOAT, .initial = 1}, {4, "decay_mult", PB_FLOAT, .initial = 1});
static const PbSchema net_state = PB_SCHEMA("NetState",
    {1, "phase", PB_ENUM, .values = phases, .initial = 1}, {2, "level", .type = PB_INT32},
    {3, "stage", PB_STRING, .repeated = true}, {4, "quantizer_mode", .type = PB_IGNORED});
static const PbSchema state_rule = PB_SCHEMA("NetStateRule",
    {1, "phase", PB_ENUM, .values = phases}, {2, "min_level", .type = PB_INT32}, {3, "max_level", .type = PB_INT32},
    {4, "stage", PB_STRING, .repeated = true}, {5, "not_stage", PB_STRING, .repeated = true});
static const PbSchema filler = PB_SCHEMA("FillerParameter",
    {1, "type", PB_STRING, .initial_text = "constant"}, {2, "value", .type = PB_FLOAT}, {3, "min", .type = PB_FLOAT},
    {4, "max", PB_FLOAT, .initial = 1}, {5, "mean", .type = PB_FLOAT}, {6, "std", PB_FLOAT, .initial = 1},
    {7, "sparse", PB_INT32, .initial = -1}, {8, "variance_norm", PB_ENUM, .values = variance_norms});

/* ---- The options of each kind of layer ---- */

static const PbSchema accuracy_param = PB_SCHEMA("AccuracyParameter",
    {1, "top_k", PB_UINT32, .initial = 1}, {2, "axis", PB_INT32, .initial = 1}, {3, "ignore_label", .type = PB_INT32});
static const PbSchema argmax_param = PB_SCHEMA("ArgMaxParameter",
    {1, "out_max_val", .type = PB_BOOL}, {2, "top_k", PB_UINT32, .initial = 1}, {3, "axis", .type = PB_INT32});
static const PbSchema batch_norm_param = PB_SCHEMA("BatchNormParameter",
    {1, "use_global_stats", .type = PB_BOOL}, {2, "moving_average_fraction", PB_FLOAT, .initial = 0.999},
    {3, "eps", PB_FLOAT, .initial = 1e-5}, {4, "fused_relu", .type = PB_BOOL});
static const PbSchema bias_param = PB_SCHEMA("BiasParameter",
    {1, "axis", PB_INT32, .initial = 1}, {2, "num_axes", PB_INT32, .initial = 1},
    {3, "filler", PB_MESSAGE, .message = &filler});
static const PbSchema clip_param = PB_SCHEMA("ClipParameter",
    {1, "min", .type = PB_FLOAT}, {2, "max", .type = PB_FLOAT});
static const PbSchema concat_param = PB_SCHEMA("ConcatParameter",
    {1, "concat_dim", PB_UINT32, .initial = 1}, {2, "axis", PB_INT32, .initial = 1});
static const PbSchema contrastive_loss_param = PB_SCHEMA("ContrastiveLossParameter",
    {1, "margin", PB_FLOAT, .initial = 1}, {2, "legacy_version", .type = PB_BOOL});
static const PbSchema convolution_param = PB_SCHEMA("ConvolutionParameter",
    {1, "num_output", .type = PB_UINT32}, {2, "bias_term", PB_BOOL, .initial = 1},
    {3, "pad", PB_UINT32, .repeated = true}, {4, "kernel_size", PB_UINT32, .repeated = true},
    {5, "group", PB_UINT32, .initial = 1}, {6, "stride", PB_UINT32, .repeated = true},
    {7, "weight_filler", PB_MESSAGE, .message = &filler}, {8, "bias_filler", PB_MESSAGE, .message = &filler},
    {9, "pad_h", .type = PB_UINT32}, {10, "pad_w", .type = PB_UINT32}, {11, "kernel_h", .type = PB_UINT32},
    {12, "kernel_w", .type = PB_UINT32}, {13, "stride_h", .type = PB_UINT32}, {14, "stride_w", .type = PB_UINT32},
    {15, "engine", .type = PB_IGNORED}, {16, "axis", PB_INT32, .initial = 1}, {17, "force_nd_im2col", .type = PB_BOOL},
    {18, "dilation", PB_UINT32, .repeated = true}, {19, "fuse_type", .type = PB_IGNORED},
    {20, "eltwise_param", .type = PB_IGNORED}, {30, "relu_param", .type = PB_IGNORED});
static const PbSchema crop_param = PB_SCHEMA("CropParameter",
    {1, "axis", PB_INT32, .initial = 2}, {2, "offset", PB_UINT32, .repeated = true});
static const PbSchema data_param = PB_SCHEMA("DataParameter",
    {1, "source", .type = PB_STRING}, {2, "scale", PB_FLOAT, .initial = 1}, {3, "mean_file", .type = PB_STRING},
    {4, "batch_size", .type = PB_UINT32}, {5, "crop_size", .type = PB_UINT32}, {6, "mirror", .type = PB_BOOL},
    {7, "rand_skip", .type = PB_UINT32}, {8, "backend", PB_ENUM, .values = backends},
    {9, "force_encoded_color", .type = PB_BOOL}, {10, "prefetch", PB_UINT32, .initial = 4});
static const PbSchema dropout_param = PB_SCHEMA("DropoutParameter",
    {1, "dropout_ratio", PB_FLOAT, .initial = 0.5}, {2, "scale_train", .type = PB_IGNORED});
static const PbSchema dummy_data_param = PB_SCHEMA("DummyDataParameter",
    {1, "data_filler", PB_MESSAGE, .repeated = true, .message = &filler}, {2, "num", PB_UINT32, .repeated = true},
    {3, "channels", PB_UINT32, .repeated = true}, {4, "height", PB_UINT32, .repeated = true},
    {5, "width", PB_UINT32, .repeated = true}, {6, "shape", PB_MESSAGE, .repeated = true, .message = &blob_shape});
static const PbSchema eltwise_param = PB_SCHEMA("EltwiseParameter",
    {1, "operation", PB_ENUM, .values = eltwise_operations, .initial = 1}, {2, "coeff", PB_FLOAT, .repeated = true},
    {3, "stable_prod_grad", PB_BOOL, .initial = 1});
static const PbSchema elu_param = PB_SCHEMA("ELUParameter", {1, "alpha", PB_FLOAT, .initial = 1});
static const PbSchema embed_param = PB_SCHEMA("EmbedParameter",
    {1, "num_output", .type = PB_UINT32}, {2, "input_dim", .type = PB_UINT32}, {3, "bias_term", PB_BOOL, .initial = 1},
    {4, "weight_filler", PB_MESSAGE, .message = &filler}, {5, "bias_filler", PB_MESSAGE, .message = &filler});
static const PbSchema exp_param = PB_SCHEMA("ExpParameter",
    {1, "base", PB_FLOAT, .initial = -1}, {2, "scale", PB_FLOAT, .initial = 1}, {3, "shift", .type = PB_FLOAT});
static const PbSchema flatten_param = PB_SCHEMA("FlattenParameter",
    {1, "axis", PB_INT32, .initial = 1}, {2, "end_axis", PB_INT32, .initial = -1});
static const PbSchema hinge_loss_param = PB_SCHEMA("HingeLossParameter",
    {1, "norm", PB_ENUM, .values = hinge_norms, .initial = 1});
static const PbSchema image_data_param = PB_SCHEMA("ImageDataParameter",
    {1, "source", .type = PB_STRING}, {2, "scale", PB_FLOAT, .initial = 1}, {3, "mean_file", .type = PB_STRING},
    {4, "batch_size", PB_UINT32, .initial = 1}, {5, "crop_size", .type = PB_UINT32}, {6, "mirror", .type = PB_BOOL},
    {7, "rand_skip", .type = PB_UINT32}, {8, "shuffle", .type = PB_BOOL}, {9, "new_height", .type = PB_UINT32},
    {10, "new_width", .type = PB_UINT32}, {11, "is_color", PB_BOOL, .initial = 1},
    {12, "root_folder", .type = PB_STRING});
static const PbSchema infogain_loss_param = PB_SCHEMA("InfogainLossParameter",
    {1, "source", .type = PB_STRING}, {2, "axis", PB_INT32, .initial = 1});
static const PbSchema inner_product_param = PB_SCHEMA("InnerProductParameter",
    {1, "num_output", .type = PB_UINT32}, {2, "bias_term", PB_BOOL, .initial = 1},
    {3, "weight_filler", PB_MESSAGE, .message = &filler}, {4, "bias_filler", PB_MESSAGE, .message = &filler},
    {5, "axis", PB_INT32, .initial = 1}, {6, "transpose", .type = PB_BOOL});
static const PbSchema input_param = PB_SCHEMA("InputParameter",
    {1, "shape", PB_MESSAGE, .repeated = true, .message = &blob_shape});
static const PbSchema log_param = PB_SCHEMA("LogParameter",
    {1, "base", PB_FLOAT, .initial = -1}, {2, "scale", PB_FLOAT, .initial = 1}, {3, "shift", .type = PB_FLOAT});
static const PbSchema loss_param = PB_SCHEMA("LossParameter",
    {1, "ignore_label", .type = PB_INT32}, {2, "normalize", .type = PB_BOOL},
    {3, "normalization", PB_ENUM, .values = normalizations, .initial = 1});
static const PbSchema lrn_param = PB_SCHEMA("LRNParameter",
    {1, "local_size", PB_UINT32, .initial = 5}, {2, "alpha", PB_FLOAT, .initial = 1},
    {3, "beta", PB_FLOAT, .initial = 0.75}, {4, "norm_region", PB_ENUM, .values = norm_regions},
    {5, "k", PB_FLOAT, .initial = 1}, {6, "engine", .type = PB_IGNORED}, {7, "fuse_type", .type = PB_IGNORED},
    {8, "pooling_param", .type = PB_IGNORED});
static const PbSchema memory_data_param = PB_SCHEMA("MemoryDataParameter",
    {1, "batch_size", .type = PB_UINT32}, {2, "channels", .type = PB_UINT32}, {3, "height", .type = PB_UINT32},
    {4, "width", .type = PB_UINT32}, {5, "dim", PB_UINT32, .repeated = true});
static const PbSchema mvn_param = PB_SCHEMA("MVNParameter",
    {1, "normalize_variance", PB_BOOL, .initial = 1}, {2, "across_channels", .type = PB_BOOL},
    {3, "eps", PB_FLOAT, .initial = 1e-9});
static const PbSchema parameter_param = PB_SCHEMA("ParameterParameter",
    {1, "shape", PB_MESSAGE, .message = &blob_shape});
static const PbSchema pooling_param = PB_SCHEMA("PoolingParameter",
    {1, "pool", PB_ENUM, .values = pool_methods}, {2, "kernel_size", PB_UINT32, .repeated = true},
    {3, "stride", PB_UINT32, .repeated = true}, {4, "pad", PB_UINT32, .repeated = true},
    {5, "kernel_h", .type = PB_UINT32}, {6, "kernel_w", .type = PB_UINT32}, {7, "stride_h", .type = PB_UINT32},
    {8, "stride_w", .type = PB_UINT32}, {9, "pad_h", .type = PB_UINT32}, {10, "pad_w", .type = PB_UINT32},
    {11, "engine", .type = PB_IGNORED}, {12, "global_pooling", .type = PB_BOOL},
    {13, "#13", PB_UINT32, .repeated = true}, {13, "dilation", PB_UINT32, .repeated = true},
    {13, "round_mode", PB_ENUM, .values = round_modes}, {16, "axis", PB_INT32, .initial = 1});
static const PbSchema power_param = PB_SCHEMA("PowerParameter",
    {1, "power", PB_FLOAT, .initial = 1}, {2, "scale", PB_FLOAT, .initial = 1}, {3, "shift", .type = PB_FLOAT});
static const PbSchema prelu_param = PB_SCHEMA("PReLUParameter",
    {1, "filler", PB_MESSAGE, .message = &filler}, {2, "channel_shared", .type = PB_BOOL});
static const PbSchema recurrent_param = PB_SCHEMA("RecurrentParameter",
    {1, "num_output", .type = PB_UINT32}, {2, "weight_filler", PB_MESSAGE, .message = &filler},
    {3, "bias_filler", PB_MESSAGE, .message = &filler}, {4, "debug_info", .type = PB_BOOL},
    {5, "expose_hidden", .type = PB_BOOL});
static const PbSchema reduction_param = PB_SCHEMA("ReductionParameter",
    {1, "operation", PB_ENUM, .values = reductions, .initial = 1}, {2, "axis", .type = PB_INT32},
    {3, "coeff", PB_FLOAT, .initial = 1});
static const PbSchema relu_param = PB_SCHEMA("ReLUParameter",
    {1, "negative_slope", .type = PB_FLOAT}, {2, "engine", .type = PB_IGNORED});
static const PbSchema reshape_param = PB_SCHEMA("ReshapeParameter",
    {1, "shape", PB_MESSAGE, .message = &blob_shape}, {2, "axis", .type = PB_INT32},
    {3, "num_axes", PB_INT32, .initial = -1});
static const PbSchema scale_param = PB_SCHEMA("ScaleParameter",
    {1, "axis", PB_INT32, .initial = 1}, {2, "num_axes", PB_INT32, .initial = 1},
    {3, "filler", PB_MESSAGE, .message = &filler}, {4, "bias_term", .type = PB_BOOL},
    {5, "bias_filler", PB_MESSAGE, .message = &filler});
static const PbSchema sigmoid_param = PB_SCHEMA("SigmoidParameter", {1, "engine", .type = PB_IGNORED});
static const PbSchema slice_param = PB_SCHEMA("SliceParameter",
    {1, "slice_dim", PB_UINT32, .initial = 1}, {2, "slice_point", PB_UINT32, .repeated = true},
    {3, "axis", PB_INT32, .initial = 1});
static const PbSchema softmax_param = PB_SCHEMA("SoftmaxParameter",
    {1, "engine", .type = PB_IGNORED}, {2, "axis", PB_INT32, .initial = 1});
static const PbSchema spp_param = PB_SCHEMA("SPPParameter",
    {1, "pyramid_height", .type = PB_UINT32}, {2, "pool", PB_ENUM, .values = pool_methods},
    {6, "engine", .type = PB_IGNORED});
static const PbSchema swish_param = PB_SCHEMA("SwishParameter", {1, "beta", PB_FLOAT, .initial = 1});
static const PbSchema tanh_param = PB_SCHEMA("TanHParameter", {1, "engine", .type = PB_IGNORED});
static const PbSchema threshold_param = PB_SCHEMA("ThresholdParameter", {1, "threshold", .type = PB_FLOAT});
static const PbSchema tile_param = PB_SCHEMA("TileParameter",
    {1, "axis", PB_INT32, .initial = 1}, {2, "tiles", .type = PB_INT32});
static const PbSchema transform_param = PB_SCHEMA("TransformationParameter",
    {1, "scale", PB_FLOAT, .initial = 1}, {2, "mirror", .type = PB_BOOL}, {3, "crop_size", .type = PB_UINT32},
    {4, "mean_file", .type = PB_STRING}, {5, "mean_value", PB_FLOAT, .repeated = true},
    {6, "force_color", .type = PB_BOOL}, {7, "force_gray", .type = PB_BOOL});
static const PbSchema mergecrop_param = PB_SCHEMA("MergeCropParameter",
    {1, "forward", PB_BOOL, .repeated = true}, {2, "backward", PB_BOOL, .repeated = true},
    {3, "operation", PB_ENUM, .values = merge_operations});

/* ---- Layers, nets and solvers ---- */

static const PbSchema layer = PB_SCHEMA("LayerParameter",
    {1, "name", .type = PB_STRING}, {2, "type", .type = PB_STRING}, {3, "bottom", PB_STRING, .repeated = true},
    {4, "top", PB_STRING, .repeated = true}, {5, "loss_weight", PB_FLOAT, .repeated = true},
    {6, "param", PB_MESSAGE, .repeated = true, .message = &param_spec},
    {7, "blobs", PB_MESSAGE, .repeated = true, .message = &caffe_blob_schema},
    {8, "include", PB_MESSAGE, .repeated = true, .message = &state_rule},
    {9, "exclude", PB_MESSAGE, .repeated = true, .message = &state_rule}, {10, "phase", PB_ENUM, .values = phases},
    {11, "propagate_down", PB_BOOL, .repeated = true}, {12, "bottom_data_type", .type = PB_IGNORED},
    {13, "compute_data_type", .type = PB_IGNORED}, {14, "top_data_type", .type = PB_IGNORED},
    {16, "bottom_quantizer", .type = PB_IGNORED}, {17, "top_quantizer", .type = PB_IGNORED},
    {18, "net_quantizer", .type = PB_IGNORED}, {19, "blobs_quantizer", .type = PB_IGNORED},
    {20, "autotune", .type = PB_IGNORED}, {95, "device", .type = PB_IGNORED},
    {96, "bottom_shared_index", .type = PB_IGNORED}, {97, "top_shared_index", .type = PB_IGNORED},
    {149, "affinity_param", .type = PB_IGNORED}, {150, "moe_param", .type = PB_IGNORED},
    {151, "noise_param", .type = PB_IGNORED}, {102, "accuracy_param", PB_MESSAGE, .message = &accuracy_param},
    {103, "argmax_param", PB_MESSAGE, .message = &argmax_param},
    {139, "batch_norm_param", PB_MESSAGE, .message = &batch_norm_param},
    {141, "bias_param", PB_MESSAGE, .message = &bias_param}, {148, "#148", .type = PB_BYTES},
    {148, "clip_param", PB_MESSAGE, .message = &clip_param},
    {104, "concat_param", PB_MESSAGE, .message = &concat_param},
    {105, "contrastive_loss_param", PB_MESSAGE, .message = &contrastive_loss_param},
    {106, "convolution_param", PB_MESSAGE, .message = &convolution_param},
    {144, "crop_param", PB_MESSAGE, .message = &crop_param}, {107, "data_param", PB_MESSAGE, .message = &data_param},
    {108, "dropout_param", PB_MESSAGE, .message = &dropout_param},
    {109, "dummy_data_param", PB_MESSAGE, .message = &dummy_data_param},
    {110, "eltwise_param", PB_MESSAGE, .message = &eltwise_param},
    {140, "elu_param", PB_MESSAGE, .message = &elu_param}, {137, "embed_param", PB_MESSAGE, .message = &embed_param},
    {111, "exp_param", PB_MESSAGE, .message = &exp_param},
    {135, "flatten_param", PB_MESSAGE, .message = &flatten_param}, {112, "hdf5_data_param", .type = PB_IGNORED},
    {113, "hdf5_output_param", .type = PB_IGNORED}, {114, "hinge_loss_param", PB_MESSAGE, .message = &hinge_loss_param},
    {115, "image_data_param", PB_MESSAGE, .message = &image_data_param},
    {116, "infogain_loss_param", PB_MESSAGE, .message = &infogain_loss_param},
    {117, "inner_product_param", PB_MESSAGE, .message = &inner_product_param},
    {143, "input_param", PB_MESSAGE, .message = &input_param}, {134, "log_param", PB_MESSAGE, .message = &log_param},
    {101, "loss_param", PB_MESSAGE, .message = &loss_param}, {118, "lrn_param", PB_MESSAGE, .message = &lrn_param},
    {119, "memory_data_param", PB_MESSAGE, .message = &memory_data_param},
    {120, "mvn_param", PB_MESSAGE, .message = &mvn_param},
    {145, "parameter_param", PB_MESSAGE, .message = &parameter_param},
    {121, "pooling_param", PB_MESSAGE, .message = &pooling_param},
    {122, "power_param", PB_MESSAGE, .message = &power_param},
    {131, "prelu_param", PB_MESSAGE, .message = &prelu_param}, {130, "python_param", .type = PB_IGNORED},
    {146, "recurrent_param", PB_MESSAGE, .message = &recurrent_param},
    {136, "reduction_param", PB_MESSAGE, .message = &reduction_param},
    {123, "relu_param", PB_MESSAGE, .message = &relu_param},
    {133, "reshape_param", PB_MESSAGE, .message = &reshape_param},
    {142, "scale_param", PB_MESSAGE, .message = &scale_param},
    {124, "sigmoid_param", PB_MESSAGE, .message = &sigmoid_param},
    {126, "slice_param", PB_MESSAGE, .message = &slice_param},
    {125, "softmax_param", PB_MESSAGE, .message = &softmax_param},
    {132, "spp_param", PB_MESSAGE, .message = &spp_param}, {147, "swish_param", PB_MESSAGE, .message = &swish_param},
    {127, "tanh_param", PB_MESSAGE, .message = &tanh_param},
    {128, "threshold_param", PB_MESSAGE, .message = &threshold_param},
    {138, "tile_param", PB_MESSAGE, .message = &tile_param},
    {100, "transform_param", PB_MESSAGE, .message = &transform_param}, {129, "window_data_param", .type = PB_IGNORED},
    {148, "mergecrop_param", PB_MESSAGE, .message = &mergecrop_param});
static const PbSchema v1_layer = PB_SCHEMA("V1LayerParameter",
    {1, "layer", .type = PB_IGNORED}, {2, "bottom", PB_STRING, .repeated = true},
    {3, "top", PB_STRING, .repeated = true}, {4, "name", .type = PB_STRING}, {5, "type", PB_ENUM, .values = v1_types},
    {6, "blobs", PB_MESSAGE, .repeated = true, .message = &caffe_blob_schema},
    {7, "blobs_lr", PB_FLOAT, .repeated = true}, {8, "weight_decay", PB_FLOAT, .repeated = true},
    {32, "include", PB_MESSAGE, .repeated = true, .message = &state_rule},
    {33, "exclude", PB_MESSAGE, .repeated = true, .message = &state_rule},
    {35, "loss_weight", PB_FLOAT, .repeated = true}, {1001, "param", PB_STRING, .repeated = true},
    {1002, "blob_share_mode", PB_ENUM, .repeated = true, .values = share_modes},
    {27, "accuracy_param", PB_MESSAGE, .message = &accuracy_param},
    {23, "argmax_param", PB_MESSAGE, .message = &argmax_param},
    {9, "concat_param", PB_MESSAGE, .message = &concat_param},
    {40, "contrastive_loss_param", PB_MESSAGE, .message = &contrastive_loss_param},
    {10, "convolution_param", PB_MESSAGE, .message = &convolution_param},
    {11, "data_param", PB_MESSAGE, .message = &data_param},
    {12, "dropout_param", PB_MESSAGE, .message = &dropout_param},
    {26, "dummy_data_param", PB_MESSAGE, .message = &dummy_data_param},
    {24, "eltwise_param", PB_MESSAGE, .message = &eltwise_param}, {41, "exp_param", PB_MESSAGE, .message = &exp_param},
    {13, "hdf5_data_param", .type = PB_IGNORED}, {14, "hdf5_output_param", .type = PB_IGNORED},
    {29, "hinge_loss_param", PB_MESSAGE, .message = &hinge_loss_param},
    {15, "image_data_param", PB_MESSAGE, .message = &image_data_param},
    {16, "infogain_loss_param", PB_MESSAGE, .message = &infogain_loss_param},
    {17, "inner_product_param", PB_MESSAGE, .message = &inner_product_param},
    {42, "loss_param", PB_MESSAGE, .message = &loss_param}, {18, "lrn_param", PB_MESSAGE, .message = &lrn_param},
    {22, "memory_data_param", PB_MESSAGE, .message = &memory_data_param},
    {34, "mvn_param", PB_MESSAGE, .message = &mvn_param}, {19, "pooling_param", PB_MESSAGE, .message = &pooling_param},
    {21, "power_param", PB_MESSAGE, .message = &power_param}, {30, "relu_param", PB_MESSAGE, .message = &relu_param},
    {38, "sigmoid_param", PB_MESSAGE, .message = &sigmoid_param},
    {31, "slice_param", PB_MESSAGE, .message = &slice_param},
    {39, "softmax_param", PB_MESSAGE, .message = &softmax_param},
    {37, "tanh_param", PB_MESSAGE, .message = &tanh_param},
    {25, "threshold_param", PB_MESSAGE, .message = &threshold_param},
    {36, "transform_param", PB_MESSAGE, .message = &transform_param}, {20, "window_data_param", .type = PB_IGNORED});
const PbSchema caffe_net_schema = PB_SCHEMA("NetParameter",
    {1, "name", .type = PB_STRING}, {2, "layers", PB_MESSAGE, .repeated = true, .message = &v1_layer},
    {3, "input", PB_STRING, .repeated = true}, {4, "input_dim", PB_INT32, .repeated = true},
    {5, "force_backward", .type = PB_BOOL}, {6, "state", PB_MESSAGE, .message = &net_state},
    {7, "debug_info", .type = PB_BOOL}, {8, "input_shape", PB_MESSAGE, .repeated = true, .message = &blob_shape},
    {100, "layer", PB_MESSAGE, .repeated = true, .message = &layer}, {42, "data_type", .type = PB_IGNORED},
    {80, "quantizer", .type = PB_IGNORED}, {81, "reduced_memory_inference", .type = PB_IGNORED},
    {82, "autotune", .type = PB_IGNORED});
const PbSchema caffe_solver_schema = PB_SCHEMA("SolverParameter",
    {1, "train_net", .type = PB_STRING}, {2, "test_net", PB_STRING, .repeated = true},
    {3, "test_iter", PB_INT32, .repeated = true}, {4, "test_interval", .type = PB_INT32},
    {5, "base_lr", .type = PB_FLOAT}, {6, "display", .type = PB_INT32}, {7, "max_iter", .type = PB_INT32},
    {8, "lr_policy", .type = PB_STRING}, {9, "gamma", .type = PB_FLOAT}, {10, "power", .type = PB_FLOAT},
    {11, "momentum", .type = PB_FLOAT}, {12, "weight_decay", .type = PB_FLOAT}, {13, "stepsize", .type = PB_INT32},
    {14, "snapshot", .type = PB_INT32}, {15, "snapshot_prefix", .type = PB_STRING},
    {16, "snapshot_diff", .type = PB_BOOL}, {17, "solver_mode", PB_ENUM, .values = solver_modes, .initial = 1},
    {18, "device_id", .type = PB_INT32}, {19, "test_compute_loss", .type = PB_BOOL},
    {20, "random_seed", PB_INT64, .initial = -1}, {21, "train_net_param", PB_MESSAGE, .message = &caffe_net_schema},
    {22, "test_net_param", PB_MESSAGE, .repeated = true, .message = &caffe_net_schema},
    {23, "debug_info", .type = PB_BOOL}, {24, "net", .type = PB_STRING},
    {25, "net_param", PB_MESSAGE, .message = &caffe_net_schema}, {26, "train_state", PB_MESSAGE, .message = &net_state},
    {27, "test_state", PB_MESSAGE, .repeated = true, .message = &net_state},
    {28, "snapshot_after_train", PB_BOOL, .initial = 1}, {29, "regularization_type", PB_STRING, .initial_text = "L2"},
    {30, "solver_type", PB_ENUM, .values = solver_types}, {31, "delta", PB_FLOAT, .initial = 1e-8},
    {32, "test_initialization", PB_BOOL, .initial = 1}, {33, "average_loss", PB_INT32, .initial = 1},
    {34, "stepvalue", PB_INT32, .repeated = true}, {35, "clip_gradients", PB_FLOAT, .initial = -1},
    {36, "iter_size", PB_INT32, .initial = 1},
    {37, "snapshot_format", PB_ENUM, .values = snapshot_formats, .initial = 1},
    {38, "rms_decay", PB_FLOAT, .initial = 0.99}, {39, "momentum2", PB_FLOAT, .initial = 0.999},
    {40, "type", PB_STRING, .initial_text = "SGD"}, {41, "layer_wise_reduce", PB_BOOL, .initial = 1},
    {42, "weights", PB_STRING, .repeated = true}, {18, "device", .type = PB_IGNORED},
    {43, "data_type", .type = PB_IGNORED});
const PbSchema caffe_state_schema = PB_SCHEMA("SolverState",
    {1, "iter", .type = PB_INT32}, {2, "learned_net", .type = PB_STRING},
    {3, "history", PB_MESSAGE, .repeated = true, .message = &caffe_blob_schema}, {4, "current_step", .type = PB_INT32});

static const PbSchema saved_layer = PB_SCHEMA("LayerParameter",
    {1, "name", .type = PB_STRING}, {7, "blobs", PB_MESSAGE, .repeated = true, .message = &caffe_blob_schema});
static const PbSchema saved_v1_layer = PB_SCHEMA("V1LayerParameter",
    {1, "layer", .type = PB_IGNORED}, {4, "name", .type = PB_STRING},
    {6, "blobs", PB_MESSAGE, .repeated = true, .message = &caffe_blob_schema});
const PbSchema caffe_weights_schema = PB_SCHEMA("NetParameter",
    {2, "layers", PB_MESSAGE, .repeated = true, .message = &saved_v1_layer},
    {100, "layer", PB_MESSAGE, .repeated = true, .message = &saved_layer});
/* clang-format on */
