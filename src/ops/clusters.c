#include "ops/clusters.h"

#include "ops/algebra.h"

lam_value lam_cluster_width(lam_graph *g, lam_value values, int64_t size)
{
    lam_value largest = reduced(g, &lam_op_max, apply(g, LAM_FN_ABS, values), 1);
    return as_column(g, scaled(g, 16 * sqrt((double)size) * epsilon_of(g, values), largest));
}

static lam_value is_within(lam_graph *g, lam_value x, lam_value width)
{
    return combine(g, LAM_FN_LESS_EQUAL, apply(g, LAM_FN_ABS, x), width);
}

lam_value lam_reciprocal_beyond(lam_graph *g, lam_value x, lam_value width)
{
    return where(g, is_within(g, x, width), number(g, x, 0), reciprocal(g, x));
}

/* Mixed derivatives commute, so the rates are a pullback from the values' cotangent to the vectors.
 * What is free of the gauge adds nothing to them within a cluster. It is held fixed, which keeps
 * the rest of the program out of that pullback. */
lam_parting lam_part_values(const lam_backward *b, lam_value values, const lam_vectors *vectors,
                            int count)
{
    lam_graph *g = b->g;
    const lam_type *type = lam_value_type(g, values);
    const lam_value positions = lam_node_positions(g, type->shape[type->rank - 1], type->dtype);
    lam_parting parting = {plus(g, positions, number(g, values, 1)), {LAM_NO_VALUE, LAM_NO_VALUE}};
    const lam_value cotangent = b->cotangents[values - b->node->output];
    if (cotangent == LAM_NO_VALUE || b->is_for_limit) return parting;

    const lam_value rates = lam_node_broadcast(g, parting.values, type);
    const lam_value xs[] = {vectors[0].value, vectors[count - 1].value};
    const lam_pullback pullback = {.n_ys = 1,
                                   .n_xs = count,
                                   .ys = &cotangent,
                                   .cotangents = &rates,
                                   .xs = xs,
                                   .is_behind_where = b->is_behind_where,
                                   .is_for_limit = true,
                                   .is_held = lam_find_gauge_free(b, vectors, count)};
    if (pullback.is_held) lam_pull_back(g, &pullback, parting.cotangents);
    for (lam_value *rate = parting.cotangents; rate < parting.cotangents + 2; rate++) {
        double constant;
        if (lam_is_number(g, *rate, &constant) && constant == 0) *rate = LAM_NO_VALUE;
    }
    return parting;
}

lam_value lam_noise_of_columns(lam_graph *g, lam_value x)
{
    if (x == LAM_NO_VALUE) return x;
    const lam_value magnitudes = flipped(g, apply(g, LAM_FN_ABS, x));
    return flipped(g, scaled(g, 2 * epsilon_of(g, x), reduced(g, &lam_op_sum, magnitudes, 1)));
}

lam_value lam_quotient_or_limit(lam_graph *g, lam_vanishing top, lam_vanishing bottom)
{
    const lam_value quotient =
        times(g, lam_reciprocal_beyond(g, bottom.value, bottom.noise), top.value);
    if (top.rate == LAM_NO_VALUE || quotient == LAM_NO_VALUE) return quotient;
    lam_value limit = lam_reciprocal_beyond(g, bottom.rate, number(g, quotient, 0));
    limit = held(g, chained(g, limit, top.rate));

    const lam_value small = scaled(g, 1 / (16 * sqrt(epsilon_of(g, quotient))), bottom.noise);
    const lam_value residual = minus(g, top.value, times(g, limit, bottom.value));
    const lam_value is_better = combine(g, LAM_FN_AND, is_within(g, bottom.value, small),
                                        is_within(g, residual, top.noise));
    return where(g, combine(g, LAM_FN_OR, is_better, is_within(g, bottom.value, bottom.noise)),
                 limit, quotient);
}
