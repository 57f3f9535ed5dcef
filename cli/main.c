/* Finds the command, runs it, and cleans up after it. */
#include "common/cli.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct Command {
    const char *name;
    int (*run)(Cli *cli);
    const char *purpose;
    bool is_program;
} Command;

static const Command commands[] = {
#define COMMAND(name, function, purpose) {name, function, purpose, false},
#define PROGRAM(name, function, purpose) {name, function, purpose, true},
#include "common/commands.h"
    {0}};

static const Command *find_command(const char *name, size_t length, bool is_program) {
    for (const Command *command = commands; command->name; command++)
        if (command->is_program == is_program && strlen(command->name) == length &&
            strncmp(command->name, name, length) == 0)
            return command;
    return NULL;
}

static const Command *find_program(const char *path) {
    const char *name = path;
    for (const char *c = path; *c; c++)
        if (*c == '/' || *c == '\\')
            name = c + 1;
    return find_command(name, strcspn(name, "."), true);
}

static void print_overview(FILE *stream) {
    fputs("Tenon: deep learning on any OpenCL device.\n\nUsage: tenon COMMAND [options]\n\nCommands:\n", stream);
    for (const Command *command = commands; command->name; command++)
        if (!command->is_program)
            fprintf(stream, "  %-9s %s\n", command->name, command->purpose);
    fputs("\nExamples:\n"
          "  tenon train --net lenet --data fashion-mnist --out model.safetensors\n"
          "  tenon predict model.safetensors shoe.png\n"
          "  tenon train --help\n",
          stream);
}

static int run_command(Cli *cli, const Command *command, Words arguments) {
    char name[64];
    snprintf(name, sizeof name, "%s%s", command->is_program ? "" : "tenon ", command->name);
    cli->command = name;
    cli->purpose = command->purpose;
    cli->arguments = arguments;
    int status = command->run(cli);
    cli->command = "tenon";
    return status;
}

static int run_named(Cli *cli, const char *name, Words arguments) {
    const Command *command = find_command(name, strlen(name), false);
    if (command)
        return run_command(cli, command, arguments);
    cli->command = "tenon";
    return cli_usage_error(cli, "there is no command '%s'", name);
}

int command_help(Cli *cli) {
    static char help_option[] = "--help";
    char *words[] = {help_option};
    if (cli->arguments.count > 0 && cli->arguments.at[0][0] != '-')
        return run_named(cli, cli->arguments.at[0], (Words){words, 1});
    print_overview(stdout);
    return EXIT_DONE;
}

static int dispatch(Cli *cli, int count, char **words) {
    const Command *program = count > 0 ? find_program(words[0]) : NULL;
    if (program)
        return run_command(cli, program, (Words){words + 1, count - 1});
    if (count < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(words[1], "--version") == 0) {
        printf("tenon %s\n", tn_version());
        return EXIT_DONE;
    }
    bool wants_help = strcmp(words[1], "--help") == 0 || strcmp(words[1], "-h") == 0;
    return run_named(cli, wants_help ? "help" : words[1], (Words){words + 2, count - 2});
}

int main(int argc, char **argv) {
    /* Ranks share a terminal, where messages written letter by letter would run into each other. */
    static char line[BUFSIZ];
    setvbuf(stderr, line, _IOLBF, sizeof line);
    Cli cli = {.command = "tenon"};
    int status = dispatch(&cli, argc, argv);
    if (cli.context)
        tn_close(cli.context);
    tn_group_leave(cli.group, status == EXIT_DONE);
    free(cli.word_storage);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_DONE)
        status = cli_fail(&cli, "can't write to standard output: %s", strerror(errno));
    return status;
}
