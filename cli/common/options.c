/* Option parsing, and the help that is printed from the same tables. */
#include "common/cli.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HELP_COLUMN = 26, OPTION_LISTS = 4 };

bool parse_integer(const char *text, int64_t *value) {
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && !*end && !errno;
}

bool parse_real(const char *text, double *value) {
    char *end;
    *value = strtod(text, &end);
    return end != text && !*end && isfinite(*value);
}

bool parse_shape(const char *text, tn_dims *shape) {
    shape->count = 0;
    while (shape->count < TN_MAX_RANK - 1 && isdigit((unsigned char)*text)) {
        char *end;
        int64_t length = strtoll(text, &end, 10);
        if (length < 1 || length > INT32_MAX)
            return false;
        shape->at[shape->count++] = length;
        if (*end != 'x' && *end != ',')
            return !*end;
        text = end + 1;
    }
    return false;
}

static void print_lines(const char *lines, int first_indent, int indent) {
    for (int spaces = first_indent; *lines; spaces = indent) {
        int length = (int)strcspn(lines, "\n");
        printf("%*s%.*s\n", spaces, "", length, lines);
        lines += length + (lines[length] == '\n');
    }
}

static void print_help(const Cli *cli, const Usage *usage, const Option *const *lists) {
    printf("%s.\n\nUsage: %s %s\n", cli->purpose, cli->command, usage->synopsis ? usage->synopsis : "[options]");
    if (usage->details) {
        putchar('\n');
        print_lines(usage->details, 0, 0);
    }
    puts("\nOptions:");
    for (int i = 0; i < OPTION_LISTS; i++)
        for (const Option *option = lists[i]; option && option->name; option++) {
            int used = printf("  --%s %s", option->name, option->value ? option->value : "");
            print_lines(option->help, used < HELP_COLUMN ? HELP_COLUMN - used : 1, HELP_COLUMN);
        }
    if (usage->examples) {
        puts("\nExamples:");
        print_lines(usage->examples, 2, 2);
    }
}

static const Option *find_option(const Option *const *lists, const char *name, size_t length) {
    for (int i = 0; i < OPTION_LISTS; i++)
        for (const Option *option = lists[i]; option && option->name; option++)
            if (strlen(option->name) == length && strncmp(option->name, name, length) == 0)
                return option;
    return NULL;
}

static bool set_number(Cli *cli, const Option *option, const char *text) {
    const char *kind = option->integer ? "a whole number" : "a number";
    bool parsed = option->integer ? parse_integer(text, option->integer) : parse_real(text, option->real);
    double value = option->integer ? (double)*option->integer : *option->real;
    if (parsed && value >= option->low && (option->high == 0 || value <= option->high))
        return true;
    if (option->high == 0)
        cli_usage_error(cli, "--%s takes %s of at least %.10g, not '%s'", option->name, kind, option->low, text);
    else
        cli_usage_error(cli, "--%s takes %s from %.10g to %.10g, not '%s'", option->name, kind, option->low,
                        option->high, text);
    return false;
}

static bool set_option(Cli *cli, const Option *option, char *value) {
    if (option->integer || option->real)
        return set_number(cli, option, value);
    if (option->text)
        *option->text = value;
    else
        option->repeated->at[option->repeated->count++] = value;
    return true;
}

/* Parses the option at `*index`, and moves that past its value. */
static bool parse_option(Cli *cli, const Option *const *lists, int *index) {
    char *word = cli->arguments.at[*index], *equals = strchr(word, '=');
    int length = (int)strcspn(word, "=");
    const Option *option = word[1] == '-' ? find_option(lists, word + 2, (size_t)length - 2) : NULL;
    if (!option)
        cli_usage_error(cli, "there is no option '%.*s'", length, word);
    else if (option->flag && equals)
        cli_usage_error(cli, "--%s takes no value", option->name);
    else if (option->flag)
        return *option->flag = true;
    else if (equals || *index + 1 < cli->arguments.count)
        return set_option(cli, option, equals ? equals + 1 : cli->arguments.at[++*index]);
    else
        cli_usage_error(cli, "--%s needs a value: --%s %s", option->name, option->name, option->value);
    return false;
}

/* Gives the operands and each repeated option room for all the arguments. */
static bool make_room_for_words(Cli *cli, const Option *options) {
    size_t room = (size_t)cli->arguments.count + 1, lists = 1;
    for (const Option *option = options; option && option->name; option++)
        lists += option->repeated != NULL;
    free(cli->word_storage);
    char **next = cli->word_storage = calloc(lists * room, sizeof *next);
    if (!next) {
        cli_fail(cli, "out of memory");
        return false;
    }
    cli->operands = (Words){next, 0};
    for (const Option *option = options; option && option->name; option++)
        if (option->repeated)
            *option->repeated = (Words){next += room, 0};
    return true;
}

static bool has_word(const Cli *cli, const char *word) {
    for (int i = 0; i < cli->arguments.count && strcmp(cli->arguments.at[i], "--") != 0; i++)
        if (strcmp(cli->arguments.at[i], word) == 0)
            return true;
    return false;
}

static bool check_operands(Cli *cli, const Usage *usage) {
    if (cli->operands.count < usage->min_operands)
        cli_usage_error(cli, "an argument is missing: %s %s", cli->command, usage->synopsis);
    else if (usage->max_operands >= 0 && cli->operands.count > usage->max_operands)
        cli_usage_error(cli, "unexpected argument '%s'", cli->operands.at[usage->max_operands]);
    else
        return true;
    return false;
}

bool cli_parse(Cli *cli, const Usage *usage) {
    bool help = has_word(cli, "--help") || has_word(cli, "-h"), only_operands = false;
    const Option device_options[] = {
        {"device", "DEVICE", "auto (default), gpu, cpu, host, or an index or part of a name\nfrom `tenon devices`",
         .text = &cli->device},
        {"precision", "NAME", "fp32, tf32, bf16, fp16 or fp64", .text = &cli->precision},
        {"strict", NULL, "Fail if a kernel can't run as first planned", .flag = &cli->strict},
        {0}};
    const Option general_options[] = {{"json", NULL, "Print JSON Lines; the last is the summary", .flag = &cli->json},
                                      {"help", NULL, "Show this help", .flag = &help},
                                      {0}};
    const Option *const lists[OPTION_LISTS] = {usage->options, usage->more_options,
                                               usage->no_device ? NULL : device_options, general_options};
    if (help) {
        print_help(cli, usage, lists);
        cli->status = EXIT_DONE;
        return false;
    }
    cli->json = has_word(cli, "--json"); /* early, for errors in the options before it */
    if (!make_room_for_words(cli, usage->options))
        return false;
    for (int i = 0; i < cli->arguments.count; i++) {
        char *word = cli->arguments.at[i];
        if (only_operands || word[0] != '-' || !word[1])
            cli->operands.at[cli->operands.count++] = word;
        else if (strcmp(word, "--") == 0)
            only_operands = true;
        else if (!parse_option(cli, lists, &i))
            return false;
    }
    return check_operands(cli, usage);
}
