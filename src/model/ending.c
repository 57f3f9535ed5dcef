/* What a net does last to its scores, and so how its outputs become losses and predictions. */
#include "api/context.h"
#include "model/model.h"
#include "tenon/nn.h"

#include <stdlib.h>

enum { MAX_VIEWS = 16 };

/* Equal nodes are one node, so a softmax is known by building it again. */
static Node *softmax_input(Node *y) {
    Node *shifted = y->inputs[0]->op == OP_EXP ? y->inputs[0]->inputs[0] : NULL;
    Node *x = shifted && shifted->op == OP_SUB ? shifted->inputs[0] : NULL;
    return x && tn_rank(x) >= 2 && tn_size(x) == tn_dim(x, 0) * tn_dim(x, 1) && tn_softmax(x, 1) == y ? x : NULL;
}

static Node *without_ending(Node *y, Ending ending, int depth);

static Node *parts_without_ending(Node *y, Ending ending, int depth) {
    Node **parts = calloc((size_t)y->input_count, sizeof(Node *));
    int found = 0;
    while (parts && found < y->input_count && (parts[found] = without_ending(y->inputs[found], ending, depth)))
        found++;
    if (!parts)
        error_out_of_memory(context_error(tn_context_of(y)));
    Node *joined = found == y->input_count ? tn_concat(parts, found, y->attr.axis) : NULL;
    free(parts);
    return joined;
}

/* y as it would be without that ending; NULL if it has another. Sigmoids may also be cut or joined afterwards. */
static Node *without_ending(Node *y, Ending ending, int depth) {
    bool is_sigmoid = ending == ENDING_SIGMOID;
    if (y->op == (is_sigmoid ? OP_SIGMOID : OP_DIV))
        return is_sigmoid ? y->inputs[0] : softmax_input(y);
    if (depth < MAX_VIEWS && is_sigmoid && y->op == OP_CONCAT)
        return parts_without_ending(y, ending, depth + MAX_VIEWS / 2);
    bool is_view = y->op == OP_RESHAPE || (y->op == OP_CAST && type_is_real(y->type)) ||
                   (is_sigmoid && (y->op == OP_PERMUTE || (y->op == OP_SLICE && y->attr.step == 1)));
    Node *x = is_view && depth < MAX_VIEWS ? without_ending(y->inputs[0], ending, depth + 1) : NULL;
    if (!x || y->op == OP_CAST)
        return x;
    if (y->op == OP_SLICE)
        return tn_slice(x, y->attr.axis, y->attr.start, y->attr.start + y->shape.at[y->attr.axis], 1);
    tn_dims order = {y->shape.count, {0}};
    for (int axis = 0; axis < order.count; axis++)
        order.at[axis] = (unsigned char)y->attr.order[axis];
    return y->op == OP_PERMUTE ? tn_permute(x, order) : tn_reshape(x, y->shape);
}

void find_ending(const tn_model *model, ModelPass *pass) {
    pass->before_ending = pass->logits;
    pass->ending = pass->logits ? ENDING_SOFTMAX : ENDING_NONE;
    if (pass->lacks_sigmoid && !model->plain_scores) {
        pass->before_ending = pass->outputs[0];
        pass->ending = ENDING_SIGMOID;
    }
    for (int ending = ENDING_SOFTMAX; ending <= ENDING_SIGMOID && !pass->ending && !model->plain_scores; ending++)
        if (pass->outputs[0] && (pass->before_ending = without_ending(pass->outputs[0], (Ending)ending, 0)))
            pass->ending = (Ending)ending;
}

bool model_can_be_binary(const tn_model *model, int64_t outputs) {
    return outputs == 1 && !model->plain_scores && model->options.members <= 1 && model->ending != ENDING_SOFTMAX;
}

static bool is_binary(const tn_model *model, int64_t outputs) {
    return model->target_kind == TN_TARGET_CLASS && model->classes.count != 1 && model_can_be_binary(model, outputs);
}

int64_t tn_model_class_count(tn_model *model) {
    int64_t outputs = tn_model_build(model);
    return outputs && is_binary(model, outputs) ? 2 : outputs;
}

/* sigmoid(z) is the second of softmax(0, z). */
static tn_array *as_two_classes(tn_model *model, tn_array *score) {
    if (!type_is_real(tn_type(score))) {
        error_set(model_error(model), TN_ERROR_UNSUPPORTED,
                  "the first output of %s is one whole number, and not a score; `tenon run` gives it", model->net);
        return NULL;
    }
    if (model->ending == ENDING_NONE && model_kind_is_open(model) && !model->told_of_logit) {
        context_notice(model->context,
                       "the one output of %s is taken as the logit of class 1; if it is a value, say --regression (in "
                       "Python, regression=True)",
                       model->net);
        model->told_of_logit = true;
    }
    return tn_pad(score, 1, 1, 0, 0);
}

Scored model_score(tn_model *model, tn_array *const *inputs) {
    ModelPass pass = {0};
    tn_array *y = model_check_one_answer(model) ? NULL : model_forward(model, inputs, &pass);
    if (!y || model->target_scaling.count)
        return (Scored){y, ENDING_NONE, NULL};
    Scored scored = {pass.ending ? tn_reshape(pass.before_ending, tn_shape(y)) : y, pass.ending, pass.members};
    if (is_binary(model, tn_dim(y, 1)))
        return (Scored){as_two_classes(model, scored.scores), ENDING_SOFTMAX, NULL};
    if (model->target_kind == TN_TARGET_CLASS && !scored.ending)
        scored.ending = ENDING_SOFTMAX;
    return scored;
}

tn_array *scored_outputs(Scored scored) {
    return scored.ending == ENDING_SOFTMAX   ? tn_softmax(scored.scores, 1)
           : scored.ending == ENDING_SIGMOID ? tn_sigmoid(scored.scores)
                                             : scored.scores;
}
