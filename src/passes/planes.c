/* Splits complex work into work on planes, which regions can fuse. Each complex value stays in the
 * graph, but one that is now only the interleaving of two planes is dead, unless a factorization, a
 * large product or an output reads it. */
#include "graph/bodies.h"
#include "ops/algebra.h"
#include "ops/loop.h"
#include "ops/primitives/gather.h"
#include "passes/passes.h"

static bool is_planar(const lam_graph *g, lam_value z)
{
    return lam_made_by(g, z, &lam_complex_primitive);
}

/* The interleaved value that z is the conjugate of; or LAM_NO_VALUE. */
static lam_value unconjugated(const lam_graph *g, lam_value z)
{
    const lam_node *pair = lam_made_by(g, z, &lam_complex_primitive);
    const lam_node *negation = pair ? lam_mapped_by(g, pair->inputs[1], LAM_FN_NEGATIVE) : NULL;
    if (!negation) return LAM_NO_VALUE;
    const lam_node *re = lam_made_by(g, pair->inputs[0], &lam_real_primitive),
                   *im = lam_made_by(g, negation->inputs[0], &lam_imag_primitive);
    return re && im && re->inputs[0] == im->inputs[0] ? re->inputs[0] : LAM_NO_VALUE;
}

/* A view or a reshape. A conjugate's sign stays outermost, for a product to take. */
static lam_value moved(lam_graph *g, const lam_node *node, lam_value plane)
{
    const lam_node *negation = lam_mapped_by(g, plane, LAM_FN_NEGATIVE);
    if (negation) plane = negation->inputs[0];
    plane = node->op == &lam_view_primitive ? lam_node_view(g, plane, node->attrs)
                                            : lam_node_reshape(g, plane, node->attrs);
    return negation ? negated(g, plane) : plane;
}

static lam_value assembled(lam_graph *g, const lam_node *node, int plane)
{
    const lam_assemble_attrs *attrs = node->attrs;
    const lam_type type = lam_tidy_type(&attrs->result, lam_real_dtype(attrs->result.dtype));
    lam_value *pieces = lam_graph_take_values(g, node->n_inputs);
    lam_view_attrs *views = lam_graph_take(g, node->n_inputs, sizeof *views);
    if (!pieces || !views) return LAM_NO_VALUE;
    for (size_t i = 0; i < node->n_inputs; i++) {
        pieces[i] = (plane ? lam_node_imag : lam_node_real)(g, node->inputs[i]);
        views[i] = attrs->views[i];
        views[i].result.dtype = type.dtype;
    }
    return lam_node_assemble(g, &type, node->n_inputs, pieces, views);
}

/* One plane of a node that only moves entries. */
static lam_value plane_of_move(lam_graph *g, const lam_node *node, int plane)
{
    if (node->op == &lam_assemble_primitive) return assembled(g, node, plane);
    const lam_value x = (plane ? lam_node_imag : lam_node_real)(g, node->inputs[0]);
    if (node->op == &lam_convert_primitive) return x;
    if (node->op != &lam_gather_primitive) return moved(g, node, x);
    g->origin.checks &= plane == 0;
    return lam_node_gather(g, x, node->inputs[1], ((const lam_gather_attrs *)node->attrs)->at);
}

/* ---- Products ---- */

/* How many entries a product has along each kind of axis. */
typedef struct product_sizes {
    double batch, m, n, k;
} product_sizes;

static product_sizes sizes_of(const lam_graph *g, const lam_node *node)
{
    enum { IN_A = 1, IN_B = 2, IN_RESULT = 4, IN_ALL = 7 };
    const lam_contract_attrs *attrs = node->attrs;
    const lam_term *terms[] = {&attrs->a, &attrs->b, &attrs->out};
    const lam_type *types[] = {lam_value_type(g, node->inputs[0]),
                               lam_value_type(g, node->inputs[1]), &attrs->result};
    int sides[LAM_CONTRACT_LABELS] = {0};
    double extents[LAM_CONTRACT_LABELS] = {0}, sizes[IN_ALL + 1] = {1, 1, 1, 1, 1, 1, 1, 1};
    for (int side = 0; side < 3; side++) {
        for (int axis = 0; axis < terms[side]->rank; axis++) {
            if (types[side]->shape[axis] == 1) continue;
            sides[terms[side]->label[axis]] |= 1 << side;
            extents[terms[side]->label[axis]] = (double)types[side]->shape[axis];
        }
    }
    for (int label = 0; label < LAM_CONTRACT_LABELS; label++) sizes[sides[label]] *= extents[label];
    return (product_sizes){sizes[IN_ALL], sizes[IN_A | IN_RESULT], sizes[IN_B | IN_RESULT],
                           sizes[IN_A | IN_B]};
}

/* A product that no region would take is faster whole. So is one that has nothing to fuse with,
 * unless its matrices are tiny and many. */
static bool splits_product(const lam_graph *g, const lam_node *node, bool is_alone)
{
    enum { LONGEST_SIDE = 48, MOST_TERMS_ALONE = 64, LONG_BATCH = 256 };
    const lam_contract_attrs *attrs = node->attrs;
    if (attrs->alpha.argument || attrs->beta.argument) return false;
    const product_sizes s = sizes_of(g, node);
    if (is_alone)
        return s.batch >= LONG_BATCH && s.m * s.n > 1 && s.m * s.n * s.k <= MOST_TERMS_ALONE;
    const int n_long = (s.m > LONGEST_SIDE) + (s.n > LONGEST_SIDE) + (s.k > LONGEST_SIDE);
    return n_long < 2 && (s.k <= LONGEST_SIDE || s.batch <= LONGEST_SIDE);
}

/* A product that stays whole reads a conjugate without a copy. LAM_NO_VALUE if it has none. */
static lam_value conjugating_product(lam_graph *g, const lam_node *node)
{
    lam_contract_attrs attrs = *(const lam_contract_attrs *)node->attrs;
    for (int side = 0; side < 2 && !attrs.conjugate_a && node->inputs[1] != LAM_NO_VALUE; side++) {
        const lam_value a = unconjugated(g, node->inputs[side]);
        if (a == LAM_NO_VALUE) continue;
        const lam_term first = attrs.a;
        if (side) attrs.a = attrs.b, attrs.b = first;
        attrs.conjugate_a = true;
        return lam_node_contract(g, a, node->inputs[!side], node->inputs[2], &attrs);
    }
    return LAM_NO_VALUE;
}

/* A plane of a product, while its terms are added up. */
typedef struct partial_sum {
    lam_value value;
    double weight;
} partial_sum;

static void add_term(lam_graph *g, const lam_node *node, partial_sum *sum, double sign, lam_value a,
                     lam_value b)
{
    if (a == LAM_NO_VALUE || (b == LAM_NO_VALUE && node->inputs[1] != LAM_NO_VALUE)) return;
    lam_value factors[] = {a, b};
    for (int i = 0; i < 2; i++) {
        const lam_node *negation = lam_mapped_by(g, factors[i], LAM_FN_NEGATIVE);
        if (negation && lam_is_lane_dtype(lam_value_type(g, factors[i])->dtype))
            factors[i] = negation->inputs[0], sign = -sign;
    }
    lam_contract_attrs attrs = *(const lam_contract_attrs *)node->attrs;
    attrs.result.dtype = lam_real_dtype(attrs.result.dtype);
    attrs.alpha.value *= sign;
    attrs.beta.value = sum->weight;
    attrs.conjugate_a = false;
    *sum = (partial_sum){lam_node_contract(g, factors[0], factors[1], sum->value, &attrs), 1};
}

/* A plane of zeros is left out, unless the user asked for it: 0 times Inf is NaN. */
static lam_planes planes_of_factor(lam_graph *g, lam_value z)
{
    if (g->origin.is_gradient || !lam_has_planes(g, z)) return lam_planes_of(g, z);
    const lam_value re = lam_node_real(g, z);
    return (lam_planes){re, lam_node_imag(g, z)};
}

static lam_planes planes_of_product(lam_graph *g, const lam_node *node)
{
    const lam_contract_attrs *attrs = node->attrs;
    const lam_planes a = planes_of_factor(g, node->inputs[0]),
                     b = planes_of_factor(g, node->inputs[1]),
                     c = lam_planes_of(g, node->inputs[2]);
    const double of_a = attrs->conjugate_a ? -1 : 1;
    partial_sum re = {c.re, attrs->beta.value}, im = {c.im, attrs->beta.value};
    add_term(g, node, &re, 1, a.re, b.re);
    add_term(g, node, &im, of_a, a.im, b.re);
    if (node->inputs[1] != LAM_NO_VALUE) {
        add_term(g, node, &re, -of_a, a.im, b.im);
        add_term(g, node, &im, 1, a.re, b.im);
    }
    re.value = scaled(g, re.weight, re.value);
    return (lam_planes){re.value, scaled(g, im.weight, im.value)};
}

/* ---- Loops. Each complex operand becomes two real ones. ---- */

static void split_nodes(lam_copier *c, bool is_alone);

/* Appends the value, or its planes, to a list. Gives the new length. */
static int32_t append_planes(lam_graph *g, lam_value *list, int32_t count, lam_value x)
{
    list[count++] = lam_node_real(g, x);
    if (lam_has_planes(g, x)) list[count++] = lam_node_imag(g, x);
    return count;
}

/* The reverse: takes the next value from a list, or the next two as planes. */
static lam_value take_planes(lam_graph *g, const lam_value **list, const lam_type *type)
{
    const lam_value *next = *list;
    *list += 1 + lam_is_complex(type->dtype);
    return lam_is_complex(type->dtype)
               ? lam_node_interleave(g, (lam_planes){next[0], next[1]}, type)
               : next[0];
}

static const lam_graph *split_body(lam_graph *g, const lam_graph *old)
{
    lam_graph *body = lam_graph_nested(g, old->level);
    lam_value *outputs = lam_graph_take_values(g, 2 * (size_t)old->n_outputs);
    if (!body || !outputs) return NULL;
    for (lam_value x = 0; x < old->n_inputs; x++) {
        const lam_type *type = old->values[x].type;
        const lam_type real = lam_tidy_type(type, lam_real_dtype(type->dtype));
        for (int plane = 0; plane <= lam_is_complex(type->dtype); plane++) {
            const lam_value input = lam_graph_add_input(body, &real);
            if (input != LAM_NO_VALUE) body->values[input].is_mapped = old->values[x].is_mapped;
        }
    }
    lam_copier c = lam_begin_copy(body, old, NULL);
    const lam_value *inputs = body->inputs;
    for (lam_value x = 0; x < old->n_inputs && body->status == LAM_OK; x++)
        c.map[x] = take_planes(body, &inputs, old->values[x].type);
    split_nodes(&c, false);

    int32_t count = 0;
    for (int32_t i = 0; i < old->n_outputs && body->status == LAM_OK; i++)
        count = append_planes(body, outputs, count, c.map[old->outputs[i]]);
    for (int32_t i = 0; i < count; i++) lam_graph_add_output(body, outputs[i]);
    if (body->n_inputs + count > LAM_LOOP_MAX_OPERANDS)
        lam_graph_fail(body, LAM_ERR_LIMIT, "a scan has over %d real inputs and results",
                       LAM_LOOP_MAX_OPERANDS);
    return lam_graph_ok(g, body->status) ? body : NULL;
}

static void split_loop(const lam_copier *c, lam_node loop)
{
    lam_graph *g = c->g;
    const lam_scan_attrs *old = loop.attrs;
    lam_scan_attrs attrs = *old;
    lam_value *inputs = lam_graph_take_values(g, 2 * loop.n_inputs);
    lam_value *results = lam_graph_take_values(g, 2 * (size_t)loop.n_results);
    attrs.body = split_body(g, old->body);
    if (!inputs || !results || !attrs.body) return;

    int32_t count = 0;
    for (int32_t i = 0; i < (int32_t)loop.n_inputs; i++) {
        count = append_planes(g, inputs, count, loop.inputs[i]);
        if (lam_has_planes(g, loop.inputs[i]) && i < old->n_carried + old->n_sliced)
            ++*(i < old->n_carried ? &attrs.n_carried : &attrs.n_sliced);
    }
    loop.inputs = inputs, loop.n_inputs = count, loop.attrs = &attrs;
    loop.n_results = attrs.body->n_outputs;
    lam_graph_add(g, &loop, results);

    const lam_value *next = results;
    for (lam_value x = loop.output; x < loop.output + c->original->n_results; x++)
        c->map[x] = take_planes(g, &next, c->old->values[x].type);
}

/* ---- The pass ---- */

static bool has_complex(const lam_graph *g)
{
    for (lam_value x = 0; x < g->n_values; x++)
        if (lam_has_planes(g, x)) return true;
    for (int32_t n = 0; n < g->n_nodes; n++)
        if (lam_runs_bodies(&g->nodes[n]) && has_complex(lam_body_of(&g->nodes[n], 0))) return true;
    return false;
}

static bool only_views(const lam_node *node)
{
    return node->op == &lam_view_primitive || node->op == &lam_reshape_primitive;
}

/* Gives the node's result, or LAM_NO_VALUE to keep the node. What `is_alone` has nothing to fuse
 * with. */
static lam_value split(lam_graph *g, const lam_node *node, const lam_type *type, bool is_alone)
{
    const lam_rules *op = node->op;
    if (op == &lam_real_primitive) return lam_node_real(g, node->inputs[0]);
    if (op == &lam_imag_primitive) return lam_node_imag(g, node->inputs[0]);
    if (op == &lam_contract_primitive && lam_is_complex(type->dtype))
        return splits_product(g, node, is_alone)
                   ? lam_node_interleave(g, planes_of_product(g, node), type)
                   : conjugating_product(g, node);
    if (!lam_is_complex(type->dtype) || is_alone) return LAM_NO_VALUE;
    if (op == &lam_view_primitive && unconjugated(g, node->inputs[0]) != LAM_NO_VALUE)
        return lam_node_conj(g, lam_node_view(g, unconjugated(g, node->inputs[0]), node->attrs));

    const bool follows_input = only_views(node) || op == &lam_gather_primitive;
    if (follows_input ? !is_planar(g, node->inputs[0])
                      : op != &lam_assemble_primitive && op != &lam_convert_primitive)
        return LAM_NO_VALUE;
    const lam_value re = plane_of_move(g, node, 0);
    return lam_node_interleave(g, (lam_planes){re, plane_of_move(g, node, 1)}, type);
}

static void split_nodes(lam_copier *c, bool is_alone)
{
    lam_graph *g = c->g;
    for (lam_node node; lam_next_node(c, &node);) {
        const lam_value_info *was = &c->old->values[node.output];
        const lam_value first = g->n_values;
        lam_value *results = c->map + node.output;
        g->site = was->site;
        if (node.op == &lam_loop_primitive)
            split_loop(c, node);
        else if ((*results = split(g, &node, was->type, is_alone)) == LAM_NO_VALUE)
            lam_copy_node(c, &node, results);
        for (lam_value x = first; x < g->n_values; x++)
            g->values[x].is_mapped |=
                was->is_mapped && lam_same_shape(g->values[x].type, was->type);
    }
    g->site = LAM_ANYWHERE;
}

void lam_split_complex(lam_graph *g)
{
    if (g->status != LAM_OK || !has_complex(g)) return;
    const lam_graph old = *g;
    int32_t n_working = 0;
    for (const lam_node *node = old.nodes; node < LAM_END(old.nodes, old.n_nodes); node++)
        n_working += node->n_inputs > 0 && !only_views(node);

    *g = (lam_graph){.arena = old.arena, .level = old.level, .origin = old.origin};
    lam_copier c = lam_begin_copy(g, &old, NULL);
    for (lam_value x = 0; x < old.n_inputs && g->status == LAM_OK; x++)
        if ((c.map[x] = lam_graph_add_input(g, old.values[x].type)) != LAM_NO_VALUE)
            g->values[x] = old.values[x];
    split_nodes(&c, n_working <= 1);
    lam_copy_outputs(&c);
}
