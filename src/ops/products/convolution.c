/* conv2d, and the primitive that it and its gradients are made of. */
#include "ops/products/convolution.h"

#include <inttypes.h>
#include <string.h>

#include "graph/relation.h"
#include "ops/algebra.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"

/* The node's sum, solved for another of its tensors. `known` has the two others. */
static lam_value solve_for(lam_graph *g, const lam_node *node, int unknown, const lam_value *known)
{
    lam_convolve_attrs attrs = *(const lam_convolve_attrs *)node->attrs;
    attrs.result = lam_tidy_type(lam_value_type(g, node->inputs[unknown]), attrs.result.dtype);
    attrs.unknown = unknown;
    lam_value inputs[LAM_CONVOLVED];
    memcpy(inputs, known, sizeof inputs);
    inputs[unknown] = LAM_NO_VALUE;
    return lam_node_of(g, &lam_convolve_primitive, inputs, LAM_CONVOLVED, &attrs);
}

/* The entries of an input that meet any result which is used. */
static lam_support support_of(const lam_backward *b, int result, int input)
{
    lam_graph *g = b->g;
    if (!b->supports[0].is_selected) return lam_everywhere;
    const int other = LAM_IMAGES + LAM_FILTERS + LAM_RESPONSES - result - input;
    lam_value known[LAM_CONVOLVED] = {0};
    known[result] = lam_node_fit(g, b->supports[0].mask, lam_value_type(g, b->node->output));
    known[other] = lam_node_fill(g, lam_value_type(g, b->node->inputs[other]), 1);
    return (lam_support){solve_for(g, b->node, input, known), .is_selected = true};
}

static void gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const int result = (int)((const lam_convolve_attrs *)b->node->attrs)->unknown;
    lam_give_within(b, result, b->cotangents[0], b->supports[0]);
    for (int turn = 1; turn < LAM_CONVOLVED; turn++) {
        const int input = (result + turn) % LAM_CONVOLVED;
        const int other = (result + 2 * turn) % LAM_CONVOLVED;
        if (!lam_wants(b, input)) continue;
        lam_value known[LAM_CONVOLVED] = {0};
        known[result] = b->cotangents[0];
        known[other] = b->node->inputs[other];
        if (!lam_is_exact(lam_value_type(g, known[other])->dtype))
            known[other] = lam_confined(g, support_of(b, result, other), known[other]);
        lam_give_within(b, input, solve_for(g, b->node, input, known),
                        support_of(b, result, input));
    }
}

static void tangent(lam_forward *f)
{
    const lam_node *node = f->node;
    const int result = (int)((const lam_convolve_attrs *)node->attrs)->unknown;
    lam_add_tangent(f, 0, lam_tangent(f, result));
    for (int input = 0; input < LAM_CONVOLVED; input++) {
        if (input == result || lam_tangent(f, input) == LAM_NO_VALUE) continue;
        lam_value known[LAM_CONVOLVED];
        memcpy(known, node->inputs, sizeof known);
        known[input] = lam_tangent(f, input), known[result] = LAM_NO_VALUE;
        lam_add_tangent(f, 0, lam_node_of(f->g, node->op, known, LAM_CONVOLVED, node->attrs));
    }
}

static const lam_field fields[] = {
    {LAM_FIELD("result", lam_convolve_attrs, result)},
    {LAM_FIELD("unknown", lam_convolve_attrs, unknown)},
    {LAM_FIELD("groups", lam_convolve_attrs, groups)},
    {LAM_ITEMS("stride", lam_convolve_attrs, along[0].stride, 2, sizeof(lam_window))},
    {LAM_ITEMS("padding", lam_convolve_attrs, along[0].padding, 2, sizeof(lam_window))},
    {LAM_ITEMS("dilation", lam_convolve_attrs, along[0].dilation, 2, sizeof(lam_window))},
};

const lam_rules lam_convolve_primitive = {
    .about = {.name = "convolve", .n_outputs = 1},
    .batch = lam_batch_convolve,
    .infer = lam_infer_stated,
    .gradient = gradient,
    .tangent = tangent,
    LAM_SCHEMA(lam_convolve_attrs, fields),
};

enum { STRIDE, PADDING, DILATION, GROUPS };

static const lam_param_info params[] = {
    {"stride",
     LAM_PARAM_LIST,
     {0},
     "between windows (1 if not given): one number, or height and width"},
    {"padding", LAM_PARAM_LIST, {0}, "of zeros on each side (0), likewise"},
    {"dilation", LAM_PARAM_LIST, {0}, "between a filter's entries (1), likewise"},
    {"groups", LAM_PARAM_INTEGER, {.integer = 1}, "of channels, each with filters of its own"},
};

/* A parameter's value along the height or the width. Its default is also the least allowed. */
static int64_t read_along(lam_graph *g, const lam_node *node, int param, int axis)
{
    const lam_list list = lam_attr_at(node, param)->list;
    const int64_t least = param == PADDING ? 0 : 1;
    if (!list.items) return least;
    if (list.count < 1 || list.count > 2) {
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "%s must be one number or two, not %zu",
                       params[param].name, list.count);
        return least;
    }
    const int64_t value = list.items[list.count == 2 ? axis : 0];
    if (value >= least && value <= INT32_MAX) return value;
    lam_graph_fail(g, value < least ? LAM_ERR_ARGUMENT : LAM_ERR_LIMIT,
                   "%s must be from %" PRId64 " to %d, not %" PRId64, params[param].name, least,
                   INT32_MAX, value);
    return least;
}

static lam_window read_window(lam_graph *g, const lam_node *node, int axis)
{
    return (lam_window){read_along(g, node, STRIDE, axis), read_along(g, node, PADDING, axis),
                        read_along(g, node, DILATION, axis)};
}

static void require_rank(lam_relation *r, lam_type *type, int rank, const char *axes)
{
    if (type->rank != LAM_UNKNOWN && type->rank != rank && type < r->out)
        lam_graph_fail(r->g, LAM_ERR_SHAPE, "%s is %s, but must be %s",
                       r->node->op->about.input_names[type - r->in], lam_type_phrase(type).text,
                       axes);
    lam_relate_rank(r, type, rank, type);
}

static void relate_channels(lam_relation *r, int64_t groups)
{
    lam_type *x = r->in, *w = x + 1;
    const int64_t channels = x->shape[1], filters = w->shape[0], each = w->shape[1];
    int64_t all;
    if (channels != LAM_UNKNOWN && channels % groups)
        lam_graph_fail(r->g, LAM_ERR_SHAPE,
                       "groups is %" PRId64 ", which does not divide the %" PRId64 " channels of x",
                       groups, channels);
    else if (filters != LAM_UNKNOWN && filters % groups)
        lam_graph_fail(r->g, LAM_ERR_SHAPE,
                       "groups is %" PRId64 ", which does not divide the %" PRId64 " filters of w",
                       groups, filters);
    else if (channels != LAM_UNKNOWN && each != LAM_UNKNOWN && each != channels / groups)
        lam_graph_fail(r->g, LAM_ERR_SHAPE,
                       "w has filters of %" PRId64 " channels, but x has %" PRId64
                       " and groups is %" PRId64,
                       each, channels, groups);
    else if (channels != LAM_UNKNOWN)
        lam_relate_extent(r, w, 1, channels / groups, x);
    else if (each != LAM_UNKNOWN && !__builtin_mul_overflow(each, groups, &all))
        lam_relate_extent(r, x, 1, all, w);
}

/* With a stride of 1, the image's extent follows from the result's. */
static void relate_window(lam_relation *r, int axis, lam_window window)
{
    static const char *const lines[] = {"rows", "columns"};
    lam_type *x = r->in, *w = x + 1, *y = r->out;
    const int64_t pixels = x->shape[2 + axis], taps = w->shape[2 + axis];
    if (taps == 0) lam_graph_fail(r->g, LAM_ERR_SHAPE, "the filters of w have no %s", lines[axis]);
    if (r->g->status != LAM_OK || taps == LAM_UNKNOWN) return;

    const int64_t reach = taps - 1 > LAM_MAX_BYTES / window.dilation ? 2 * LAM_MAX_BYTES
                                                                     : (taps - 1) * window.dilation;
    const int64_t slack = 2 * window.padding - reach - 1, windows = y->shape[2 + axis];
    if (pixels == LAM_UNKNOWN) {
        if (window.stride == 1 && windows > slack)
            lam_relate_extent(r, x, 2 + axis, windows - 1 - slack, y);
    } else if (pixels + slack >= 0) {
        lam_relate_extent(r, y, 2 + axis, (pixels + slack) / window.stride + 1, x);
    } else {
        lam_graph_fail(r->g, LAM_ERR_SHAPE,
                       "the filters of w are larger than the padded image: %" PRId64
                       " %s with dilation %" PRId64 ", where x has %" PRId64
                       " and padding is %" PRId64,
                       taps, lines[axis], window.dilation, pixels, window.padding);
    }
}

static void relate(lam_relation *r)
{
    lam_type *x = r->in, *w = x + 1, *bias = r->node->n_inputs > 2 ? x + 2 : NULL, *y = r->out;
    const int64_t groups = lam_attr_at(r->node, GROUPS)->integer;
    const lam_window along[] = {read_window(r->g, r->node, 0), read_window(r->g, r->node, 1)};
    if (groups < 1)
        lam_graph_fail(r->g, LAM_ERR_ARGUMENT, "groups must be 1 or more, not %" PRId64, groups);
    require_rank(r, x, 4, "(images, channels, height, width)");
    require_rank(r, w, 4, "(filters, channels, height, width)");
    require_rank(r, y, 4, NULL);
    if (bias) require_rank(r, bias, 1, "(filters,)");
    if (r->g->status != LAM_OK) return;

    lam_relate_promotion(r, 0, lam_promote_inputs(r, 0));
    lam_relate_axes(r, x, 0, y, 0);
    if (bias) lam_relate_axes(r, w, 0, bias, 0);
    lam_relate_axes(r, w, 0, y, 1);
    if (bias) lam_relate_axes(r, w, 0, bias, 0);
    relate_channels(r, groups);
    for (int axis = 0; axis < 2; axis++) relate_window(r, axis, along[axis]);
}

static void expand(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_convolve_attrs attrs = {lam_tidy_type(node->types, node->types->dtype),
                                      LAM_RESPONSES,
                                      lam_attr_at(node, GROUPS)->integer,
                                      {read_window(g, node, 0), read_window(g, node, 1)}};
    lam_value inputs[] = {node->inputs[0], node->inputs[1], LAM_NO_VALUE};
    if (node->n_inputs > 2) {
        const lam_type along_filters = {.rank = 4, .shape = {1, attrs.result.shape[1], 1, 1}};
        const lam_term filters = {1, {1}}, all = lam_plain_term(4);
        inputs[LAM_RESPONSES] =
            lam_node_relabel(g, node->inputs[2], &filters, &all, &along_filters);
    }
    results[0] = lam_node_of(g, &lam_convolve_primitive, inputs, LAM_CONVOLVED, &attrs);
}

const lam_rules lam_op_conv2d = {
    .about = {"conv2d",
              "the cross-correlation of images (n, c, h, w) with filters (o, c / groups, kh, kw)",
              LAM_INPUTS(2, "x", "w", "bias"), .n_outputs = 1, LAM_PARAMS(params)},
    .relate = relate,
    .expand = expand,
};
