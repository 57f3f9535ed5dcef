/* Opens the device that the options name. */
#include "common/cli.h"

#include <string.h>

static const char *const precision_names[] = {[TN_PRECISION_FP32] = "fp32",
                                              [TN_PRECISION_TF32] = "tf32",
                                              [TN_PRECISION_BF16] = "bf16",
                                              [TN_PRECISION_FP16] = "fp16",
                                              [TN_PRECISION_FP64] = "fp64"};

const char *precision_name(tn_precision precision) {
    return precision_names[precision];
}

bool parse_precision(const char *name, tn_precision *precision) {
    for (size_t i = 0; i < sizeof precision_names / sizeof *precision_names; i++)
        if (strcmp(name, precision_names[i]) == 0) {
            *precision = (tn_precision)i;
            return true;
        }
    return false;
}

static void print_notice(const char *message, void *cli) {
    cli_note(cli, "%s", message);
}

bool cli_join_ranks(Cli *cli) {
    cli->group = tn_group_join();
    if (tn_group_failure(cli->group))
        return !cli_fail(cli, "%s", tn_group_failure(cli->group));
    cli->silent = tn_group_rank(cli->group) > 0;
    return true;
}

tn_context *cli_open(Cli *cli) {
    tn_precision precision = TN_PRECISION_FP32;
    if (cli->precision && !parse_precision(cli->precision, &precision)) {
        cli_usage_error(cli, "--precision is fp32, tf32, bf16, fp16 or fp64, not '%s'", cli->precision);
        return NULL;
    }
    if (cli->context)
        tn_close(cli->context);
    cli->context = tn_group_open(cli->group, cli->device);
    if (!cli->context) {
        cli_fail(cli, "out of memory");
        return NULL;
    }
    tn_set_notice_handler(cli->context, print_notice, cli);
    if (tn_error(cli->context) || tn_set_precision(cli->context, precision)) {
        cli_fail_context(cli);
        return NULL;
    }
    if (cli->strict)
        tn_set_strict(cli->context, true);
    return cli->context;
}
