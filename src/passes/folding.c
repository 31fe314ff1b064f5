/* Folds transposes, scales and sums into the products next to them: alpha op(a) op(b) + beta c is
 * one step. */
#include <math.h>

#include "ops/primitives.h"
#include "passes/passes.h"

bool lam_is_plain_contraction(const lam_graph *g, const lam_node *node)
{
    if (!node || node->op != &lam_contract_primitive) return false;
    const lam_type *result = node->attrs;
    for (int i = 0; i < 3; i++) {
        const lam_type *type =
            node->inputs[i] == LAM_NO_VALUE ? result : lam_value_type(g, node->inputs[i]);
        if (type->dtype != result->dtype || lam_type_elements(type) == 0) return false;
    }
    return lam_is_lane_dtype(result->dtype) && lam_type_elements(result) > 0;
}

/* A contraction that is being put together. */
typedef struct draft {
    lam_contract_attrs attrs;
    lam_value inputs[3];
} draft;

static draft draft_of(const lam_node *node)
{
    return (draft){*(const lam_contract_attrs *)node->attrs,
                   {node->inputs[0], node->inputs[1], node->inputs[2]}};
}

static bool finish(lam_graph *g, const draft *d, lam_value *results)
{
    results[0] = lam_node_contract(g, d->inputs[0], d->inputs[1], d->inputs[2], &d->attrs);
    return true;
}

/* If the map is a number times something, gives that. */
static lam_value unscaled(const lam_graph *g, const lam_node *map, double *factor)
{
    const int64_t function = map ? ((const lam_map_attrs *)map->attrs)->function : LAM_FN_NUMBER;
    *factor = -1;
    if (function == LAM_FN_NEGATIVE) return map->inputs[0];
    for (int i = 0; i < 2 && function == LAM_FN_MULTIPLY; i++)
        if (lam_is_number(g, map->inputs[i], factor)) return map->inputs[1 - i];
    return LAM_NO_VALUE;
}

/* A large or a tiny factor may be there to keep something in range, so it stays where it is. */
static bool is_moderate(double factor)
{
    return fabs(factor) >= 0x1p-16 && fabs(factor) <= 0x1p16;
}

/* Takes the scale off x, if that leaves x unused, and puts it on `scalar`. */
static bool peel_scale(const lam_graph *g, lam_value *x, lam_scalar *scalar)
{
    double factor;
    const lam_value inner = unscaled(g, lam_only_for(g, *x, &lam_map_primitive), &factor);
    if (inner == LAM_NO_VALUE || !is_moderate(factor * scalar->value)) return false;
    *x = inner;
    scalar->value *= factor;
    return true;
}

/* alpha comes after the sum, which could overflow without a factor's scale. A sign is harmless. */
static bool peel_sign(const lam_graph *g, lam_value *x, lam_scalar *alpha)
{
    double factor;
    const lam_value inner = unscaled(g, lam_made_by(g, *x, &lam_map_primitive), &factor);
    return inner != LAM_NO_VALUE && factor == -1 && peel_scale(g, x, alpha);
}

/* A label that no axis of a node has: for one of extent 1, whose label does not matter. */
static int32_t spare_label(int axis)
{
    return LAM_CONTRACT_LABELS + axis;
}

static bool peel_transpose(const lam_graph *g, lam_value *x, lam_term *term)
{
    const lam_node *node = lam_made_by(g, *x, &lam_view_primitive);
    const lam_type *input = node ? lam_value_type(g, node->inputs[0]) : NULL;
    if (!node || !lam_view_permutes(node->attrs, input)) return false;
    const lam_view_attrs *view = node->attrs;
    const lam_term outer = *term;
    term->rank = input->rank;
    for (int axis = 0; axis < input->rank; axis++)
        term->label[axis] =
            input->shape[axis] == 1 ? spare_label(axis) : outer.label[view->axis_of[axis]];
    *x = node->inputs[0];
    return true;
}

/* The sum of a product of entries is a product. But two maps' results are cheaper to multiply where
 * they are made than to store. */
static bool peel_multiply(const lam_graph *g, draft *d)
{
    const lam_node *map = lam_only_for(g, d->inputs[0], &lam_map_primitive);
    if (d->inputs[1] != LAM_NO_VALUE || !map || !lam_mapped_by(g, d->inputs[0], LAM_FN_MULTIPLY) ||
        lam_made_by(g, map->inputs[0], &lam_map_primitive) ||
        lam_made_by(g, map->inputs[1], &lam_map_primitive))
        return false;
    d->inputs[0] = map->inputs[0];
    d->inputs[1] = map->inputs[1];
    d->attrs.b = d->attrs.a;
    return true;
}

static bool fold_operands(lam_graph *g, const lam_node *node, lam_value *results)
{
    draft d = draft_of(node);
    bool changed = false;
    for (bool peeled = true; peeled; changed |= peeled) {
        peeled = peel_multiply(g, &d);
        for (int side = 0; side < 2; side++) {
            peeled |= peel_sign(g, &d.inputs[side], &d.attrs.alpha);
            peeled |= peel_transpose(g, &d.inputs[side], side ? &d.attrs.b : &d.attrs.a);
        }
    }
    return changed && finish(g, &d, results);
}

const lam_node *lam_open_product(const lam_graph *g, lam_value x)
{
    const lam_node *node = lam_only_for(g, x, &lam_contract_primitive);
    return lam_is_plain_contraction(g, node) && node->inputs[2] == LAM_NO_VALUE ? node : NULL;
}

static bool fold_transposed_result(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_node *product = lam_open_product(g, node->inputs[0]);
    const lam_view_attrs *view = node->attrs;
    if (!product || !lam_view_permutes(view, product->attrs)) return false;
    draft d = draft_of(product);
    const lam_contract_attrs *was = product->attrs;
    d.attrs.result = view->result;
    d.attrs.out.rank = view->result.rank;
    for (int axis = 0; axis < view->result.rank; axis++) d.attrs.out.label[axis] = -1 - axis;
    for (int axis = 0; axis < was->result.rank; axis++)
        if (was->result.shape[axis] != 1)
            d.attrs.out.label[view->axis_of[axis]] = was->out.label[axis];
    g->origin = product->origin;
    return finish(g, &d, results);
}

static bool fold_scaled_result(lam_graph *g, const lam_node *node, lam_value *results)
{
    double factor;
    const lam_node *product = lam_open_product(g, unscaled(g, node, &factor));
    if (!product) return false;
    draft d = draft_of(product);
    d.attrs.alpha.value *= factor;
    g->origin = product->origin;
    return is_moderate(d.attrs.alpha.value) && finish(g, &d, results);
}

static bool fold_sum(lam_graph *g, const lam_node *node, lam_value *results)
{
    const int64_t function = ((const lam_map_attrs *)node->attrs)->function;
    for (int side = 1; side >= 0 && (function == LAM_FN_ADD || function == LAM_FN_SUBTRACT);
         side--) {
        const lam_node *product = lam_open_product(g, node->inputs[side]);
        if (!product || product->inputs[1] == LAM_NO_VALUE) continue;
        draft d = draft_of(product);
        d.inputs[2] = node->inputs[1 - side];
        d.attrs.beta.value = 1;
        if (function == LAM_FN_SUBTRACT) (side ? &d.attrs.alpha : &d.attrs.beta)->value *= -1;
        peel_scale(g, &d.inputs[2], &d.attrs.beta);
        g->origin = product->origin;
        return finish(g, &d, results);
    }
    return false;
}

static bool fold(const lam_copier *r, const lam_node *node, lam_value *results)
{
    lam_graph *g = r->g;
    if (lam_is_plain_contraction(g, node)) return fold_operands(g, node, results);
    if (node->op == &lam_view_primitive) return fold_transposed_result(g, node, results);
    return node->op == &lam_map_primitive &&
           (fold_scaled_result(g, node, results) || fold_sum(g, node, results));
}

void lam_fold_into_products(lam_graph *g)
{
    lam_rewrite(g, fold, NULL);
}
