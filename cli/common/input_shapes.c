#include "common/input_shapes.h"

#include <stdlib.h>
#include <string.h>

bool read_input_shapes(Cli *cli, Words given, tn_workload_options *options) {
    tn_input_shape *shapes = calloc((size_t)given.count + 1, sizeof *shapes);
    if (!shapes) {
        cli_fail(cli, "out of host memory");
        return false;
    }
    for (int i = 0; i < given.count; i++) {
        char *word = given.at[i], *sign = strrchr(word, '='); /* names may hold '=', and shapes don't */
        if (!parse_shape(sign ? sign + 1 : word, &shapes[i].shape)) {
            cli_usage_error(cli, "--input takes a shape such as 3x32x32, or NAME=SHAPE, not '%s'", word);
            free(shapes);
            return false;
        }
        if (sign) {
            *sign = '\0';
            shapes[i].name = word;
        }
    }
    options->shapes = shapes;
    options->shape_count = given.count;
    return true;
}
