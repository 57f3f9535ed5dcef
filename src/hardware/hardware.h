/* Hardware as data: the instructions that multiply, and the cards that offer them. Only this folder, and the spellings
 * in kernels/dialects, name a vendor. */
#ifndef TENON_HARDWARE_HARDWARE_H
#define TENON_HARDWARE_HARDWARE_H

#include <stdbool.h>
#include <stdint.h>

/* What an instruction multiplies. Sums are in f32, or for PLAIN operands of f64, in f64. BYTES are an unsigned A and a
 * signed B, with sums in i32. */
typedef enum Operands {
    OPERANDS_PLAIN,
    OPERANDS_TF32,
    OPERANDS_BF16,
    OPERANDS_F16,
    OPERANDS_BYTES,
    OPERANDS_COUNT
} Operands;

/* Who issues an instruction together, which settles the tile pieces around it. */
typedef enum Scope {
    SCOPE_CORE,      /* a CPU core, on vector registers */
    SCOPE_ITEM,      /* one work-item */
    SCOPE_SUB_GROUP, /* a sub-group, each of whose lanes holds a fragment of the operands */
    SCOPE_WARP_GROUP /* several sub-groups, from local memory, while they go on with other work */
} Scope;

/* How tiles reach local memory. */
typedef enum Staging { STAGING_NONE, STAGING_REGISTERS, STAGING_ASYNC } Staging;

/* How a fragment leaves local memory. */
typedef enum Load {
    LOAD_RUNS,     /* each lane reads its own runs of neighbouring elements */
    LOAD_MATRICES, /* the sub-group reads four matrices of 8 lines by 16 bytes at once */
    LOAD_BLOCK     /* the sub-group reads a contiguous block, whose words are dealt out to the lanes in turn */
} Load;

/* Where element `e` of lane `l` lies, as C expressions. A's cells are (m, k), B's (n, k) and D's (m, n). */
typedef struct Layout {
    const char *row, *column;
    int elements;
    int run; /* of elements that are neighbours in a row */
    Load load;
} Layout;

/* D[m, n] += A[m, k] B[n, k] */
typedef struct Instruction {
    const char *name; /* unique together with `operands` */
    Operands operands;
    Scope scope;
    Staging staging;
    int m, n, k, lanes;
    Layout a, b, d;
    const char *spelling;   /* a statement on a and b, which are vectors of uint, and on d, a vector of float */
    const char *options;    /* for the compiler, or NULL */
    int registers;          /* that those options give a work-item, or 0 */
    bool only_along_k;      /* it can't transpose an operand whose neighbours in memory differ in M or N */
    bool result_is_operand; /* the elements of neighbouring D fragments, in order, make up an A fragment */
    bool widens_halves;     /* a 16-bit element that is loaded alone takes a whole register */
    bool sums_in_f16;       /* within one step of the main loop */
} Instruction;

/* How a vendor's compiler spells what OpenCL C 1.2 lacks. */
typedef struct Dialect {
    const char *source, *options;
    bool runs_on_later_cards;
    bool waits_for_groups; /* it spells the reads and writes by which work-groups wait for each other */
} Dialect;

/* Rates are multiply-adds in a cycle of one compute unit. */
typedef struct Offer {
    const char *name;
    int rates[OPERANDS_COUNT]; /* 0 for operands that the card doesn't take */
} Offer;

enum { MOST_OFFERS = 3 };

/* A family of devices, named after one member. */
typedef struct Card {
    const char *name, *title;
    const Dialect *dialect;     /* NULL if it has nothing beyond OpenCL C */
    int lanes;                  /* of a sub-group */
    int registers;              /* of 32 bits, that a work-item can have without spilling */
    int spare_registers;        /* that its compiler wants beyond a tile's own, most in an epilogue */
    int group_size;             /* the most work-items */
    int local_kib;              /* that any driver lets a work-group have, */
    int most_local_kib;         /* and that some do, beyond what they report */
    int unit_registers;         /* of a compute unit */
    int unit_local_kib;         /* likewise */
    int reported_for_each_unit; /* compute units that the driver counts for each of these */
    int compute_units;          /* of the member that gives the name */
    int memory_bytes_per_cycle; /* for each compute unit */
    bool converts_pairs;        /* between f32 and two 16-bit reals, in one instruction */
    bool is_timed;              /* its tiles were chosen on the card, so short runs needn't rule large ones out */
    Offer offers[MOST_OFFERS];  /* the best first */
} Card;

/* These give NULL past the end, or for what there is none of. */
const Instruction *instruction_at(int row);
const Instruction *instruction_find(const char *name, Operands operands);
int instruction_row(const Instruction *instruction);
const Card *card_at(int row);
const Card *card_find(const char *name);
/* The card's rate for an instruction; 0 if it doesn't offer that. */
int card_rate(const Card *card, const Instruction *instruction);

/* What a driver tells of a device. */
typedef struct Identity {
    const char *name, *vendor;
    bool is_cpu;
    int nvidia_capability; /* such as 90; else 0 */
    int intel_sub_group;   /* the least size; else 0 */
    bool has_intel_matrix, has_vnni;
} Identity;
/* Never NULL: an unknown GPU gets a modest description. */
const Card *card_identify(const Identity *identity);

static inline bool uses_matrix_units(const Instruction *instruction) {
    return instruction->scope >= SCOPE_SUB_GROUP;
}

static inline const char *operands_name(Operands operands) {
    return (const char *const[]){"plain", "tf32", "bf16", "f16", "bytes"}[operands];
}

#endif
