/* Trains a net to predict a text's next character, and scores it on the last tenth, which training never sees. */
#ifndef TENON_EXAMPLES_CHARACTERS_H
#define TENON_EXAMPLES_CHARACTERS_H

#include "example.h"

#include <math.h>

#define MAX_TEXT_BYTES (1 << 24) /* the rest of a longer file is left out */
#define REPORTS 20

typedef struct Recipe {
    /* Maps characters, [batch, time], to the logits of the next ones, [batch, time, alphabet]. */
    tn_array *(*net)(tn_params *params, tn_array *characters, int64_t alphabet);
    int64_t batch, time, steps;
    double rate;
} Recipe;

typedef struct Corpus {
    tn_array *characters; /* numbered from 0, in order of first appearance */
    int64_t alphabet, split;
} Corpus;

static inline Corpus read_corpus(tn_context *context, const char *path) {
    Corpus corpus = {0};
    FILE *file = fopen(path, "rb");
    unsigned char *text = malloc(MAX_TEXT_BYTES);
    size_t length = file && text ? fread(text, 1, MAX_TEXT_BYTES, file) : 0;
    int64_t numbers[256] = {0};
    for (size_t i = 0; i < length; i++) {
        if (!numbers[text[i]])
            numbers[text[i]] = ++corpus.alphabet;
        text[i] = (unsigned char)(numbers[text[i]] - 1);
    }
    corpus.characters = tn_cast(tn_from_data(context, TN_U8, TN_DIMS((int64_t)length), text, length), TN_I32);
    corpus.split = (int64_t)(length - length / 10);
    free(text);
    if (file)
        (void)fclose(file);
    return corpus;
}

/* The loss, in nats, at each place of the passages that begin at `starts`, [batch, 1]. */
static inline tn_array *surprise(const Recipe *recipe, tn_params *params, Corpus corpus, tn_array *starts) {
    tn_array *places = tn_add(starts, tn_arange(tn_params_context(params), TN_I32, recipe->time));
    tn_array *logits = recipe->net(params, tn_gather(corpus.characters, places, 0), corpus.alphabet);
    tn_array *next = tn_gather(corpus.characters, tn_add_scalar(places, 1), 0);
    tn_array *losses = tn_cross_entropy(tn_reshape(logits, TN_DIMS(-1, corpus.alphabet)), tn_reshape(next, TN_DIMS(-1)),
                                        &(tn_loss_options){.reduction = TN_REDUCE_NONE});
    return tn_reshape(losses, tn_shape(places));
}

static inline void train(const Recipe *recipe, tn_params *params, Corpus corpus) {
    tn_context *context = tn_params_context(params);
    tn_optimizer *adamw = tn_optimizer_create(params, "adamw", recipe->rate);
    tn_optimizer_set_schedule(adamw, TN_SCHEDULE_ONE_CYCLE, recipe->steps, 0.1);
    tn_array *draws = tn_random_uniform(tn_params_keys(params, recipe->batch), TN_DIMS(recipe->batch, 1));
    tn_array *starts = tn_cast(tn_mul_scalar(draws, (double)(corpus.split - recipe->time)), TN_I32);
    tn_array *loss = tn_mean(surprise(recipe, params, corpus, starts), TN_NO_DIMS, false);
    tn_step *step = tn_step_create(context);
    tn_array *last_loss = tn_step_output(step, loss);
    tn_minimize(adamw, step, loss);
    for (int i = 1; i <= recipe->steps && tn_step_run(step) == TN_OK; i++)
        if (i % (1 + (recipe->steps - 1) / REPORTS) == 0)
            (void)fprintf(stderr, "step %d: %.3f bits per character\n", i, tn_item(last_loss) / log(2));
    tn_optimizer_free(adamw);
}

/* Passages overlap by half, and only their second halves count, so that every prediction has some context. */
static inline double bits_per_character(const Recipe *recipe, tn_params *params, Corpus corpus) {
    tn_context *context = tn_params_context(params);
    int64_t half = recipe->time / 2, length = tn_size(corpus.characters), first = corpus.split - half - 1;
    tn_params_begin(params, false);
    tn_array *offset = tn_zeros(context, TN_I32, TN_NO_DIMS), *total = tn_zeros(context, TN_F32, TN_DIMS(2));
    tn_array *rows = tn_reshape(tn_arange(context, TN_I32, recipe->batch), TN_DIMS(-1, 1));
    tn_array *starts = tn_add(tn_add_scalar(tn_mul_scalar(rows, (double)half), (double)first), offset);
    tn_array *last_start = tn_scalar_like(starts, (double)(length - recipe->time - 1));
    tn_array *losses =
        tn_slice(surprise(recipe, params, corpus, tn_minimum(starts, last_start)), 1, half, INT64_MAX, 1);
    tn_array *counted = tn_cast(tn_less_equal(starts, last_start), TN_F32);
    tn_array *sums[] = {tn_sum(tn_mul(tn_mean(losses, TN_DIMS(1), true), counted), TN_DIMS(0), false),
                        tn_sum(counted, TN_DIMS(0), false)};
    tn_step *step = tn_step_create(context);
    tn_step_assign(step, total, tn_add(total, tn_concat(sums, 2, 0)));
    tn_step_assign(step, offset, tn_add_scalar(offset, (double)(recipe->batch * half)));
    for (int64_t at = first; at < length && tn_error(context) == TN_OK; at += recipe->batch * half)
        tn_step_run(step);
    float nats_and_count[2] = {0, 1};
    tn_read(total, nats_and_count, sizeof nats_and_count);
    return nats_and_count[0] / nats_and_count[1] / log(2);
}

/* The whole program: FILE [STEPS] */
static inline int model_characters(Recipe recipe, int argc, char **argv) {
    if (argc == 3)
        recipe.steps = strtol(argv[2], NULL, 10);
    if (argc < 2 || argc > 3 || recipe.steps < 1) {
        (void)fprintf(stderr, "usage: %s FILE [STEPS]\n", argv[0]);
        return 2;
    }
    tn_context *context = open_device();
    Corpus corpus = read_corpus(context, argv[1]);
    if (corpus.split < 10 * recipe.time) {
        (void)fprintf(stderr, "error: %s can't be read, or is too short to learn from\n", argv[1]);
        tn_close(context);
        return 1;
    }
    tn_params *params = tn_params_create(context, 1);
    train(&recipe, params, corpus);
    double bits = bits_per_character(&recipe, params, corpus);
    tn_params_free(params);
    return finish(context, "bits per character", bits);
}

#endif
