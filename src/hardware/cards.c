/* The families of devices that the planner knows, and how a driver's words map to them. Rates are nominal. */
#include "base/integer.h"
#include "hardware/hardware.h"

#include <string.h>

extern const char skeleton_ptx[], skeleton_amdgcn[], skeleton_intel[], skeleton_khronos[];
static const Dialect ptx = {skeleton_ptx, NULL, true, true}, amdgcn = {skeleton_amdgcn, NULL, false, false},
                     intel = {skeleton_intel, NULL, false, false},
                     khronos = {skeleton_khronos, "-cl-std=CL3.0", false, false};

/* clang-format off */
#define FMA(rate) {"fma", {rate}}
#define HFMA(rate) {"hfma", {[OPERANDS_F16] = (rate)}}
#define UNITS(name, tf32, halves) {name, {0, tf32, halves, halves}}

/* A dialect's cards are in order of age. */
static const Card cards[] = {
    /*                                              lanes  registers  group  local KiB  a unit's:     units     memory pairs timed
     *                                                         spare          most      registers KiB reported */
    {"cpu", "Any CPU", NULL,                            1,  16,  0,   1,   0,   0,      0,   0,  1,   8,  3, false, false,
     {{"vectors", {16}}}},
    {"avx512vnni", "CPUs with AVX-512 VNNI", NULL,      1,  16,  0,   1,   0,   0,      0,   0,  1,   8,  3, false, false,
     {{"vnni", {[OPERANDS_BYTES] = 128}}, {"vectors", {16}}}},
    {"gpu", "Any GPU", NULL,                           32, 128, 32, 256,  32,   0,  65536,  64,  1,  16,  6, false, false,
     {FMA(64)}},
    {"sm_61", "NVIDIA Pascal and older", &ptx,         32, 255, 80, 512,  48,   0,  65536,  96,  1,  20,  9, false, false,
     {FMA(128)}},
    {"sm_75", "NVIDIA Turing", &ptx,                   32, 255, 80, 512,  48,   0,  65536,  64,  1,  40,  6, false, false,
     {{"mma75", {[OPERANDS_F16] = 256}}, FMA(64)}},
    {"sm_80", "NVIDIA A100", &ptx,                     32, 255, 24, 512,  48, 160,  65536, 164,  1, 108, 10, true,  false,
     {UNITS("mma", 512, 1024), FMA(64)}},
    {"sm_86", "NVIDIA Ampere and Ada", &ptx,           32, 255, 24, 512,  48,  96,  65536, 100,  1,  68,  6, true,  false,
     {UNITS("mma", 128, 256), FMA(128)}},
    {"sm_90", "NVIDIA Hopper", &ptx,                   32, 255, 24, 1024, 224, 224,  65536, 228,  1, 132, 19, true,  true,
     {UNITS("wgmma", 1024, 2048), UNITS("mma", 512, 1024), FMA(128)}},
    {"sm_120", "NVIDIA Blackwell", &ptx,               32, 255, 24, 512,  48,  96,  65536, 100,  1,  84,  4, true,  false,
     {UNITS("mma", 128, 256), FMA(128)}},
    {"gfx803", "AMD GCN 1 to 4", &amdgcn,              64, 256, 80, 256,  64,   0,  65536,  64,  1,  36,  5, false, false,
     {FMA(64)}},
    {"gfx906", "AMD Vega", &amdgcn,                    64, 256, 80, 256,  64,   0,  65536,  64,  1,  60,  8, false, false,
     {HFMA(128), FMA(64)}},
    {"gfx90a", "AMD CDNA 2", &amdgcn,                  64, 256, 40, 256,  64,   0, 131072,  64,  1, 104,  9, false, false,
     {UNITS("mfma", 0, 512), FMA(128)}},
    {"gfx942", "AMD CDNA 3", &amdgcn,                  64, 256, 40, 256,  64,   0, 131072,  64,  1, 304,  8, false, false,
     {UNITS("mfma", 512, 1024), FMA(128)}},
    {"gfx1030", "AMD RDNA 1 and 2", &amdgcn,           32, 256, 80, 256,  64,   0, 131072, 128,  1,  40,  6, false, false,
     {HFMA(256), FMA(128)}},
    {"gfx1100", "AMD RDNA 3", &amdgcn,                 32, 256, 64, 256,  64,   0, 196608, 128,  1,  48,  8, false, false,
     {UNITS("wmma3", 0, 512), FMA(256)}},
    {"gfx1201", "AMD RDNA 4", &amdgcn,                 32, 256, 64, 256,  64,   0, 196608, 128,  1,  32,  7, false, false,
     {UNITS("wmma4", 0, 1024), FMA(256)}},
    {"tgllp", "Intel UHD and Iris Xe", &intel,          8, 128, 44, 256,  64,   0, 114688,  64, 16,   6,  7, false, false,
     {HFMA(256), FMA(128)}},
    {"dg2", "Intel Arc A", &intel,                      8, 128, 44, 512,  64,   0, 131072, 128, 16,  32,  8, false, false,
     {UNITS("dpas8", 0, 2048), FMA(128)}},
    {"bmg", "Intel Arc B and Lunar Lake", &intel,      16, 128, 44, 512,  64,   0, 131072, 128,  8,  20,  8, false, false,
     {UNITS("dpas16", 1024, 2048), FMA(128)}},
    {"mali", "Arm Mali", &khronos,                     16,  64, 16, 256,  32,   0,  32768,  32,  1,  10,  4, false, false,
     {HFMA(128), FMA(64)}},
    {"adreno", "Qualcomm Adreno", &khronos,            64,  96, 24, 256,  32,   0,  49152,  32,  1,   6,  8, false, false,
     {HFMA(512), FMA(256)}},
};
/* clang-format on */

const Card *card_at(int row) {
    return row >= 0 && row < COUNT_OF(cards) ? &cards[row] : NULL;
}

const Card *card_find(const char *name) {
    for (int row = 0; row < COUNT_OF(cards); row++)
        if (!strcmp(cards[row].name, name))
            return &cards[row];
    return NULL;
}

int card_rate(const Card *card, const Instruction *instruction) {
    for (int i = 0; i < MOST_OFFERS && card->offers[i].name; i++)
        if (!strcmp(card->offers[i].name, instruction->name))
            return card->offers[i].rates[instruction->operands];
    return 0;
}

static const char *nvidia_card(const Identity *identity) {
    int capability = identity->nvidia_capability;
    /* The GTX 16 series is Turing without matrix units. */
    if (capability < 75 || strstr(identity->name, "GTX"))
        return "sm_61";
    if (capability == 80 || capability == 87 || capability / 10 == 10)
        return "sm_80";
    return capability < 80 ? "sm_75" : capability < 90 ? "sm_86" : capability == 90 ? "sm_90" : "sm_120";
}

const Card *card_identify(const Identity *identity) {
    /* The first word that the device's name or its vendor's holds. */
    static const char *const words[][2] = {
        {"gfx12", "gfx1201"}, {"gfx11", "gfx1100"}, {"gfx10", "gfx1030"}, {"gfx94", "gfx942"},
        {"gfx95", "gfx90a"},  {"gfx90a", "gfx90a"}, {"gfx9", "gfx906"},   {"navi", "gfx1030"},
        {"AMD", "gfx803"},    {"Mali", "mali"},     {"Adreno", "adreno"}, {"Advanced Micro Devices", "gfx803"}};
    if (identity->is_cpu)
        return card_find(identity->has_vnni ? "avx512vnni" : "cpu");
    if (identity->nvidia_capability)
        return card_find(nvidia_card(identity));
    if (identity->intel_sub_group)
        return card_find(identity->intel_sub_group > 8 ? "bmg" : identity->has_intel_matrix ? "dg2" : "tgllp");
    for (int i = 0; i < COUNT_OF(words); i++)
        if (strstr(identity->name, words[i][0]) || strstr(identity->vendor, words[i][0]))
            return card_find(words[i][1]);
    return card_find("gpu");
}
