/* The gradient of a scatter. A value that is overwritten, or that loses to another, is left out as
 * `where` leaves one out. Those that tie for a minimum or a maximum share its gradient equally. */
#include "ops/algebra.h"
#include "ops/gradients/cotangents.h"
#include "ops/primitives/gather.h"

enum { TABLE, INDICES, VALUES };

static lam_indexing indexing_of(const lam_backward *b)
{
    return ((const lam_gather_attrs *)b->node->attrs)->at;
}

static lam_value gathered(const lam_backward *b, lam_value table)
{
    return lam_node_gather(b->g, table, b->node->inputs[INDICES], indexing_of(b));
}

static lam_value scattered(const lam_backward *b, lam_update update, lam_value table,
                           lam_value values)
{
    return lam_node_scatter(b->g, update, table, b->node->inputs[INDICES], values, indexing_of(b));
}

/* A mask for the result, with its full extent along the axes that the indices concern. */
static lam_value spread_mask(const lam_backward *b, lam_value mask)
{
    lam_graph *g = b->g;
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    const lam_type type =
        lam_table_like(lam_value_type(g, b->node->output), indexing_of(b), lam_value_type(g, mask));
    return lam_node_broadcast(g, mask, &type);
}

/* The values that land in the result's support. */
static lam_support landing_support(const lam_backward *b)
{
    if (!lam_is_partial(b->supports[0])) return b->supports[0];
    return (lam_support){gathered(b, spread_mask(b, b->supports[0].mask)), .is_selected = true};
}

/* Gives an input the gradient where `holds`, a bool that broadcasts to its shape. */
static void give_where(lam_backward *b, size_t input, lam_value holds, lam_value gradient,
                       lam_support support)
{
    lam_graph *g = b->g;
    const lam_type *type = lam_value_type(g, b->node->inputs[input]);
    const lam_type real = lam_tidy_type(type, lam_facts(type->dtype)->accumulator);
    lam_give_within(b, input, where(g, holds, gradient, number(g, gradient, 0)),
                    lam_narrowed(g, support, lam_node_fit(g, holds, &real), true));
}

/* Each value writes its own number, from 1, to a table of zeros. Then it looks whether that stayed.
 */
static void set_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_type *indices = lam_value_type(g, b->node->inputs[INDICES]);
    const lam_indexing at = indexing_of(b);
    lam_type table = lam_table_like(lam_value_type(g, b->node->output), at, NULL);
    lam_type picked = lam_gathered_type(&table, indices, at);
    for (int axis = 1; axis <= at.before; axis++) picked.shape[at.axis - axis] = 1;
    for (int axis = 1; axis < table.rank - at.axis; axis++) picked.shape[picked.rank - axis] = 1;
    const int64_t count = lam_type_elements(&picked);
    if (table.dtype != LAM_FLOAT64)
        table.dtype = count < 1 << FLT_MANT_DIG ? LAM_FLOAT32 : LAM_FLOAT64;

    lam_value numbers = lam_node_positions(g, count, table.dtype);
    numbers = lam_node_reshape(g, plus(g, numbers, number(g, numbers, 1)), &picked);
    const lam_value last = scattered(b, LAM_UPDATE_SET, lam_node_fill(g, &table, 0), numbers);
    const lam_value cotangent = b->cotangents[0];
    if (lam_wants(b, TABLE))
        give_where(b, TABLE, apply(g, LAM_FN_NOT, last), cotangent, b->supports[0]);
    if (lam_wants(b, VALUES))
        give_where(b, VALUES, combine(g, LAM_FN_EQUAL, gathered(b, last), numbers),
                   gathered(b, cotangent), landing_support(b));
}

/* Nothing loses to NaN, so an entry always has some input to share its gradient among. */
static void extreme_gradient(lam_backward *b, lam_function loses)
{
    lam_graph *g = b->g;
    const lam_value *inputs = b->node->inputs, result = b->node->output;
    const lam_dtype real = lam_facts(lam_value_type(g, result)->dtype)->accumulator;
    const lam_value entry_wins = apply(g, LAM_FN_NOT, combine(g, loses, inputs[TABLE], result));
    const lam_value value_wins =
        apply(g, LAM_FN_NOT, combine(g, loses, inputs[VALUES], gathered(b, result)));
    const lam_value winners =
        scattered(b, LAM_UPDATE_ADD, lam_node_convert(g, entry_wins, real), value_wins);
    const lam_value share = over(g, b->cotangents[0], winners);
    if (lam_wants(b, TABLE)) give_where(b, TABLE, entry_wins, share, b->supports[0]);
    if (lam_wants(b, VALUES))
        give_where(b, VALUES, value_wins, gathered(b, share), landing_support(b));
}

void lam_scatter_gradient(lam_backward *b)
{
    const lam_update update = ((const lam_gather_attrs *)b->node->attrs)->update;
    if (update == LAM_UPDATE_SET) {
        set_gradient(b);
    } else if (update == LAM_UPDATE_ADD) {
        lam_pass_gradient(b);
        if (lam_wants(b, VALUES))
            lam_give_within(b, VALUES, gathered(b, b->cotangents[0]), landing_support(b));
    } else {
        extreme_gradient(b, update == LAM_UPDATE_MAX ? LAM_FN_LESS : LAM_FN_GREATER);
    }
}
