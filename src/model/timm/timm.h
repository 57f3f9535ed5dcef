/* Pretrained models of timm: its nets, with its parameter names, and their configuration. */
#ifndef TENON_MODEL_TIMM_TIMM_H
#define TENON_MODEL_TIMM_TIMM_H

#include "base/error.h"
#include "tenon/model.h"

typedef struct Builder Builder;
typedef struct TimmNet TimmNet;

typedef struct TimmFamily {
    /* All but the head: images to [batch, features]. */
    tn_array *(*embed)(const Builder *builder, const TimmNet *net, tn_array *x);
    const char *head;  /* the last layer's name */
    const char *pool;  /* its `global_pool` */
    double body_share; /* of the head's learning rate */
} TimmFamily;

/* Each family reads its own fields. */
struct TimmNet {
    const char *name;
    const TimmFamily *family;
    int blocks[4];                   /* in each stage */
    int width;                       /* of the first stage; in a ResNet, of each group of a bottleneck, else 0 */
    int groups;                      /* of a convolution, or attention heads */
    int patch, size;                 /* of a ViT's images */
    bool has_conv_mlp;               /* in a ConvNeXt */
    double width_scale, depth_scale; /* of a MobileNet or EfficientNet */
};

extern const TimmFamily timm_resnet, timm_mobilenet_v2, timm_mobilenet_v3_small, timm_mobilenet_v3_large,
    timm_efficientnet, timm_convnext, timm_vit;

/* NULL, with an error that lists those that are covered, for any other architecture. */
const TimmNet *timm_find(const char *name, Error *error);

/* Takes the net's name, the preprocessing and the classes from a config.json. */
tn_status timm_read_config(tn_model *model, const char *path);
/* NULL unless the model is one of timm's. */
const TimmFamily *timm_family(const tn_model *model);

#endif
