/* A parameter set's entries and names. */
#include "nn/params.h"

#include "base/hash.h"
#include "nn/check.h"
#include "nn/init.h"

#include <stdio.h>
#include <stdlib.h>

tn_params *tn_params_create(tn_context *context, uint64_t seed) {
    if (!context)
        return NULL;
    tn_params *params = calloc(1, sizeof *params);
    if (!params) {
        error_out_of_memory(context_error(context));
        return NULL;
    }
    params->context = context;
    params->seed = seed;
    params->index.arena = &params->arena;
    params->pass.training = true;
    return params;
}

void tn_params_free(tn_params *params) {
    if (!params)
        return;
    tn_params_begin(params, false);
    for (int i = 0; i < params->count; i++) {
        free(params->entries[i].name);
        tn_release(params->entries[i].array);
    }
    free(params->entries);
    arena_free(&params->arena);
    free(params);
}

tn_context *tn_params_context(const tn_params *params) {
    return params ? params->context : NULL;
}

tn_dtype params_real_type(const tn_params *params) {
    return tn_get_precision(params->context) == TN_PRECISION_FP64 ? TN_F64 : TN_F32;
}

/* ---- The table ---- */

static bool make_room(tn_params *params) {
    if (params->count < params->capacity)
        return true;
    int capacity = params->capacity ? 2 * params->capacity : 16;
    Entry *entries = realloc(params->entries, (size_t)capacity * sizeof *entries);
    if (!entries)
        return false;
    params->entries = entries;
    params->capacity = capacity;
    return true;
}

/* The two texts joined, which the caller frees. */
static char *join(tn_params *params, const char *head, const char *tail) {
    if (!tail) {
        nn_fail(params->context, "a parameter's name is NULL");
        return NULL;
    }
    size_t size = strlen(head) + strlen(tail) + 1;
    char *name = malloc(size);
    if (name)
        (void)snprintf(name, size, "%s%s", head, tail);
    else
        error_out_of_memory(context_error(params->context));
    return name;
}

/* Takes over `name`. */
static tn_array *append(tn_params *params, char *name, tn_array *array, tn_role role) {
    if (array && make_room(params) && names_set(&params->index, name, params->count)) {
        params->entries[params->count++] = (Entry){name, tn_keep(array), role, .rate = 1, .decay = 1};
        return array;
    }
    if (array)
        error_out_of_memory(context_error(params->context));
    free(name);
    return NULL;
}

static bool exceeds_limit(const tn_params *params, const char *name, tn_dims shape) {
    double size = 1;
    for (int axis = 0; axis < shape.count; axis++)
        size *= (double)shape.at[axis];
    if (params->limit == 0 || size <= (double)params->limit)
        return false;
    error_set(context_error(params->context), TN_ERROR_FORMAT,
              "parameter '%s' of shape %s is larger than the file that should hold it", name, dims_text(shape).text);
    return true;
}

/* Takes over `name`. */
static tn_array *find_or_create(tn_params *params, char *name, tn_role role, tn_dtype dtype, tn_dims shape,
                                tn_init init) {
    if (!name)
        return NULL;
    tn_array *found = tn_params_array(params, tn_params_find(params, name));
    if (!found && exceeds_limit(params, name, shape))
        return append(params, name, NULL, role);
    if (!found)
        return append(params, name, init_array(params->context, dtype, shape, init, hash_string(params->seed, name)),
                      role);
    if (!dims_equal(tn_shape(found), shape))
        found = nn_fail(params->context, "parameter '%s' has shape %s, but shape %s is needed here", name,
                        dims_text(tn_shape(found)).text, dims_text(shape).text);
    free(name);
    return found;
}

/* ---- Creating ---- */

static tn_array *create_prefixed(tn_params *params, const char *name, tn_role role, tn_dims shape, tn_init init) {
    if (!params || params->refused_depth)
        return NULL;
    if (shape.count < 0 || shape.count > TN_MAX_RANK)
        return nn_fail(params->context, "a parameter can't have %d axes", shape.count);
    return find_or_create(params, join(params, params->prefix, name), role, params_real_type(params), shape, init);
}

tn_array *tn_param(tn_params *params, const char *name, tn_dims shape, tn_init init) {
    return create_prefixed(params, name, TN_ROLE_TRAINABLE, shape, init);
}

tn_array *tn_buffer(tn_params *params, const char *name, tn_dims shape, double value) {
    return create_prefixed(params, name, TN_ROLE_BUFFER, shape, (tn_init){TN_INIT_CONSTANT, value, 0});
}

tn_array *params_state(tn_params *params, const char *kind, const char *name, tn_dtype dtype, tn_dims shape,
                       double value) {
    return find_or_create(params, join(params, kind, name), TN_ROLE_STATE, dtype, shape,
                          (tn_init){TN_INIT_CONSTANT, value, 0});
}

static const char *objection_to_adding(const tn_params *params, const char *name, const tn_array *array, tn_role role) {
    if (!tn_is_stored(array) || tn_context_of(array) != params->context)
        return "is not a stored array of this context";
    if ((unsigned)role > TN_ROLE_STATE)
        return "has an unknown role";
    if (role == TN_ROLE_TRAINABLE && !nn_is_real(array))
        return "can't be trained, as it holds integers";
    return tn_params_find(params, name) >= 0 ? "is in the set already" : NULL;
}

tn_array *tn_params_add(tn_params *params, const char *name, tn_array *stored, tn_role role) {
    char *full_name = params && !params->refused_depth ? join(params, params->prefix, name) : NULL;
    if (!full_name)
        return NULL;
    const char *objection = objection_to_adding(params, full_name, stored, role);
    if (objection)
        stored = nn_fail(params->context, "params_add: '%s' %s", full_name, objection);
    return append(params, full_name, stored, role);
}

void tn_params_enter(tn_params *params, const char *name, int index) {
    if (!params)
        return;
    size_t length = strlen(params->prefix), room = sizeof params->prefix - length;
    int added = -1;
    if (name && params->depth < MAX_PREFIX_DEPTH && !params->refused_depth)
        added = index < 0 ? snprintf(params->prefix + length, room, "%s.", name)
                          : snprintf(params->prefix + length, room, "%s.%d.", name, index);
    if (added >= 0 && (size_t)added < room) {
        params->prefix_lengths[params->depth++] = length;
        return;
    }
    params->prefix[length] = '\0';
    params->refused_depth++;
    nn_fail(params->context, "a layer's name is NULL, or makes a prefix of over %d parts or %d bytes", MAX_PREFIX_DEPTH,
            (int)sizeof params->prefix - 1);
}

void tn_params_leave(tn_params *params) {
    if (params && params->refused_depth)
        params->refused_depth--;
    else if (params && params->depth)
        params->prefix[params->prefix_lengths[--params->depth]] = '\0';
    else
        nn_fail(tn_params_context(params), "params_leave: no prefix was entered");
}

void tn_params_set_init(tn_params *params, tn_init init) {
    if (params)
        params->init = init;
}

/* ---- Entries ---- */

static const Entry *entry_at(const tn_params *params, int index) {
    static const Entry none = {.role = TN_ROLE_STATE};
    return params && index >= 0 && index < params->count ? &params->entries[index] : &none;
}

int tn_params_count(const tn_params *params) {
    return params ? params->count : 0;
}

int tn_params_find(const tn_params *params, const char *name) {
    return params && name ? names_find(&params->index, name) : -1;
}

const char *tn_params_name(const tn_params *params, int index) {
    return entry_at(params, index)->name;
}

tn_array *tn_params_array(const tn_params *params, int index) {
    return entry_at(params, index)->array;
}

tn_role tn_params_role(const tn_params *params, int index) {
    return entry_at(params, index)->role;
}

bool tn_params_learns(const tn_params *params, int index) {
    const Entry *entry = entry_at(params, index);
    return entry->role == TN_ROLE_TRAINABLE && !entry->frozen;
}

static Entry *entry_of(const tn_params *params, const tn_array *array) {
    for (int i = 0; i < params->count; i++)
        if (params->entries[i].array == array)
            return &params->entries[i];
    return NULL;
}

bool params_is_frozen(const tn_params *params, const tn_array *array) {
    const Entry *entry = entry_of(params, array);
    return entry && entry->frozen;
}

void params_mark_folded(tn_params *params, const tn_array *mean) {
    Entry *entry = entry_of(params, mean);
    if (entry)
        entry->folded = true;
}

bool params_is_folded(const tn_params *params, const tn_array *mean) {
    const Entry *entry = entry_of(params, mean);
    return entry && entry->folded;
}

static bool matches(const Entry *entry, const char *pattern) {
    const char *name = entry->name, *after_star = NULL, *star_reach = NULL;
    if (!pattern || entry->role == TN_ROLE_STATE)
        return false;
    while (*pattern || (*name && *name != '.')) {
        if (*pattern == '*') {
            after_star = ++pattern;
            star_reach = name;
        } else if (*pattern && *pattern == *name) {
            pattern++;
            name++;
        } else if (after_star && *star_reach) {
            pattern = after_star;
            name = ++star_reach;
        } else {
            return false;
        }
    }
    return true;
}

int tn_params_freeze(tn_params *params, const char *pattern, bool frozen) {
    int matched = 0;
    for (int i = 0; i < tn_params_count(params); i++) {
        if (matches(&params->entries[i], pattern)) {
            params->entries[i].frozen = frozen;
            matched++;
        }
    }
    return matched;
}

int tn_params_set_multipliers(tn_params *params, const char *pattern, double rate, double decay) {
    int matched = 0;
    for (int i = 0; i < tn_params_count(params); i++) {
        Entry *entry = &params->entries[i];
        if (matches(entry, pattern)) {
            entry->rate = rate;
            entry->decay = decay;
            matched++;
        }
    }
    return matched;
}

/* Goes through the host, so that the sets may be on different devices. */
static tn_status copy_entry(tn_params *target, Entry entry) {
    Error *error = context_error(target->context);
    tn_array *copy = find_or_create(target, join(target, "", entry.name), entry.role, tn_type(entry.array),
                                    tn_shape(entry.array), (tn_init){.kind = TN_INIT_CONSTANT});
    if (!copy)
        return error->status;
    size_t bytes = (size_t)tn_size(copy) * tn_dtype_size(tn_type(copy));
    void *data = malloc(bytes + 1);
    if (!data)
        return error_out_of_memory(error);
    tn_context *source = tn_context_of(entry.array);
    size_t mark = tn_scope_begin(source);
    tn_status status = tn_read(tn_cast(entry.array, tn_type(copy)), data, bytes);
    tn_scope_end(source, mark);
    status = status == TN_OK ? tn_write(copy, data, bytes) : error_set(error, status, "%s", tn_error_message(source));
    free(data);
    return status;
}

tn_status tn_params_copy(tn_params *target, const tn_params *source) {
    if (!target || !source) {
        nn_fail(tn_params_context(target ? target : source), "params_copy: a null handle was given");
        return TN_ERROR_ARGUMENT;
    }
    tn_status status = TN_OK;
    for (int i = 0; status == TN_OK && i < source->count; i++)
        if (source->entries[i].role != TN_ROLE_STATE)
            status = copy_entry(target, source->entries[i]);
    return status;
}
