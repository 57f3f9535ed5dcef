/* JSON in file headers: cJSON, with limits, exact numbers, and room for names that aren't UTF-8. */
#ifndef TENON_SAFETENSORS_JSON_H
#define TENON_SAFETENSORS_JSON_H

#include "base/text.h"
#include "tenon/array.h"

#include <cjson/cJSON.h>

enum { JSON_MAX_VALUES = 1500000 };

/* NULL, with TN_ERROR_FORMAT, if the text is malformed or has too many values. `what` names it in that message. */
cJSON *json_parse(const char *text, size_t length, const char *what, Error *error);

/* Appends `text` as valid UTF-8: each byte B that isn't becomes the private character U+F700 + B. */
void utf8_protect(Text *out, const char *text);
/* The reverse, in place. Returns the new length. */
size_t utf8_restore(char *text, size_t length);

/* A number that reads back exactly, or null if it isn't finite. */
cJSON *json_real(double value);
cJSON *json_reals(const double *values, int64_t count);
cJSON *json_dims(tn_dims dims);
/* Adds `value` to an object, or frees it. False if either is NULL or memory runs out. */
bool json_add(cJSON *object, const char *key, cJSON *value);
/* Likewise, as a string of JSON text, since safetensors metadata holds only strings. */
bool json_add_printed(cJSON *object, const char *key, cJSON *value);

/* Whether the item is a whole number from 0 to 2^53. */
bool json_count(const cJSON *item, int64_t *count);
/* Whether the item is a list of at most TN_MAX_RANK such numbers. */
bool json_to_dims(const cJSON *item, tn_dims *dims);

#endif
