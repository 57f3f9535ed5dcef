/* Reads and writes weights.dat. Numbers are taken as they lie, so the host must be little-endian. */
#include "formats/deepcl/file.h"

#include "api/context.h"
#include "base/os.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "ClCn"
#define NETDEF_KEY "netDef="
#define EXTENSION_MARK "TenonExtension1"
enum { VERSION = 3, OLD_VERSION = 1, MAX_TEXT = 800, MAX_SIDE = 1 << 16 };

typedef struct Header {
    char magic[4];
    int32_t version, epoch, batch, correct;
    float loss, annealed_rate;
    char text[964];
    /* DeepCL never reads this far. */
    char mark[sizeof EXTENSION_MARK];
    int32_t members, shape[3];
} Header;
_Static_assert(sizeof(Header) == DEEPCL_HEADER_BYTES, "the header has no padding");

static bool is_stored(const tn_params *params, int index) {
    return tn_params_role(params, index) != TN_ROLE_STATE;
}

/* ---- Reading ---- */

bool deepcl_recognize(const unsigned char *data, size_t size) {
    return size >= strlen(MAGIC) && memcmp(data, MAGIC, strlen(MAGIC)) == 0;
}

static tn_status read_extension(const Header *header, tn_deepcl_state *state, Error *error) {
    if (memcmp(header->mark, EXTENSION_MARK, sizeof header->mark) != 0)
        return TN_OK;
    bool is_sound = header->members >= 1 && header->members <= DEEPCL_MAX_MEMBERS;
    state->members = header->members;
    for (int i = 0; header->shape[0] != 0 && i < 3; i++) {
        state->shape.at[state->shape.count++] = header->shape[i];
        is_sound &= header->shape[i] >= 1 && header->shape[i] <= MAX_SIDE;
    }
    return is_sound ? TN_OK : error_set(error, TN_ERROR_FORMAT, "the end of the header is damaged");
}

static tn_status read_header(const Header *header, DeepclFile *file, Error *error) {
    if (header->version != VERSION && header->version != OLD_VERSION)
        return error_set(error, TN_ERROR_UNSUPPORTED, "this is version %d of DeepCL's format, and Tenon reads 1 and 3",
                         (int)header->version);
    if (!memchr(header->text, 0, sizeof header->text) || strncmp(header->text, NETDEF_KEY, strlen(NETDEF_KEY)) != 0)
        return error_set(error, TN_ERROR_FORMAT, "byte 28: the header lacks its \"" NETDEF_KEY "\"");
    if (header->epoch < 0 || header->batch < 0)
        return error_set(error, TN_ERROR_FORMAT, "byte 8: the epoch or the batch is negative");
    const char *netdef = header->text + strlen(NETDEF_KEY), *rest = strstr(netdef, " trainFile=");
    memcpy(file->netdef, netdef, rest ? (size_t)(rest - netdef) : strlen(netdef));
    file->state = (tn_deepcl_state){sizeof file->state, header->epoch, header->batch, header->correct,
                                    header->loss,       .scale = 1,    .members = 1};
    file->is_normalized = header->version == VERSION;
    return read_extension(header, &file->state, error);
}

tn_status deepcl_parse(const unsigned char *data, size_t size, DeepclFile *file, Error *error) {
    Header header;
    float normalization[2];
    *file = (DeepclFile){0};
    if (!deepcl_recognize(data, size))
        return error_set(error, TN_ERROR_FORMAT, "not a DeepCL weights file, which starts with \"" MAGIC "\"");
    if (size < sizeof header + sizeof normalization || size % sizeof(float) != 0)
        return error_set(error, TN_ERROR_FORMAT, "the file is cut short, at %zu bytes", size);
    memcpy(&header, data, sizeof header);
    memcpy(normalization, data + sizeof header, sizeof normalization);
    if (read_header(&header, file, error))
        return error->status;
    size_t start = sizeof header + (file->is_normalized ? sizeof normalization : 0);
    file->weights = data + start;
    file->weight_count = (int64_t)((size - start) / sizeof(float));
    if (!file->is_normalized)
        return TN_OK;
    file->state.translate = normalization[0];
    file->state.scale = normalization[1];
    if (!isfinite(normalization[0]) || !isfinite(normalization[1]) || normalization[1] <= 0)
        return error_set(error, TN_ERROR_FORMAT,
                         "byte 1024: the normalisation is not finite, or its scale not positive");
    return TN_OK;
}

tn_status deepcl_fill(const DeepclFile *file, tn_params *params) {
    tn_context *context = tn_params_context(params);
    int64_t needed = 0;
    for (int i = 0; i < tn_params_count(params); i++)
        needed += is_stored(params, i) ? tn_size(tn_params_array(params, i)) : 0;
    if (needed != file->weight_count)
        return error_set(context_error(context), TN_ERROR_FORMAT,
                         "the file has %lld weights, but its net needs %lld on this input: it was trained on images "
                         "of another shape, or is cut short",
                         (long long)file->weight_count, (long long)needed);
    const unsigned char *next = file->weights;
    size_t scope = tn_scope_begin(context);
    for (int i = 0; i < tn_params_count(params); i++) {
        tn_array *param = tn_params_array(params, i);
        size_t bytes = is_stored(params, i) ? (size_t)tn_size(param) * sizeof(float) : 0;
        if (bytes && tn_type(param) == TN_F32)
            tn_write(param, next, bytes);
        else if (bytes)
            tn_assign(param, tn_from_data(context, TN_F32, tn_shape(param), next, bytes));
        next += bytes;
    }
    tn_scope_end(context, scope);
    return tn_error(context);
}

/* The context's error, if there is one or the arguments are wrong. `known` receives `state`. */
static tn_status check_call(const tn_params *params, bool are_given, const tn_deepcl_state *state,
                            tn_deepcl_state *known) {
    if (!params)
        return TN_ERROR_ARGUMENT;
    Error *error = context_error(tn_params_context(params));
    if (!are_given || !state)
        error_set(error, TN_ERROR_ARGUMENT, "weights.dat: the netdef, the state or the path is NULL");
    copy_versioned(known, sizeof *known, state, error);
    known->members = known->members > 1 ? known->members : 1;
    return error->status;
}

static tn_status take_file(const DeepclFile *file, tn_params *params, const char *netdef, tn_deepcl_state *state) {
    Error *error = context_error(tn_params_context(params));
    if (strcmp(file->netdef, netdef) != 0)
        return error_set(error, TN_ERROR_FORMAT, "its netdef is '%s', not '%s'", file->netdef, netdef);
    if (file->state.members != state->members)
        return error_set(error, TN_ERROR_FORMAT, "it holds a multinet of %d, not of %d", (int)file->state.members,
                         (int)state->members);
    tn_deepcl_state before = *state;
    *state = file->state;
    state->size = before.size;
    state->shape = state->shape.count ? state->shape : before.shape;
    if (!file->is_normalized) {
        state->translate = before.translate;
        state->scale = before.scale;
    }
    return deepcl_fill(file, params);
}

tn_status tn_deepcl_load(tn_params *params, const char *netdef, tn_deepcl_state *state, const char *path) {
    tn_deepcl_state known = {0};
    tn_status status = check_call(params, netdef && path, state, &known);
    if (status)
        return status;
    Error *error = context_error(tn_params_context(params));
    MappedFile mapped;
    DeepclFile file;
    if (os_map_file(path, &mapped, error))
        return error->status;
    if (!deepcl_parse(mapped.data, mapped.size, &file, error) && !take_file(&file, params, netdef, &known))
        memcpy(state, &known, known.size < sizeof known ? known.size : sizeof known);
    os_unmap_file(&mapped);
    return error_prefix(error, "%s", path);
}

/* ---- Writing ---- */

static Header header_for(const char *netdef, const tn_deepcl_state *state) {
    Header header = {.version = VERSION,
                     .epoch = state->epoch,
                     .batch = state->batch,
                     .correct = state->correct,
                     .loss = (float)state->loss,
                     .mark = EXTENSION_MARK,
                     .members = state->members};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    (void)snprintf(header.text, sizeof header.text, NETDEF_KEY "%s", netdef);
    bool fits = state->shape.count == 3;
    for (int i = 0; fits && i < 3; i++)
        fits = state->shape.at[i] >= 1 && state->shape.at[i] <= MAX_SIDE;
    for (int i = 0; fits && i < 3; i++)
        header.shape[i] = (int32_t)state->shape.at[i];
    return header;
}

static void write_floats(AtomicFile *file, tn_array *param) {
    size_t bytes = (size_t)tn_size(param) * sizeof(float), scope = tn_scope_begin(tn_context_of(param));
    void *values = malloc(bytes + 1);
    if (!values)
        error_out_of_memory(context_error(tn_context_of(param)));
    else if (!tn_read(tn_type(param) == TN_F32 ? param : tn_cast(param, TN_F32), values, bytes))
        atomic_file_write(file, values, bytes);
    free(values);
    tn_scope_end(tn_context_of(param), scope);
}

tn_status deepcl_write(const tn_params *params, const char *netdef, const tn_deepcl_state *state, const char *path) {
    tn_deepcl_state known = {0};
    tn_status status = check_call(params, netdef && path, state, &known);
    if (status)
        return status;
    Error *error = context_error(tn_params_context(params));
    if (strlen(NETDEF_KEY) + strlen(netdef) > MAX_TEXT)
        return error_set(error, TN_ERROR_ARGUMENT, "%s: the file has room for a netdef of %d characters", path,
                         MAX_TEXT - (int)strlen(NETDEF_KEY));
    AtomicFile *file = atomic_file_open(path, error);
    if (!file)
        return error->status;
    Header header = header_for(netdef, &known);
    float normalization[] = {(float)known.translate, known.scale == 0 ? 1 : (float)known.scale};
    atomic_file_write(file, &header, sizeof header);
    atomic_file_write(file, normalization, sizeof normalization);
    for (int i = 0; i < tn_params_count(params) && !error->status; i++)
        if (is_stored(params, i))
            write_floats(file, tn_params_array(params, i));
    if (!error->status)
        return atomic_file_commit(file, error);
    atomic_file_discard(file);
    return error->status;
}
