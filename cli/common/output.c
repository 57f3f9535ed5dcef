/* Results, JSON Lines, progress and errors. Users' text reaches the terminal and JSON as text only. */
#include "common/cli.h"

#include <stdarg.h>

enum { MESSAGE_BYTES = 4096 };

/* The bytes in the UTF-8 character at `text`, or 0 if there is no valid one. */
static int decode_character(const char *text, uint32_t *code) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char lead = (unsigned char)text[0];
    int length = lead < 0x80 ? 1 : lead < 0xc0 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf8 ? 4 : 0;
    *code = length > 1 ? lead & (0x7fU >> length) : lead;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3fU);
    }
    bool is_surrogate = *code >= 0xd800 && *code < 0xe000;
    return *code < smallest[length] || *code > 0x10ffff || is_surrogate ? 0 : length;
}

/* Combining marks take no column; East Asian scripts and emoji take two. */
static int character_width(uint32_t code) {
    static const uint32_t wide[][2] = {{0x1100, 0x115f}, {0x2e80, 0xa4cf},   {0xac00, 0xd7a3},  {0xf900, 0xfaff},
                                       {0xff00, 0xff60}, {0x1f300, 0x1faff}, {0x20000, 0x3fffd}};
    for (size_t i = 0; i < sizeof wide / sizeof *wide; i++)
        if (code >= wide[i][0] && code <= wide[i][1])
            return 2;
    return code < 0x300 || code > 0x36f;
}

/* Writes to `stream` unless it is NULL, and returns the columns taken. */
static int write_escaped(FILE *stream, const char *text, bool keep_newlines) {
    int width = 0;
    while (*text) {
        uint32_t code;
        int length = decode_character(text, &code);
        bool is_control = (code < 0x20 && !(keep_newlines && code == '\n')) || (code >= 0x7f && code < 0xa0);
        bool plain = length > 0 && !is_control;
        if (stream && plain)
            fwrite(text, 1, (size_t)length, stream);
        else if (stream)
            fprintf(stream, "\\x%02x", (unsigned char)*text);
        width += plain ? character_width(code) : 4;
        text += plain ? length : 1;
    }
    return width;
}

int text_width(const char *text) {
    return write_escaped(NULL, text, false);
}

static void wipe_progress(Cli *cli) {
    if (cli->progress_width > 0)
        fprintf(stderr, "\r%*s\r", cli->progress_width, "");
    fflush(stderr);
    cli->progress_width = 0;
}

void cli_progress(Cli *cli, const char *format, ...) {
    if (cli->silent || !stderr_is_terminal())
        return;
    char line[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    int width = text_width(line);
    fflush(stdout);
    fprintf(stderr, "\r%s%*s", line, cli->progress_width > width ? cli->progress_width - width : 0, "");
    fflush(stderr);
    if (width > cli->progress_width)
        cli->progress_width = width;
}

static void write_message(Cli *cli, const char *source, const char *message) {
    wipe_progress(cli);
    fflush(stdout);
    fputs(source, stderr);
    write_escaped(stderr, message, true);
    fputc('\n', stderr);
    fflush(stderr); /* Windows doesn't flush at the end of a line */
}

void cli_note(Cli *cli, const char *format, ...) {
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (!cli->silent)
        write_message(cli, "", message);
}

void cli_print(Cli *cli, const char *format, ...) {
    if (cli->json || cli->silent)
        return;
    wipe_progress(cli);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
}

void cli_print_text(Cli *cli, const char *text, int width) {
    if (cli->json || cli->silent)
        return;
    wipe_progress(cli);
    int used = write_escaped(stdout, text, false);
    printf("%*s", width > used ? width - used : 0, "");
}

void cli_emit(Cli *cli, cJSON *object) {
    char *line = cli->json && !cli->silent ? cJSON_PrintUnformatted(object) : NULL;
    cJSON_Delete(object);
    if (!line)
        return;
    wipe_progress(cli);
    /* File names need not be UTF-8, but JSON must be. */
    for (const char *next = line; *next;) {
        uint32_t code;
        int length = decode_character(next, &code);
        if (length)
            fwrite(next, 1, (size_t)length, stdout);
        else
            fputs("\\ufffd", stdout);
        next += length ? length : 1;
    }
    putchar('\n');
    fflush(stdout);
    cJSON_free(line);
}

static int report_failure(Cli *cli, int status, const char *cause) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddStringToObject(object, "error", cause);
    cli_emit(cli, object);
    char source[MESSAGE_BYTES];
    if (tn_group_size(cli->group) > 1)
        snprintf(source, sizeof source, "%s, rank %d: ", cli->command, tn_group_rank(cli->group));
    else
        snprintf(source, sizeof source, "%s: ", cli->command);
    write_message(cli, source, cause);
    if (status == EXIT_USAGE)
        fprintf(stderr, "See `%s --help`.\n", cli->command);
    return cli->status = status;
}

int cli_usage_error(Cli *cli, const char *format, ...) {
    char cause[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return report_failure(cli, EXIT_USAGE, cause);
}

int cli_fail(Cli *cli, const char *format, ...) {
    char cause[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return report_failure(cli, EXIT_FAILED, cause);
}

int cli_fail_context(Cli *cli) {
    return report_failure(cli, EXIT_FAILED, tn_error(cli->context) ? tn_error_message(cli->context) : "out of memory");
}
