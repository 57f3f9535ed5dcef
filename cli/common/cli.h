/* What every command shares: option parsing, the device, messages and exit statuses.
 *
 * A command is a function `int command_NAME(Cli *)` with a line in commands.h. It calls cli_parse, then cli_open, and
 * returns an exit status. The context is closed for it. */
#ifndef TENON_CLI_COMMON_CLI_H
#define TENON_CLI_COMMON_CLI_H

#include "tenon/tenon.h"

#include <cjson/cJSON.h>
#include <stdio.h>

#if defined(__MINGW32__)
#define CLI_PRINTF(format_at) __attribute__((format(gnu_printf, format_at, (format_at) + 1)))
#elif defined(__GNUC__)
#define CLI_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#else
#define CLI_PRINTF(format_at)
#endif

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

/* Words from the command line. */
typedef struct Words {
    char **at;
    int count;
} Words;

typedef struct Cli {
    const char *command;   /* as typed: "tenon train" or "deepcl_train" */
    const char *purpose;   /* its line in the command table */
    Words arguments;       /* all that follow the command's name */
    Words operands;        /* those that are not options; set by cli_parse */
    const char *device;    /* --device, or NULL */
    const char *precision; /* --precision, or NULL */
    bool json;             /* --json */
    bool strict;           /* --strict */
    bool silent;           /* print errors only, as all ranks but the first do */
    int status;            /* what to return when cli_parse or cli_open says no */
    tn_context *context;   /* set by cli_open */
    tn_group *group;       /* the ranks that cli_open shares devices among, or NULL; main leaves it */
    char **word_storage;   /* behind `operands` and repeated options */
    int progress_width;    /* columns taken by the progress line now on the terminal */
} Cli;

#define COMMAND(name, function, purpose) int function(Cli *cli);
#define PROGRAM COMMAND
#include "common/commands.h"
#undef COMMAND
#undef PROGRAM

/* ---- Options: --name VALUE or --name=VALUE, before or after the operands ---- */

/* Set one of the targets, which keeps its value unless the option is given. A list ends with {0}. */
typedef struct Option {
    const char *name;  /* without the dashes */
    const char *value; /* its placeholder in the help, such as "N"; NULL for a flag */
    const char *help;
    bool *flag;
    const char **text;
    Words *repeated; /* starts empty */
    int64_t *integer;
    double *real;
    double low, high; /* the range of a number; a `high` of 0 means none */
} Option;

typedef struct Usage {
    const char *synopsis; /* what follows the command's name: "MODEL --data DATA [options]" */
    const char *details;  /* lines for the help, or NULL */
    const char *examples; /* lines, or NULL */
    const Option *options;
    const Option *more_options;
    int min_operands, max_operands; /* a maximum of -1 means any number */
    bool no_device;                 /* the command takes no --device, --precision or --strict */
} Usage;

/* Parses `arguments`, with --json, --help and the device's options. False after --help or wrong usage. */
bool cli_parse(Cli *cli, const Usage *usage);
/* Whether all of `text` is a number. */
bool parse_integer(const char *text, int64_t *value);
bool parse_real(const char *text, double *value);
/* Parses lengths such as "3x224x224". */
bool parse_shape(const char *text, tn_dims *shape);

/* ---- The device ---- */

/* Sets `group` to the launcher's ranks, and silences all but the first. False after a failure. */
bool cli_join_ranks(Cli *cli);
/* Opens --device at --precision (fp32 unless given), with notices going to standard error. NULL after a failure. */
tn_context *cli_open(Cli *cli);
bool parse_precision(const char *name, tn_precision *precision);
const char *precision_name(tn_precision precision);

static inline bool is_real(tn_dtype dtype) {
    return dtype == TN_F32 || dtype == TN_F64 || dtype == TN_F16 || dtype == TN_BF16;
}

/* ---- Output ---- */

/* These print a cause to standard error (with --json, also as {"error": ...}), then set and return the status. */
int cli_usage_error(Cli *cli, const char *format, ...) CLI_PRINTF(2);
int cli_fail(Cli *cli, const char *format, ...) CLI_PRINTF(2);
/* cli_fail with the context's error. */
int cli_fail_context(Cli *cli);

/* A line on standard error. Control characters are shown escaped. */
void cli_note(Cli *cli, const char *format, ...) CLI_PRINTF(2);
/* Results for people, on standard output. Does nothing with --json. */
void cli_print(Cli *cli, const char *format, ...) CLI_PRINTF(2);
/* Likewise for a user's text, with control characters escaped, and padded with spaces to `width` columns. */
void cli_print_text(Cli *cli, const char *text, int width);
/* The columns that cli_print_text takes for `text`. */
int text_width(const char *text);
/* With --json, prints `object` as one line. Frees it either way. */
void cli_emit(Cli *cli, cJSON *object);
/* Replaces the progress line, if standard error is a terminal. Any other output wipes it. */
void cli_progress(Cli *cli, const char *format, ...) CLI_PRINTF(2);

/* ---- The system ---- */

/* Seconds on a monotonic clock. */
double cli_seconds(void);
bool stderr_is_terminal(void);
bool path_exists(const char *path);
bool is_folder(const char *path);
/* Whether two paths, however spelled or linked, name one file. False if either is NULL. */
bool same_file(const char *first, const char *second);
/* Creates a folder and its missing parents. If that fails, errno says why. */
bool make_folders(const char *path);
/* After this, SIGTERM or a first Ctrl-C only makes stop_requested true, and a second Ctrl-C ends the process. */
void catch_stop_signals(void);
bool stop_requested(void);

#endif
