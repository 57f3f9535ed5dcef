/* DeepCL's key=value arguments. */
#include "compat/deepcl.h"

#include <ctype.h>
#include <string.h>

enum { HELP_BYTES = 4096 };

static bool set_key(Cli *cli, const Option *key, const char *value) {
    if (key->text) {
        *key->text = value;
        return true;
    }
    bool parsed = key->integer ? parse_integer(value, key->integer) : parse_real(value, key->real);
    double number = key->integer ? (double)*key->integer : *key->real, high = key->high != 0 ? key->high : INT32_MAX;
    if (parsed && number >= key->low && number <= high)
        return true;
    cli_usage_error(cli, "%s takes a %snumber from %.10g to %.10g, not '%s'", key->name, key->integer ? "whole " : "",
                    key->low, high, value);
    return false;
}

static bool parse_key(Cli *cli, const Option *keys, const char *word) {
    size_t length = strcspn(word, "=");
    if (!word[length]) {
        cli_usage_error(cli, "arguments are key=value, not '%s'", word);
        return false;
    }
    for (const Option *key = keys; key->name; key++)
        if (strlen(key->name) == length && strncmp(key->name, word, length) == 0)
            return set_key(cli, key, word + length + 1);
    cli_usage_error(cli, "there is no key '%.*s'", (int)length, word);
    return false;
}

bool deepcl_parse_keys(Cli *cli, const Option *keys, const char *example) {
    char help[HELP_BYTES] = "Keys:";
    for (const Option *key = keys; key->name; key++) {
        size_t used = strlen(help);
        (void)snprintf(help + used, sizeof help - used, "\n  %-24s%s", key->name, key->help);
    }
    const Usage usage = {
        .synopsis = "key=value ... [options]", .details = help, .examples = example, .max_operands = -1};
    if (!cli_parse(cli, &usage))
        return false;
    for (int i = 0; i < cli->operands.count; i++)
        if (!parse_key(cli, keys, cli->operands.at[i]))
            return false;
    return true;
}

/* DeepCL takes these words in either case. */
static bool is_word(const char *value, const char *word) {
    while (*word && tolower((unsigned char)*value) == *word) {
        value++;
        word++;
    }
    return !*value && !*word;
}

int deepcl_choice(Cli *cli, const char *key, const char *value, const char *const *choices) {
    char list[256] = "";
    for (int i = 0; choices[i]; i++) {
        if (is_word(value, choices[i]))
            return i;
        size_t used = strlen(list);
        (void)snprintf(list + used, sizeof list - used, "%s%s",
                       i == 0           ? ""
                       : choices[i + 1] ? ", "
                                        : " or ",
                       choices[i]);
    }
    cli_usage_error(cli, "%s is %s, not '%s'", key, list, value);
    return -1;
}

bool deepcl_is_well(const Cli *cli) {
    return !tn_error(cli->context) && cli->status == EXIT_DONE;
}
