/* The shape rule of every product, and its expansion into contractions of two tensors. */
#include "ops/products/product.h"

#include "einsum/order.h"
#include "graph/relation.h"

static lam_status describe(lam_graph *g, const lam_node *node, lam_product *product)
{
    const lam_product_rule *rule = node->op->detail;
    *product = (lam_product){.n_factors = node->n_inputs};
    lam_status status = lam_network_of_inputs(g, node, &product->network);
    if (status == LAM_OK) status = rule->describe(g, node, product);
    if (status == LAM_OK) status = lam_resolve_inputs(g, node, &product->network);
    return status;
}

static lam_dtype promote_factors(const lam_product *product)
{
    uint32_t dtypes = 0;
    for (size_t i = 0; i < product->n_factors; i++)
        dtypes |= 1U << product->network.types[i]->dtype;
    return lam_promote_all(dtypes);
}

lam_status lam_product_infer(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_product product;
    lam_status status = describe(g, node, &product);
    if (status != LAM_OK) return status;
    lam_dtype dtype = promote_factors(&product);
    if (product.n_factors < node->n_inputs)
        dtype = lam_dtype_promote(dtype, product.network.types[product.n_factors]->dtype);
    results[0] = lam_term_type(&product.network, &product.network.output, dtype);
    return LAM_OK;
}

/* Axes can be labelled only once the factors' ranks are known. The input that is added need not
 * have a rank yet: it takes the product's. */
void lam_product_relate(lam_relation *r)
{
    lam_relate_promotion(r, 0, lam_promote_inputs(r, 0));
    const lam_product_rule *rule = r->node->op->detail;
    lam_node node = *r->node;
    const bool adds = node.op->about.max_inputs == 3 && node.n_inputs == 3;
    lam_type *addend = &r->in[node.n_inputs - 1];
    if (adds && addend->rank == LAM_UNKNOWN) node.n_inputs--;
    for (size_t i = 0; i < node.n_inputs; i++)
        if (r->in[i].rank == LAM_UNKNOWN) return;

    lam_product product = {.n_factors = node.n_inputs};
    const lam_network *network = &product.network;
    const int32_t **labels = lam_graph_take(r->g, r->node->n_inputs + 1, sizeof *labels);
    if (!labels || !lam_graph_ok(r->g, lam_network_of_inputs(r->g, &node, &product.network)) ||
        !lam_graph_ok(r->g, rule->describe(r->g, &node, &product)))
        return;
    lam_relate_rank(r, r->out, network->output.rank, r->in);
    for (size_t i = 0; i < node.n_inputs; i++) labels[i] = network->terms[i].label;
    labels[r->node->n_inputs] = network->output.label;

    for (int i = 0; i < 2 && product.flattens; i++) {
        if (r->in[i].rank == 1) continue;
        labels[i] = NULL;
        if (lam_shape_is_known(&r->in[i]))
            lam_relate_extent(r, r->out, i, lam_type_elements(&r->in[i]), &r->in[i]);
    }
    if (adds && addend->rank == LAM_UNKNOWN && r->guesses) {
        lam_relate_rank(r, addend, network->output.rank, r->out);
        labels[2] = network->output.label;
    }
    lam_relate_labels(r, labels, network->n_labels, network->n_broadcast);
}

/* An operand or an intermediate, with its labels. */
typedef struct factor {
    lam_value value;
    lam_term term;
} factor;

static const factor no_factor = {.value = LAM_NO_VALUE};

typedef struct expansion {
    lam_graph *g;
    const lam_product *product;
    lam_dtype dtype; /* of the whole product */
    factor *factors; /* the operands, then room for the intermediates */
    lam_term *indices;
} expansion;

/* Half precision is rounded only at the end, and a real part of a complex network stays real. */
static factor contract_partly(const expansion *e, const factor *a, const factor *b,
                              const lam_term *kept)
{
    lam_dtype dtype = lam_is_exact(e->dtype) ? e->dtype : lam_facts(e->dtype)->accumulator;
    if (!lam_is_complex(lam_value_type(e->g, a->value)->dtype) &&
        !lam_is_complex(lam_value_type(e->g, b->value)->dtype))
        dtype = lam_real_dtype(dtype);
    lam_contract_attrs attrs = {
        .a = a->term,
        .b = b->term,
        .out = *kept,
        .result = lam_term_type(&e->product->network, kept, dtype),
        .alpha = {.value = 1},
    };
    return (factor){lam_node_contract(e->g, a->value, b->value, LAM_NO_VALUE, &attrs), *kept};
}

static lam_value contract_finally(const expansion *e, const factor *a, const factor *b)
{
    const lam_network *network = &e->product->network;
    lam_contract_attrs attrs = {
        .a = a->term,
        .b = b->term,
        .out = network->output,
        .result = lam_term_type(network, &network->output, e->dtype),
        .alpha = e->product->alpha,
        .conjugate_a =
            e->product->conjugate_a && lam_is_complex(lam_value_type(e->g, a->value)->dtype),
    };
    return lam_node_contract(e->g, a->value, b->value, LAM_NO_VALUE, &attrs);
}

static bool is_subset(const lam_term *part, const lam_term *whole)
{
    for (int i = 0; i < part->rank; i++)
        if (lam_term_find(whole, part->label[i]) < 0) return false;
    return true;
}

/* Sums each operand over the labels that nothing else has, where the product would otherwise
 * repeat that sum. */
static void sum_private_labels(const expansion *e)
{
    const lam_network *network = &e->product->network;
    size_t n = e->product->n_factors;
    int32_t *holders = lam_graph_take(e->g, network->n_labels, sizeof *holders);
    if (!holders) return;
    for (int i = 0; i < network->output.rank; i++) holders[network->output.label[i]]++;
    for (size_t t = 0; t < n; t++)
        for (int i = 0; i < e->indices[t].rank; i++) holders[e->indices[t].label[i]]++;

    for (size_t t = 0; t < n; t++) {
        lam_term kept = {0};
        for (int i = 0; i < e->indices[t].rank; i++)
            if (holders[e->indices[t].label[i]] > 1)
                kept.label[kept.rank++] = e->indices[t].label[i];
        if (kept.rank == e->indices[t].rank) continue;
        if (n == 2 && is_subset(&e->indices[1 - t], &e->indices[t])) continue;
        e->factors[t] = contract_partly(e, &e->factors[t], &no_factor, &kept);
        e->indices[t] = kept;
    }
}

static lam_value multiply(const expansion *e)
{
    const lam_network *network = &e->product->network;
    size_t n = e->product->n_factors;
    factor *factors = e->factors;

    /* One empty operand makes the product empty or zero, whatever the others hold. */
    for (size_t t = 0; t < n; t++)
        if (lam_type_elements(network->types[t]) == 0)
            return contract_finally(e, &factors[t], &no_factor);

    if (n == 1) {
        if (!lam_scalar_is(e->product->alpha, 1) || !is_subset(&e->indices[0], &network->output))
            return contract_finally(e, &factors[0], &no_factor);
        lam_type result = lam_term_type(network, &network->output, e->dtype);
        return lam_node_relabel(e->g, factors[0].value, &factors[0].term, &network->output,
                                &result);
    }

    sum_private_labels(e);
    if (n == 2) return contract_finally(e, &factors[0], &factors[1]);

    lam_pair *pairs = lam_graph_take(e->g, n - 1, sizeof *pairs);
    if (!pairs || !lam_graph_ok(e->g, lam_order_pairs(e->g->arena, network, e->indices, n, pairs)))
        return LAM_NO_VALUE;
    for (size_t p = 0; p < n - 2; p++)
        factors[n + p] = contract_partly(e, &factors[pairs[p].tensor[0]],
                                         &factors[pairs[p].tensor[1]], &pairs[p].result);
    return contract_finally(e, &factors[pairs[n - 2].tensor[0]], &factors[pairs[n - 2].tensor[1]]);
}

void lam_product_expand(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_product product;
    if (!lam_graph_ok(g, describe(g, node, &product))) return;
    const lam_network *network = &product.network;
    /* A contraction that conjugates has no derivatives. */
    const bool conjugates_first = product.conjugate_a && g->level == LAM_DIFFERENTIABLE;
    product.conjugate_a &= !conjugates_first;
    size_t n = product.n_factors;
    expansion e = {
        .g = g,
        .product = &product,
        .dtype = promote_factors(&product),
        .factors = lam_graph_take(g, 2 * n, sizeof *e.factors),
        .indices = lam_graph_take(g, n, sizeof *e.indices),
    };
    if (!e.factors || !e.indices) return;

    /* Scaling by a fraction makes sense if what is added is inexact, even if the factors are not.
     * Nor is a product rounded to a half on its way to something wider. */
    if (n < node->n_inputs && (lam_is_exact(e.dtype) || lam_is_half(e.dtype)))
        e.dtype = lam_dtype_promote(e.dtype, network->types[n]->dtype);

    for (size_t t = 0; t < n; t++) {
        lam_value value = node->inputs[t];
        if (product.flattens) value = lam_node_reshape(g, value, network->types[t]);
        if (t == 0 && conjugates_first) value = lam_node_conj(g, value);
        e.factors[t] = (factor){value, network->terms[t]};
        e.indices[t] = lam_network_indices(network, t);
    }
    results[0] = multiply(&e);

    if (n < node->n_inputs) {
        lam_value addend = lam_node_relabel(g, node->inputs[n], &network->terms[n],
                                            &network->output, lam_value_type(g, results[0]));
        results[0] = lam_node_accumulate(g, results[0], product.beta, addend);
    }
}
