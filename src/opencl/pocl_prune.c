/* Cuts a header of builtins down to those that a source names. A name keeps all of its overloads or none, so a source
 * either compiles to the same code or doesn't compile. */
#include "base/hash.h"
#include "base/text.h"
#include "opencl/pocl.h"

enum { FILTER_BITS = 1 << 16 };

/* A set of names, which may claim a few more. */
typedef struct Names {
    uint8_t bits[FILTER_BITS / 8];
} Names;

static bool is_name_character(char c) {
    return c == '_' || (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z');
}

/* Without its digits, since a macro may paste "vload" to a width. */
static uint64_t name_bit(const char *name, size_t length) {
    uint64_t hash = 0;
    for (size_t i = 0; i < length; i++)
        if (name[i] > '9')
            hash = hash * 131 + (unsigned char)name[i];
    return hash_mix(hash, 0) % FILTER_BITS;
}

static void collect_names(const char *source, Names *names) {
    for (const char *next = source; *next;) {
        size_t length = 0;
        while (is_name_character(next[length]))
            length++;
        uint64_t bit = name_bit(next, length);
        names->bits[bit / 8] |= (uint8_t)(1u << bit % 8);
        next += length ? length : 1;
    }
}

static bool is_wanted(const char *declaration, const Names *names) {
    const char *overloadable = strstr(declaration, "__ovld");
    const char *end = overloadable ? strchr(overloadable, '(') : NULL;
    if (!end)
        return true;
    while (!is_name_character(end[-1]))
        end--;
    const char *start = end;
    while (start > declaration && is_name_character(start[-1]))
        start--;
    uint64_t bit = name_bit(start, (size_t)(end - start));
    return names->bits[bit / 8] >> bit % 8 & 1 || *start == '_';
}

static const char *skip_blank(const char *next) {
    for (;;) {
        next += strspn(next, " \t\r\n");
        if (next[0] == '/' && next[1] == '/')
            next += strcspn(next, "\n");
        else if (next[0] == '/' && next[1] == '*' && strstr(next + 2, "*/"))
            next = strstr(next + 2, "*/") + 2;
        else
            return next;
    }
}

static size_t directive_length(const char *directive) {
    size_t length = strcspn(directive, "\n");
    while (directive[length] && directive[length - 1] == '\\')
        length += 1 + strcspn(directive + length + 1, "\n");
    return length;
}

const char *prune_builtins(const char *header, const char *source, Arena *arena) {
    Names names = {{0}};
    collect_names(source, &names);
    Text kept = {.arena = arena}, piece = {.arena = arena};
    for (const char *next = skip_blank(header); *next; next = skip_blank(next)) {
        bool is_directive = *next == '#';
        size_t length = is_directive ? directive_length(next) : strcspn(next, ";#") + 1;
        if (!is_directive && next[length - 1] != ';')
            return NULL;
        piece.length = 0;
        text_append(&piece, next, length);
        next += length;
        /* What the header includes has been included already. */
        if (is_directive ? !strstr(text_string(&piece), "#include") : is_wanted(text_string(&piece), &names)) {
            text_append(&kept, piece.data, piece.length);
            text_puts(&kept, "\n");
        }
    }
    return kept.failed || piece.failed ? NULL : text_string(&kept);
}
