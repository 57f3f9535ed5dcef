/* tenon train. */
#include "train/train.h"

#include <stdlib.h>

typedef struct Sets {
    tn_data *train, *validation;
} Sets;

static void replace_set(tn_data **set, tn_data *with) {
    tn_data_free(*set);
    *set = with;
}

static void hold_out(Cli *cli, const TrainFlags *flags, Sets *sets) {
    tn_data *rest = NULL;
    tn_train_options options = flags->train;
    options.group = cli->group;
    if (flags->validation_share == 0 || tn_data_count(sets->train) < 2 ||
        tn_train_split(sets->train, flags->validation_share, &options, &rest, &sets->validation))
        return;
    replace_set(&sets->train, rest);
    cli_note(cli, "the data has no validation split, so %lld examples are held out (--val-split)",
             (long long)tn_data_count(sets->validation));
}

static tn_status open_sets(Cli *cli, const TrainFlags *flags, tn_model *model, Sets *sets) {
    sets->train = tn_model_open_data(model, flags->data, &flags->inputs.data);
    if (!sets->train)
        return TN_ERROR_FILE;
    bool has_validation = flags->validation || tn_data_has_validation(sets->train);
    if (!has_validation)
        hold_out(cli, flags, sets);
    if (flags->limit && flags->limit < tn_data_count(sets->train))
        replace_set(&sets->train, tn_data_limit(sets->train, flags->limit));
    if (!tn_model_adapt(model, sets->train) && has_validation)
        sets->validation = tn_data_open_validation(sets->train, flags->validation);
    return tn_error(cli->context);
}

static bool set_frozen(Cli *cli, tn_params *params, Words patterns, bool frozen) {
    for (int i = 0; i < patterns.count; i++)
        if (tn_params_freeze(params, patterns.at[i], frozen) == 0)
            return !cli_fail(cli, "no parameter matches '%s'; `tenon summary NET --parameters` lists them",
                             patterns.at[i]);
    return true;
}

static bool freeze(Cli *cli, const TrainFlags *flags, tn_params *params) {
    if (flags->train_only.count)
        tn_params_freeze(params, "*", true);
    return set_frozen(cli, params, flags->train_only, false) && set_frozen(cli, params, flags->freeze, true);
}

static int train_model(TrainDisplay *display, const Sets *sets) {
    Cli *cli = display->cli;
    tn_params *params = tn_model_params(display->model);
    if (!freeze(cli, display->flags, params))
        return cli->status;
    for (int i = 0; i < tn_params_count(params); i++)
        display->parameters += tn_params_learns(params, i) ? tn_size(tn_params_array(params, i)) : 0;
    display->examples = tn_data_count(sets->train);
    display->validation_examples = sets->validation ? tn_data_count(sets->validation) : 0;
    tn_train_options options = display->flags->train;
    options.group = cli->group;
    options.on_progress = show_training;
    options.user = display;
    catch_stop_signals();
    tn_status status = tn_train(display->model, sets->train, sets->validation, &options);
    if (status && status != TN_ERROR_INTERRUPTED)
        return cli_fail_context(cli);
    if (status)
        cli_note(cli, "%s%s", tn_error_message(cli->context), options.out ? ", with --resume" : "");
    else if (sets->validation && !cli->silent && !measure_scores(display->model, sets->validation, 0, &display->scores))
        return cli_fail_context(cli);
    print_train_summary(display, status != TN_OK);
    return status ? EXIT_FAILED : EXIT_DONE;
}

static bool open_device(Cli *cli, bool independent) {
    if ((!independent && !cli_join_ranks(cli)) || !cli_open(cli))
        return false;
    static const tn_precision by_accuracy[] = {TN_PRECISION_TF32, TN_PRECISION_BF16, TN_PRECISION_FP16};
    for (size_t i = 0; i < sizeof by_accuracy / sizeof *by_accuracy && !cli->precision; i++)
        if (tn_has_matrix_units(cli->context, by_accuracy[i])) {
            tn_set_precision(cli->context, by_accuracy[i]);
            cli_note(cli, "using the device's matrix units in %s%s; --precision fp32 turns that off",
                     precision_name(by_accuracy[i]), i ? ", as they lack tf32" : "");
            break;
        }
    return true;
}

int command_train(Cli *cli) {
    TrainFlags flags;
    TrainDisplay display = {cli, &flags, .start = cli_seconds(), .logged_at = cli_seconds()};
    if (!parse_train_flags(cli, &flags) || !open_device(cli, flags.independent))
        return cli->status;
    Sets sets = {0};
    display.model = open_model(cli, flags.net, &flags.inputs, flags.model);
    int status = open_sets(cli, &flags, display.model, &sets) ? cli_fail_context(cli) : train_model(&display, &sets);
    free(display.scores.classes);
    tn_data_free(sets.validation);
    tn_data_free(sets.train);
    tn_model_free(display.model);
    return status;
}
