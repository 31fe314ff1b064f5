/* Proves that a matrix is symmetric, from the nodes that compute it. */
#include "ops/linalg/symmetry.h"

#include <string.h>

#include "ops/primitives.h"
#include "ops/table.h"

/* The factor by which swapping two axes changes a value. A product's is the product of its
 * factors'. */
typedef enum symmetry { SKEW = -1, UNKNOWN = 0, SYMMETRIC = 1 } symmetry;

/* A proof that needs more nodes is given up. That bounds the recursion. */
enum { MOST_VISITS = 256 };

typedef struct proof {
    const lam_graph *g;
    int visits;
} proof;

/* Two axes of one extent. NO_AXIS stands for one along which the value is broadcast. */
typedef struct axes {
    int i, j;
} axes;
enum { NO_AXIS = -1 };

static symmetry symmetry_of(proof *p, lam_value x, axes swap);

/* Any value, as a view of one that is no view. */
static lam_view_attrs view_of(const lam_graph *g, lam_value x, lam_value *base)
{
    const lam_node *view = lam_made_by(g, x, &lam_view_primitive);
    *base = view ? view->inputs[0] : x;
    return view ? *(const lam_view_attrs *)view->attrs : lam_whole_view(lam_value_type(g, x));
}

/* Whether the swap turns x into y. */
static bool are_mirrors(const lam_graph *g, lam_value x, lam_value y, axes swap)
{
    const lam_view_attrs a = view_of(g, x, &x), b = view_of(g, y, &y);
    const lam_type *type = lam_value_type(g, x);
    if (x != y && !(lam_mapped_by(g, x, LAM_FN_COLUMN) && lam_mapped_by(g, y, LAM_FN_COLUMN) &&
                    lam_same_shape(type, lam_value_type(g, y))))
        return false;
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->shape[axis] == 1) continue;
        const int along = a.axis_of[axis];
        const int swapped = along == swap.i ? swap.j : along == swap.j ? swap.i : along;
        if (b.axis_of[axis] != swapped || a.start[axis] != b.start[axis] ||
            a.step[axis] != b.step[axis])
            return false;
    }
    return true;
}

static symmetry of_view(proof *p, const lam_node *node, axes swap)
{
    const lam_view_attrs *view = node->attrs;
    const lam_type *input = lam_value_type(p->g, node->inputs[0]);
    axes from = {NO_AXIS, NO_AXIS};
    for (int axis = 0; axis < input->rank; axis++) {
        const int along = view->axis_of[axis];
        if (along != swap.i && along != swap.j) continue;
        int *source = along == swap.i ? &from.i : &from.j;
        if (*source != NO_AXIS || view->start[axis] != 0 || view->step[axis] != 1 ||
            input->shape[axis] != view->result.shape[along])
            return UNKNOWN;
        *source = axis;
    }
    return symmetry_of(p, node->inputs[0], from);
}

static symmetry of_map(proof *p, const lam_node *node, axes swap)
{
    const lam_function function = ((const lam_map_attrs *)node->attrs)->function;
    const lam_value *x = node->inputs;
    if (function == LAM_FN_COLUMN) return UNKNOWN;
    if (node->n_inputs == 2 && are_mirrors(p->g, x[0], x[1], swap)) {
        switch (function) {
        case LAM_FN_SUBTRACT: /* of integers, it may wrap */
            return lam_is_exact(lam_value_type(p->g, x[0])->dtype) ? UNKNOWN : SKEW;
        case LAM_FN_ADD:
        case LAM_FN_MULTIPLY:
        case LAM_FN_EQUAL:
        case LAM_FN_NOT_EQUAL: return SYMMETRIC;
        default: break;
        }
    }
    symmetry of[LAM_REGION_MAX_ARGS] = {SYMMETRIC, SYMMETRIC, SYMMETRIC};
    for (size_t i = 0; i < node->n_inputs; i++) {
        of[i] = i && x[i] == x[0] ? of[0] : symmetry_of(p, x[i], swap);
        if (of[i] == UNKNOWN) return UNKNOWN;
    }
    switch (function) {
    case LAM_FN_NEGATIVE:
    case LAM_FN_SIN: return of[0];
    case LAM_FN_ABS:
    case LAM_FN_COS: return SYMMETRIC;
    case LAM_FN_ADD:
    case LAM_FN_SUBTRACT: return of[0] == of[1] ? of[0] : UNKNOWN;
    case LAM_FN_MULTIPLY:
    case LAM_FN_DIVIDE: return of[0] * of[1];
    default: return of[0] == SKEW || of[1] == SKEW || of[2] == SKEW ? UNKNOWN : SYMMETRIC;
    }
}

static symmetry of_factor(proof *p, lam_value x, const lam_term *term, int32_t i, int32_t j)
{
    if (x == LAM_NO_VALUE) return SYMMETRIC;
    const lam_type *type = lam_value_type(p->g, x);
    axes swap = {NO_AXIS, NO_AXIS};
    for (int axis = 0; axis < term->rank; axis++) {
        if (type->shape[axis] == 1 || (term->label[axis] != i && term->label[axis] != j)) continue;
        int *found = term->label[axis] == i ? &swap.i : &swap.j;
        if (*found != NO_AXIS) return UNKNOWN;
        *found = axis;
    }
    return symmetry_of(p, x, swap);
}

static symmetry of_contraction(proof *p, const lam_node *node, axes swap)
{
    const lam_contract_attrs *attrs = node->attrs;
    const lam_value *x = node->inputs;
    const int32_t i = attrs->out.label[swap.i], j = attrs->out.label[swap.j];
    symmetry product = of_factor(p, x[0], &attrs->a, i, j);
    if (product != UNKNOWN) product *= of_factor(p, x[1], &attrs->b, i, j);
    return x[2] == LAM_NO_VALUE || symmetry_of(p, x[2], swap) == product ? product : UNKNOWN;
}

/* The symmetry of a constant, in its last two axes. */
static symmetry of_constant(const lam_constant_attrs *constant)
{
    const lam_type *type = &constant->result;
    const int64_t n = type->shape[type->rank - 1], size = lam_facts(type->dtype)->size;
    const char *data = constant->data;
    for (int64_t first = 0; first < lam_type_elements(type); first += n * n)
        for (int64_t i = 0; i < n; i++)
            for (int64_t j = 0; j < i; j++)
                if (memcmp(data + (first + i * n + j) * size, data + (first + j * n + i) * size,
                           size) != 0)
                    return UNKNOWN;
    return SYMMETRIC;
}

static symmetry symmetry_of(proof *p, lam_value x, axes swap)
{
    const lam_graph *g = p->g;
    if (swap.i == NO_AXIS || swap.j == NO_AXIS) return swap.i == swap.j ? SYMMETRIC : UNKNOWN;
    if (g->values[x].node < 0 || p->visits++ >= MOST_VISITS) return UNKNOWN;
    const lam_node *node = &g->nodes[g->values[x].node];
    const lam_rules *op = node->op;
    if (op == &lam_view_primitive) return of_view(p, node, swap);
    if (op == &lam_map_primitive) return of_map(p, node, swap);
    if (op == &lam_contract_primitive) return of_contraction(p, node, swap);
    if (op == &lam_convert_primitive) /* which may lose a sign, as to bool */
        return symmetry_of(p, node->inputs[0], swap) == SYMMETRIC ? SYMMETRIC : UNKNOWN;

    const int rank = lam_value_type(g, x)->rank;
    if (lam_min(swap.i, swap.j) != rank - 2) return UNKNOWN;
    if (op == &lam_constant_primitive) return of_constant(node->attrs);
    const bool is_diagonal = (op == &lam_op_makediag && lam_attr_at(node, 0)->integer == 0) ||
                             (op == &lam_op_eye && lam_attr_at(node, 2)->integer == 0);
    return is_diagonal || op == &lam_op_syrk ? SYMMETRIC : UNKNOWN;
}

bool lam_is_symmetric(const lam_graph *g, lam_value x)
{
    const lam_type *type = lam_value_type(g, x);
    const axes last = {type->rank - 2, type->rank - 1};
    return g->status == LAM_OK && !lam_is_complex(type->dtype) && type->rank >= 2 &&
           type->shape[last.i] == type->shape[last.j] &&
           symmetry_of(&(proof){.g = g}, x, last) == SYMMETRIC;
}
