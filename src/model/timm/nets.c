/* The architectures that are covered. In timm, a name alone decides a net's structure. */
#include "base/integer.h"
#include "base/text.h"
#include "model/timm/timm.h"

#include <string.h>

#define SCALED(WIDTH, DEPTH) .width_scale = (WIDTH), .depth_scale = (DEPTH)
#define VIT(BLOCKS, WIDTH, HEADS, PATCH, SIZE)                                                                         \
    &timm_vit, {BLOCKS}, .width = (WIDTH), .groups = (HEADS), .patch = (PATCH), .size = (SIZE)

static const TimmNet NETS[] = {
    {"resnet18", &timm_resnet, .blocks = {2, 2, 2, 2}},
    {"resnet34", &timm_resnet, .blocks = {3, 4, 6, 3}},
    {"resnet26", &timm_resnet, {2, 2, 2, 2}, .width = 64, .groups = 1},
    {"resnet50", &timm_resnet, {3, 4, 6, 3}, .width = 64, .groups = 1},
    {"resnet101", &timm_resnet, {3, 4, 23, 3}, .width = 64, .groups = 1},
    {"resnet152", &timm_resnet, {3, 8, 36, 3}, .width = 64, .groups = 1},
    {"wide_resnet50_2", &timm_resnet, {3, 4, 6, 3}, .width = 128, .groups = 1},
    {"resnext50_32x4d", &timm_resnet, {3, 4, 6, 3}, .width = 4, .groups = 32},
    {"mobilenetv2_050", &timm_mobilenet_v2, SCALED(0.5, 1)},
    {"mobilenetv2_100", &timm_mobilenet_v2, SCALED(1, 1)},
    {"mobilenetv2_140", &timm_mobilenet_v2, SCALED(1.4, 1)},
    {"mobilenetv3_small_100", &timm_mobilenet_v3_small, SCALED(1, 1)},
    {"mobilenetv3_large_100", &timm_mobilenet_v3_large, SCALED(1, 1)},
    {"efficientnet_b0", &timm_efficientnet, SCALED(1, 1)},
    {"efficientnet_b1", &timm_efficientnet, SCALED(1, 1.1)},
    {"efficientnet_b2", &timm_efficientnet, SCALED(1.1, 1.2)},
    {"efficientnet_b3", &timm_efficientnet, SCALED(1.2, 1.4)},
    {"efficientnet_b4", &timm_efficientnet, SCALED(1.4, 1.8)},
    {"convnext_atto", &timm_convnext, {2, 2, 6, 2}, .width = 40, .has_conv_mlp = true},
    {"convnext_femto", &timm_convnext, {2, 2, 6, 2}, .width = 48, .has_conv_mlp = true},
    {"convnext_pico", &timm_convnext, {2, 2, 6, 2}, .width = 64, .has_conv_mlp = true},
    {"convnext_nano", &timm_convnext, {2, 2, 8, 2}, .width = 80, .has_conv_mlp = true},
    {"convnext_tiny", &timm_convnext, {3, 3, 9, 3}, .width = 96},
    {"convnext_small", &timm_convnext, {3, 3, 27, 3}, .width = 96},
    {"convnext_base", &timm_convnext, {3, 3, 27, 3}, .width = 128},
    {"vit_tiny_patch16_224", VIT(12, 192, 3, 16, 224)},
    {"vit_small_patch16_224", VIT(12, 384, 6, 16, 224)},
    {"vit_small_patch32_224", VIT(12, 384, 6, 32, 224)},
    {"vit_base_patch16_224", VIT(12, 768, 12, 16, 224)},
    {"vit_base_patch32_224", VIT(12, 768, 12, 32, 224)},
};

const TimmNet *timm_find(const char *name, Error *error) {
    for (int i = 0; i < COUNT_OF(NETS); i++)
        if (strcmp(name, NETS[i].name) == 0)
            return &NETS[i];
    Arena arena = {0};
    Text names = {.arena = &arena};
    for (int i = 0; i < COUNT_OF(NETS); i++)
        text_printf(&names, "%s%s", i ? ", " : "", NETS[i].name);
    error_set(error, TN_ERROR_UNSUPPORTED, "the architecture '%.100s' is not covered; these are: %s", name,
              text_string(&names));
    arena_free(&arena);
    return NULL;
}
