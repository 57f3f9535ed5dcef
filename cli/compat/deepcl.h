/* What deepcl_train and deepcl_predict share. */
#ifndef TENON_CLI_COMPAT_DEEPCL_H
#define TENON_CLI_COMPAT_DEEPCL_H

#include "compat/gpu.h"

/* Parses key=value arguments, beside Tenon's own --options. `keys` is as for cli_parse, without flags or repeats; the
 * help of each ends with its default. False after --help or wrong usage. */
bool deepcl_parse_keys(Cli *cli, const Option *keys, const char *example);
/* The place of `value` in `choices`, which ends with NULL; -1 after saying that it is none of them. */
int deepcl_choice(Cli *cli, const char *key, const char *value, const char *const *choices);

/* Whether neither the context nor the command has failed. */
bool deepcl_is_well(const Cli *cli);

#endif
