/* tenon kernels: a net's kernels as files, for this device or for a card that is not here. */
#include "speed/workload.h"

#include <string.h>

typedef struct Listing {
    Cli *cli;
    const char *card, *folder;
    int launches;
    double operations, on_units;
} Listing;

static void print_kernel(const tn_kernel_source *kernel, void *user) {
    Listing *listing = user;
    cli_print(listing->cli, "%5d  ", listing->launches);
    cli_print_text(listing->cli, kernel->file ? kernel->file : "", 0);
    cli_print(listing->cli, "%s%s\n", kernel->file ? "  " : "", kernel->description);
    cJSON *line = cJSON_CreateObject();
    cJSON_AddNumberToObject(line, "launch", listing->launches++);
    cJSON_AddStringToObject(line, "kernel", kernel->description);
    if (kernel->file)
        cJSON_AddStringToObject(line, "file", kernel->file);
    cJSON_AddStringToObject(line, "options", kernel->options);
    cJSON_AddNumberToObject(line, "operations", kernel->operations);
    cJSON_AddStringToObject(line, "instruction", kernel->instruction);
    cJSON_AddBoolToObject(line, "matrix_units", kernel->matrix_units);
    cJSON_AddNumberToObject(line, "items", (double)kernel->items);
    cJSON_AddNumberToObject(line, "group_size", (double)kernel->group_size);
    cli_emit(listing->cli, line);
    listing->operations += kernel->operations;
    listing->on_units += kernel->matrix_units ? kernel->operations : 0;
}

static int list_workload(Cli *cli, const Workload *workload, void *settings) {
    Listing listing = *(const Listing *)settings;
    if (tn_step_kernels(workload->step, listing.card, listing.folder, print_kernel, &listing))
        return cli_fail_context(cli);
    double share = listing.operations > 0 ? listing.on_units / listing.operations : 0;
    const char *device = listing.card ? listing.card : tn_device_name(cli->context);
    cli_print_text(cli, workload->net, 0);
    cli_print(cli, ":%lld, %s, for %s: %d launches, with %.0f%% of the products' arithmetic on matrix units\n",
              (long long)workload->batch, cli->precision, device, listing.launches, 100 * share);
    cJSON *summary = describe_workload(cli, workload);
    cJSON_ReplaceItemInObject(summary, "device", cJSON_CreateString(device));
    cJSON_AddNumberToObject(summary, "launches", listing.launches);
    cJSON_AddNumberToObject(summary, "share_on_matrix_units", share);
    cli_emit(cli, summary);
    return EXIT_DONE;
}

static int list_cards(Cli *cli) {
    for (int i = 0; tn_card_name(i); i++) {
        cli_print(cli, "%-8s %s\n", tn_card_name(i), tn_card_title(i));
        cJSON *line = cJSON_CreateObject();
        cJSON_AddStringToObject(line, "card", tn_card_name(i));
        cJSON_AddStringToObject(line, "title", tn_card_title(i));
        cli_emit(cli, line);
    }
    return EXIT_DONE;
}

static bool is_card(const char *name) {
    int i = 0;
    while (tn_card_name(i) && strcmp(tn_card_name(i), name) != 0)
        i++;
    return tn_card_name(i);
}

int command_kernels(Cli *cli) {
    WorkloadOptions workload = {0};
    Listing listing = {.cli = cli};
    const Option options[] = {
        WORKLOAD_OPTIONS(workload),
        {"for", "CARD", "Plan for this card in place of the device; `list` names the cards", .text = &listing.card},
        {"out", "FOLDER", "Write each distinct kernel there, as a .cl file that stands alone", .text = &listing.folder},
        {0}};
    const Usage usage = {.synopsis = "NET[:BATCH]... [options]",
                         .details =
                             "Lists the launches of the step that `tenon bench` would time. With --for, no device\n"
                             "or driver is needed.",
                         .examples = "tenon kernels resnet50 --for gfx1100 --precision bf16 --out kernels\n"
                                     "tenon kernels --for list",
                         .options = options,
                         .max_operands = -1};
    if (!cli_parse(cli, &usage))
        return cli->status;
    if (listing.card && strcmp(listing.card, "list") == 0)
        return list_cards(cli);
    if (listing.card && !is_card(listing.card))
        return cli_usage_error(cli, "no card is described as '%s'; `tenon kernels --for list` names them",
                               listing.card);
    if (!cli->operands.count)
        return cli_usage_error(cli, "name a net");
    cli->device = listing.card ? "host" : cli->device;
    return for_each_workload(cli, &workload, list_workload, &listing);
}
