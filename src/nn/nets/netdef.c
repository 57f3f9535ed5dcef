#include "nn/nets/netdef.h"

#include "base/integer.h"
#include "tenon/nn.h"

#include <stdlib.h>
#include <string.h>

#define MAX_LENGTH 65536
#define MAX_LAYERS 4096
#define MAX_NUMBER 16777216
#define SHOWN_AROUND 40
#define SHOWN_OF_TOKEN 60
#define QUOTED(number) #number
#define TEXT_OF(number) QUOTED(number)

static tn_array *identity(tn_array *x) {
    return x;
}

static tn_array *elu(tn_array *x) {
    return tn_elu(x, 1);
}

static tn_array *leaky_relu(tn_array *x) {
    return tn_leaky_relu(x, 0.01);
}

static const Activation ACTIVATIONS[] = {
    {"relu", tn_relu},         {"elu", elu},
    {"tanh", tn_tanh},         {"sigmoid", tn_sigmoid},
    {"linear", identity},      {"gelu", tn_gelu},
    {"silu", tn_silu},         {"relu6", tn_relu6},
    {"leakyrelu", leaky_relu}, {"scaledtanh", tn_scaled_tanh},
};

/* ---- Messages ---- */

/* Copies a span with one printable character for each byte, so that the pointer lines up. */
static void copy_printable(char *out, const char *text, Span span) {
    for (size_t i = span.start; i < span.end; i++)
        *out++ = (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
    *out = '\0';
}

tn_status netdef_blame(Error *error, tn_status status, const char *text, Span token, const char *cause) {
    if (token.end > token.start + SHOWN_OF_TOKEN)
        token.end = token.start + SHOWN_OF_TOKEN;
    size_t length = strlen(text);
    Span shown = {token.start > SHOWN_AROUND ? token.start - SHOWN_AROUND : 0,
                  token.end + SHOWN_AROUND < length ? token.end + SHOWN_AROUND : length};
    char word[SHOWN_OF_TOKEN + 1], line[SHOWN_OF_TOKEN + 2 * SHOWN_AROUND + 1], pointer[SHOWN_OF_TOKEN + 1] = "^";
    copy_printable(word, text, token);
    copy_printable(line, text, shown);
    memset(pointer, '^', token.end - token.start);
    return error_set(error, status, "netdef, column %d%s%s%s: %s\n  %s\n  %*s%s", (int)token.start + 1,
                     *word ? ", '" : "", word, *word ? "'" : "", cause, line, (int)(token.start - shown.start), "",
                     pointer);
}

/* ---- One token ---- */

/* The unread part of a word. */
typedef struct Word {
    const char *at, *end;
    bool too_large;
} Word;

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* Reads `expected`, in either case, if it comes next. */
static bool take(Word *word, const char *expected) {
    const char *at = word->at;
    for (; *expected; expected++, at++)
        if (at == word->end || (*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at) != *expected)
            return false;
    word->at = at;
    return true;
}

static bool is_word(Word word, const char *expected) {
    return take(&word, expected) && word.at == word.end;
}

static bool take_number(Word *word, int64_t *number) {
    const char *start = word->at;
    for (*number = 0; word->at < word->end && is_digit(*word->at); word->at++)
        *number = min64(*number * 10 + (*word->at - '0'), MAX_NUMBER + 1);
    word->too_large = word->too_large || *number > MAX_NUMBER;
    return word->at > start;
}

static const Activation *activation_named(Word word) {
    for (int i = 0; i < COUNT_OF(ACTIVATIONS); i++)
        if (is_word(word, ACTIVATIONS[i].name))
            return &ACTIVATIONS[i];
    return NULL;
}

/* The readers below return what is wrong, or NULL. */

static const char UNKNOWN_LAYER[] = "unknown layer; layers look like 8c5z, 16c3zs2, mp2, ap2, gap, bn, relu, tanh, "
                                    "drop0.3, rt2, rp24, res(...) and 10n";

/* K, then z and sS in either order. */
static const char *read_window(Word *word, Layer *layer) {
    if (!take_number(word, &layer->size))
        return UNKNOWN_LAYER;
    layer->padded = take(word, "z");
    if (take(word, "s") && (!take_number(word, &layer->stride) || layer->stride == 0))
        return "s must be followed by a stride of at least 1";
    layer->padded = layer->padded || take(word, "z");
    return layer->size ? NULL : "the size must be at least 1";
}

static const char *read_dropout(Word *word, Layer *layer) {
    take(word, "out");
    layer->kind = word->at == word->end ? LAYER_UNSCALED_DROPOUT : LAYER_DROPOUT;
    if (layer->kind == LAYER_UNSCALED_DROPOUT)
        return NULL;
    int64_t digits = 0, unit = 1;
    bool zero = take(word, "0");
    if (take(word, "."))
        for (; word->at < word->end && is_digit(*word->at) && unit < INT64_C(1000000000000000); word->at++, unit *= 10)
            digits = digits * 10 + (*word->at - '0');
    layer->rate = (double)digits / (double)unit;
    return word->at == word->end && (zero || unit > 1) ? NULL : "the rate must be a fraction under 1, as in drop0.3";
}

static const char *read_weighted(Word *word, Layer *layer) {
    layer->kind = take(word, "n") ? LAYER_DENSE : LAYER_CONV;
    if (layer->kind == LAYER_CONV && !take(word, "c"))
        return UNKNOWN_LAYER;
    if (layer->outputs == 0)
        return "a layer needs at least one output";
    return layer->kind == LAYER_CONV ? read_window(word, layer) : NULL;
}

static const char *read_layer_start(Word *word, Layer *layer) {
    static const struct {
        const char *name;
        LayerKind kind;
    } starts[] = {{"bn", LAYER_BATCH_NORM},
                  {"gap", LAYER_GLOBAL_AVG_POOL},
                  {"gmp", LAYER_GLOBAL_MAX_POOL},
                  {"flip", LAYER_FLIP},
                  {"mp", LAYER_MAX_POOL},
                  {"ap", LAYER_AVG_POOL},
                  {"rp", LAYER_CROP},
                  {"rt", LAYER_SHIFT}};
    if (take_number(word, &layer->outputs))
        return read_weighted(word, layer);
    if (take(word, "drop"))
        return read_dropout(word, layer);
    for (int i = 0; i < COUNT_OF(starts); i++) {
        if (!take(word, starts[i].name))
            continue;
        layer->kind = starts[i].kind;
        if (layer->kind == LAYER_MAX_POOL || layer->kind == LAYER_AVG_POOL)
            return read_window(word, layer);
        if ((layer->kind == LAYER_CROP || layer->kind == LAYER_SHIFT) && !take_number(word, &layer->size))
            return UNKNOWN_LAYER;
        return layer->kind == LAYER_CROP && layer->size == 0 ? "the size must be at least 1" : NULL;
    }
    return UNKNOWN_LAYER;
}

static const char *read_layer(Word word, Layer *layer) {
    layer->kind = LAYER_ACTIVATION;
    layer->activation = activation_named(word);
    if (layer->activation)
        return NULL;
    const char *fault = read_layer_start(&word, layer);
    if (fault)
        return fault;
    if (word.at != word.end)
        return UNKNOWN_LAYER;
    return word.too_large ? "numbers may be at most " TEXT_OF(MAX_NUMBER) : NULL;
}

/* ---- The string ---- */

typedef struct Parser {
    Netdef *netdef;
    Error *error;
    size_t at;
    int depth;
    tn_status status;
} Parser;

static bool fail(Parser *parser, Span token, const char *cause) {
    parser->status = netdef_blame(parser->error, TN_ERROR_FORMAT, parser->netdef->text, token, cause);
    return false;
}

static char peek(Parser *parser) {
    while (is_space(parser->netdef->text[parser->at]))
        parser->at++;
    return parser->netdef->text[parser->at];
}

static bool accept(Parser *parser, char expected) {
    bool found = peek(parser) == expected;
    parser->at += found;
    return found;
}

static Span next_character(Parser *parser) {
    size_t length = peek(parser) != '\0';
    return (Span){parser->at, parser->at + length};
}

/* Reads up to one of `stops`, and leaves out the spaces at either end. */
static Span read_span(Parser *parser, const char *stops) {
    const char *text = parser->netdef->text;
    Span span = next_character(parser);
    span.end = parser->at += strcspn(text + span.start, stops);
    while (span.end > span.start && is_space(text[span.end - 1]))
        span.end--;
    return span;
}

static Word word_of(const Parser *parser, Span span) {
    return (Word){parser->netdef->text + span.start, parser->netdef->text + span.end, false};
}

static bool append(Parser *parser, Layer layer) {
    if (parser->netdef->count == MAX_LAYERS)
        return fail(parser, layer.token, "a net may have at most " TEXT_OF(MAX_LAYERS) " layers");
    parser->netdef->layers[parser->netdef->count++] = layer;
    return true;
}

/* Only convolutions and dense layers have options; DeepCL ignores those of other layers. */
static bool apply_option(Parser *parser, Span span, Layer *layer, Layer *follower) {
    Word word = word_of(parser, span);
    bool conv = layer->kind == LAYER_CONV;
    if (span.start == span.end || (!conv && layer->kind != LAYER_DENSE))
        return true;
    if (activation_named(word))
        *follower = (Layer){LAYER_ACTIVATION, span, .in_braces = true, .activation = activation_named(word)};
    else if (is_word(word, "nobias"))
        layer->unbiased = true;
    else if (conv && (is_word(word, "z") || is_word(word, "padzeros")))
        layer->padded = true;
    else if (conv && memchr(word.at, '=', span.end - span.start))
        parser->netdef->has_idle_option = true;
    else
        return fail(parser, span,
                    conv ? "unknown option; a convolution takes z, padzeros, nobias or an activation"
                         : "unknown option; a dense layer takes nobias or an activation");
    return true;
}

static bool parse_layer(Parser *parser, Span token) {
    Layer layer = {.token = token}, follower = {0};
    const char *fault = read_layer(word_of(parser, token), &layer);
    if (fault)
        return fail(parser, token, fault);
    Span brace = next_character(parser);
    if (accept(parser, '{')) {
        do {
            if (!apply_option(parser, read_span(parser, ",}"), &layer, &follower))
                return false;
        } while (accept(parser, ','));
        if (!accept(parser, '}'))
            return fail(parser, brace, "this brace is never closed");
    }
    if (layer.padded && layer.size % 2 == 0)
        return fail(parser, token, "padding needs an odd size");
    return append(parser, layer) && (!follower.activation || append(parser, follower));
}

static bool parse_item(Parser *parser);

// NOLINTNEXTLINE(misc-no-recursion): NETDEF_MAX_DEPTH bounds it
static bool parse_sequence(Parser *parser) {
    do {
        if (!parse_item(parser))
            return false;
    } while (accept(parser, '-'));
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool parse_repeat(Parser *parser, Span token) {
    Word word = word_of(parser, token);
    int64_t times;
    if (!take_number(&word, &times) || word.at != word.end || times == 0)
        return fail(parser, token, "* must follow a count of at least 1");
    int first = parser->netdef->count;
    if (!parse_item(parser))
        return false;
    int64_t copies = (times - 1) * (parser->netdef->count - first);
    if (copies > MAX_LAYERS - parser->netdef->count)
        return fail(parser, token, "a net may have at most " TEXT_OF(MAX_LAYERS) " layers");
    for (int i = 0; i < copies; i++)
        append(parser, parser->netdef->layers[first + i]);
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool parse_group(Parser *parser, Span token, Span bracket) {
    bool residual = token.end > token.start;
    if (residual && !is_word(word_of(parser, token), "res"))
        return fail(parser, token, "only res, or a count with *, may come before a parenthesis");
    if ((residual && !append(parser, (Layer){.kind = LAYER_RESIDUAL_START, .token = token})) || !parse_sequence(parser))
        return false;
    if (!accept(parser, ')'))
        return peek(parser) ? fail(parser, next_character(parser), "expected - or )")
                            : fail(parser, bracket, "this parenthesis is never closed");
    return !residual || append(parser, (Layer){.kind = LAYER_RESIDUAL_END, .token = token});
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool parse_item(Parser *parser) {
    Span token = read_span(parser, "-*(){}"), next = next_character(parser);
    bool repeat = accept(parser, '*');
    if (!repeat && !accept(parser, '('))
        return token.end > token.start ? parse_layer(parser, token) : fail(parser, token, "a layer is missing here");
    if (parser->depth == NETDEF_MAX_DEPTH)
        return fail(parser, next, "repeats and parentheses may nest at most " TEXT_OF(NETDEF_MAX_DEPTH) " deep");
    parser->depth++;
    bool parsed = repeat ? parse_repeat(parser, token) : parse_group(parser, token, next);
    parser->depth--;
    return parsed;
}

static void check_order(Parser *parser) {
    const Layer *layers = parser->netdef->layers, *last = &layers[parser->netdef->count - 1];
    bool weighted = false;
    for (const Layer *layer = layers; layer <= last; layer++) {
        if (weighted && (layer->kind == LAYER_CROP || layer->kind == LAYER_SHIFT || layer->kind == LAYER_FLIP)) {
            fail(parser, layer->token, "rp, rt and flip must come before all layers with weights");
            return;
        }
        weighted = weighted || layer->kind == LAYER_CONV || layer->kind == LAYER_DENSE;
    }
    if (last->in_braces && last[-1].kind == LAYER_DENSE)
        fail(parser, last->token, "the last dense layer feeds the softmax, and takes no activation in braces");
}

tn_status netdef_parse(const char *text, Netdef *netdef, Error *error) {
    *netdef = (Netdef){.text = text};
    if (strlen(text) > MAX_LENGTH)
        return error_set(error, TN_ERROR_FORMAT, "a netdef may have at most " TEXT_OF(MAX_LENGTH) " characters");
    netdef->layers = malloc(MAX_LAYERS * sizeof *netdef->layers);
    if (!netdef->layers)
        return error_out_of_memory(error);
    Parser parser = {.netdef = netdef, .error = error};
    if (!parse_sequence(&parser))
        return parser.status;
    if (peek(&parser))
        fail(&parser, next_character(&parser), "expected - or the end");
    else
        check_order(&parser);
    return parser.status;
}

void netdef_free(Netdef *netdef) {
    free(netdef->layers);
    *netdef = (Netdef){0};
}
