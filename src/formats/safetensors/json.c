#include "formats/safetensors/json.h"

#include "base/number.h"

#include <math.h>

static size_t count_values(const char *text, size_t length) {
    size_t count = 1;
    bool in_string = false;
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '"')
            in_string = !in_string;
        else if (in_string)
            i += text[i] == '\\';
        else
            count += text[i] == ',' || text[i] == '[' || text[i] == '{';
    }
    return count;
}

cJSON *json_parse(const char *text, size_t length, const char *what, Error *error) {
    if (count_values(text, length) > JSON_MAX_VALUES) {
        error_set(error, TN_ERROR_FORMAT, "%s has more than %d values", what, JSON_MAX_VALUES);
        return NULL;
    }
    const char *end = text;
    cJSON *value = cJSON_ParseWithLengthOpts(text, length, &end, false);
    if (!value)
        error_set(error, TN_ERROR_FORMAT, "%s isn't valid JSON, at its byte %lld", what, (long long)(end - text));
    return value;
}

static bool stands_for_byte(const unsigned char *text) {
    return text[0] == 0xef && (text[1] == 0x9e || text[1] == 0x9f) && (text[2] & 0xc0) == 0x80;
}

/* The bytes in the well-formed character at `text`, or 0. */
static size_t character_length(const unsigned char *text) {
    unsigned lead = text[0];
    size_t length = lead < 0x80 ? 1 : lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf5 ? 4 : 0;
    unsigned low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < length; i++, low = 0x80, high = 0xbf)
        if (text[i] < low || text[i] > high)
            return 0;
    return length;
}

void utf8_protect(Text *out, const char *text) {
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        size_t length = stands_for_byte(next) ? 0 : character_length(next);
        const unsigned char substitute[] = {0xef, 0x9c | *next >> 6, 0x80 | (*next & 0x3f)};
        text_append(out, (const char *)(length ? next : substitute), length ? length : sizeof substitute);
        next += length ? length : 1;
    }
}

size_t utf8_restore(char *text, size_t length) {
    unsigned char *bytes = (unsigned char *)text;
    size_t kept = 0;
    for (size_t i = 0; i < length; i++) {
        bool substituted = i + 2 < length && stands_for_byte(bytes + i);
        bytes[kept++] = substituted ? (unsigned char)(bytes[i + 1] << 6 | (bytes[i + 2] & 0x3f)) : bytes[i];
        i += substituted ? 2 : 0;
    }
    return kept;
}

cJSON *json_real(double value) {
    return isfinite(value) ? cJSON_CreateRaw(number_text(value).text) : cJSON_CreateNull();
}

cJSON *json_reals(const double *values, int64_t count) {
    cJSON *list = cJSON_CreateArray();
    for (int64_t i = 0; list && i < count; i++)
        if (!cJSON_AddItemToArray(list, json_real(values[i]))) {
            cJSON_Delete(list);
            return NULL;
        }
    return list;
}

cJSON *json_dims(tn_dims dims) {
    double lengths[TN_MAX_RANK];
    for (int i = 0; i < dims.count; i++)
        lengths[i] = (double)dims.at[i];
    return cJSON_CreateDoubleArray(lengths, dims.count);
}

bool json_add(cJSON *object, const char *key, cJSON *value) {
    if (cJSON_AddItemToObject(object, key, value))
        return true;
    cJSON_Delete(value);
    return false;
}

bool json_add_printed(cJSON *object, const char *key, cJSON *value) {
    char *text = cJSON_PrintUnformatted(value);
    bool added = text && json_add(object, key, cJSON_CreateString(text));
    cJSON_free(text);
    cJSON_Delete(value);
    return added;
}

bool json_count(const cJSON *item, int64_t *count) {
    double value = cJSON_IsNumber(item) ? item->valuedouble : -1;
    if (!(value >= 0 && value <= 0x1p53 && value == floor(value)))
        return false;
    *count = (int64_t)value;
    return true;
}

bool json_to_dims(const cJSON *item, tn_dims *dims) {
    *dims = TN_NO_DIMS;
    if (!cJSON_IsArray(item))
        return false;
    for (const cJSON *length = item->child; length; length = length->next)
        if (dims->count == TN_MAX_RANK || !json_count(length, &dims->at[dims->count++]))
            return false;
    return true;
}
