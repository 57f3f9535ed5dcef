/* The netdef language, the built-in nets and ensembles. */
#include "nn/fixture.h"

#include <stdio.h>
#include <string.h>

typedef struct Summary {
    char tokens[4096];
    int64_t parameters;
    double operations;
} Summary;

static void note_layer(const tn_layer_info *layer, void *user) {
    Summary *summary = user;
    size_t length = strlen(summary->tokens);
    (void)snprintf(summary->tokens + length, sizeof summary->tokens - length, "%s%s:%d", length ? " " : "",
                   *layer->token ? layer->token : layer->kind, (int)tn_dim(layer->output, -1));
    summary->parameters += layer->parameters;
    summary->operations += layer->operations;
}

static Summary summarise(tn_context *context, const char *net, tn_dims shape) {
    Summary summary = {0};
    size_t scope = tn_scope_begin(context);
    tn_params *params = tn_params_create(context, 1);
    tn_params_set_init(params, (tn_init){.kind = TN_INIT_CONSTANT});
    tn_array *y = tn_net_layers(params, net, tn_full(context, TN_F32, shape, 0), 0, note_layer, &summary);
    assert_int_equal(tn_rank(y), tn_error(context) == TN_OK ? 2 : 0);
    tn_params_free(params);
    tn_scope_end(context, scope);
    return summary;
}

static void test_layers_and_their_widths(void **state) {
    static const char *const cases[][2] = {
        {"rt2-8c5z-relu-mp2-16c5z-relu-mp3-150n-tanh-10n",
         "rt2:28 8c5z:28 relu:28 mp2:14 16c5z:14 relu:14 mp3:4 150n:150 tanh:150 10n:10"},
        {"RP24-2*4C3-2*(MP2-Elu)-3N", "rp24:24 4c3:22 4c3:20 mp2:10 elu:10 mp2:5 elu:5 3n:3"},
        {"4c3{padzeros,scaledtanh,skip=1}-mp2{x}-drop-5n{nobias,sigmoid}-3n-linear",
         "4c3z:28 scaledtanh:28 mp2:14 drop:14 5n{nobias}:5 sigmoid:5 3n:3 linear:3"},
        {"5n-3c1", "5n:5 3c1:1"},
        {"3c28{relu}", "3c28:1 relu:1"},
        {" flip - 4c3s2z-bn-ap3s2-drop0.25-gap ", "flip:28 4c3zs2:14 bn:14 ap3s2:6 drop0.25:6 gap:1"},
        {"2*res(4c3zs2-res(4c1))-gmp", "4c3zs2:14 4c1:14 add:14 4c1s2{nobias}:14 add:14 "
                                       "4c3zs2:7 4c1:7 add:7 4c1s2{nobias}:7 add:7 gmp:1"},
        {"res(6n-gelu)-res(6n)", "6n:6 gelu:6 6n{nobias}:6 add:6 6n:6 add:6"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(summarise(*state, cases[i][0], TN_DIMS(2, 1, 28, 28)).tokens, cases[i][1]);
    assert_string_equal(summarise(*state, "4c3-mp2-2n", TN_DIMS(2, 3, 11)).tokens, "4c3:9 mp2:4 2n:2");
    assert_ok(*state);
}

static void test_faults_point_at_their_token(void **state) {
    static const struct {
        const char *netdef;
        tn_status status;
        const char *message;
    } cases[] = {
        {"8c5z-rellu-10n", TN_ERROR_FORMAT, "\n  8c5z-rellu-10n\n       ^^^^^"},
        {"resnet19", TN_ERROR_FORMAT, "built-in nets are lenet, go"},
        {"", TN_ERROR_FORMAT, "column 1: a layer is missing"},
        {"8c5--10n", TN_ERROR_FORMAT, "column 5: a layer is missing"},
        {"10n-", TN_ERROR_FORMAT, "column 5: a layer is missing"},
        {"8c4z-10n", TN_ERROR_FORMAT, "'8c4z': padding needs an odd size"},
        {"8c4{z}-10n", TN_ERROR_FORMAT, "'8c4': padding needs an odd size"},
        {"8c-10n", TN_ERROR_FORMAT, "'8c': unknown layer"},
        {"0n", TN_ERROR_FORMAT, "at least one output"},
        {"mp0", TN_ERROR_FORMAT, "at least 1"},
        {"8c3s0", TN_ERROR_FORMAT, "stride of at least 1"},
        {"99999999999999999999n", TN_ERROR_FORMAT, "at most 16777216"},
        {"drop1.5-10n", TN_ERROR_FORMAT, "fraction under 1"},
        {"8c3{z,big}-10n", TN_ERROR_FORMAT, "column 7, 'big': unknown option"},
        {"8c3{z-10n", TN_ERROR_FORMAT, "unknown option"},
        {"8c3{z", TN_ERROR_FORMAT, "column 4, '{': this brace is never closed"},
        {"10n{linear}", TN_ERROR_FORMAT, "'linear': the last dense layer"},
        {"8c3-rt2-10n", TN_ERROR_FORMAT, "'rt2': rp, rt and flip must come before"},
        {"2*(8c3-relu", TN_ERROR_FORMAT, "column 3, '(': this parenthesis is never closed"},
        {"8c3)-10n", TN_ERROR_FORMAT, "column 4, ')': expected - or the end"},
        {"2(8c3)", TN_ERROR_FORMAT, "may come before a parenthesis"},
        {"0*relu", TN_ERROR_FORMAT, "count of at least 1"},
        {"999*999*999*relu", TN_ERROR_FORMAT, "at most 4096 layers"},
        {"(((((((((((((((((relu)))))))))))))))))", TN_ERROR_FORMAT, "at most 16 deep"},
        {"10n-\xc3\xa9\x1b", TN_ERROR_FORMAT, "10n-???\n"},
        {"8c5-mp4-8c7-10n", TN_ERROR_ARGUMENT,
         "column 9, '8c7': a filter of size 7 is larger than its input, of size [6, 6]"},
        {"relu-mp29", TN_ERROR_ARGUMENT, "'mp29': a pooling window of size 29 is larger"},
        {"rp29-10n", TN_ERROR_ARGUMENT, "'rp29': random_crop: the size [29, 29] is larger"},
        {"8c5-relu", TN_ERROR_ARGUMENT, "ends in images of size [24, 24]"},
        {"res(8c3)-10n", TN_ERROR_ARGUMENT, "'res': the group gives shape [2, 8, 26, 26]"},
        {"alexnet", TN_ERROR_ARGUMENT, "alexnet on images of shape [1, 28, 28]: a pooling window"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        summarise(*state, cases[i].netdef, TN_DIMS(2, 1, 28, 28));
        assert_error(*state, cases[i].status, cases[i].message);
    }
}

static void test_random_strings_build_or_say_why(void **state) {
    static const char *const parts[] = {"4c3", "z",  "s2", "-", "-", "-",    "-",  "5n",  "relu", "mp2", "res(", ")",
                                        "2*",  "bn", "{",  "}", ",", "drop", ".5", "gap", "rt1",  "(",   " "};
    uint64_t seed = 1;
    int built = 0;
    for (int i = 0; i < 20000; i++) {
        char netdef[64] = "";
        size_t length = 0;
        for (int64_t left = test_random_between(&seed, 1, 9); left > 0; left--)
            length += (size_t)snprintf(netdef + length, sizeof netdef - length, "%s",
                                       parts[test_random_between(&seed, 0, COUNT_OF(parts) - 1)]);
        summarise(*state, netdef, TN_DIMS(1, 2, 5, 5));
        built += tn_error(*state) == TN_OK;
        if (tn_error(*state) != TN_OK)
            assert_error(*state, tn_error(*state), "^");
    }
    assert_true(built > 100);
    assert_int_equal(tn_count(*state, TN_COUNT_ARRAYS), 0);
}

/* The ImageNet nets' figures are those that torchvision publishes; it counts a multiply and add as one operation. */
static void test_builtin_sizes(void **state) {
    static const struct {
        const char *name;
        int64_t parameters;
        double billions_of_operations;
    } cases[] = {{"lenet", 43484, 0.001},
                 {"go", 6244945, 0.110},
                 {"alexnet", 61100840, 0.714},
                 {"vgg16", 138357544, 15.470},
                 {"resnet18", 11689512, 1.814},
                 {"resnet50", 25557032, 4.089},
                 {"mobilenet_v2", 3504872, 0.301},
                 {"efficientnet_b0", 5288548, 0.386},
                 {"convnext_tiny", 28589128, 4.456},
                 {"vit_b_16", 86567656, 17.564}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const tn_builtin_net *net = tn_builtin_find(cases[i].name);
        assert_ptr_equal(net, tn_builtin_at(i));
        Summary summary = summarise(*state, net->name, TN_DIMS(1, net->channels, net->height, net->width));
        assert_int_equal(summary.parameters, cases[i].parameters);
        assert_close(summary.operations / 2e9 - cases[i].billions_of_operations, 0, 0.0005);
    }
    assert_null(tn_builtin_at(COUNT_OF(cases)));
}

static tn_array *trained_weight(tn_params *params, tn_array *loss) {
    tn_optimizer *sgd = tn_optimizer_create(params, "sgd", 0.5);
    tn_step *step = tn_step_create(tn_params_context(params));
    tn_minimize(sgd, step, loss);
    for (int i = 0; i < 3; i++)
        tn_step_run(step);
    tn_optimizer_free(sgd);
    return tn_params_array(params, tn_params_find(params, "member.1.fc1.weight"));
}

static void test_members_train_as_if_alone(void **state) {
    tn_params *together = tn_params_create(*state, 1), *alone = tn_params_create(*state, 1);
    tn_array *x = noise(together, "x", TN_DIMS(4, 6)), *labels = tn_arange(*state, TN_I32, 4);
    tn_array *logits = tn_ensemble(together, "5n-tanh-4n", x, 0, 3);
    tn_params_enter(alone, "member", 1);
    tn_array *single = tn_net(alone, "5n-tanh-4n", x, 0);
    tn_params_leave(alone);
    tn_array *weight = trained_weight(together, tn_ensemble_loss(logits, labels, NULL));
    assert_true(largest(tn_sub(weight, tn_params_array(alone, 0))) > 0.01);
    assert_close(largest(tn_sub(weight, trained_weight(alone, tn_cross_entropy(single, labels, NULL)))), 0, 1e-6);
    assert_true(largest(tn_sub(weight, tn_params_array(together, 1))) > 0.1);
    tn_params_free(together);
    tn_params_free(alone);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_HOST(test_layers_and_their_widths),         ON_HOST(test_faults_point_at_their_token),
        ON_HOST(test_random_strings_build_or_say_why), ON_HOST(test_builtin_sizes),
        ON_HOST(test_members_train_as_if_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
