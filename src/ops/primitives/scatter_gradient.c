/* The derivatives of a scatter. A value that is overwritten, or that loses to another, is left out
 * as `where` leaves one out. Those that tie for a minimum or a maximum share its gradient equally.
 */
#include "ops/algebra.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"
#include "ops/primitives/gather.h"

enum { TABLE, INDICES, VALUES };

static lam_indexing indexing_of(const lam_node *node)
{
    return ((const lam_gather_attrs *)node->attrs)->at;
}

static lam_update update_of(const lam_node *node)
{
    return ((const lam_gather_attrs *)node->attrs)->update;
}

static lam_value gathered(lam_graph *g, const lam_node *node, lam_value table)
{
    return lam_node_gather(g, table, node->inputs[INDICES], indexing_of(node));
}

static lam_value scattered(lam_graph *g, const lam_node *node, lam_update update, lam_value table,
                           lam_value values)
{
    return lam_node_scatter(g, update, table, node->inputs[INDICES], values, indexing_of(node));
}

/* A mask for the result, with its full extent along the axes that the indices concern. */
static lam_value spread_mask(const lam_backward *b, lam_value mask)
{
    lam_graph *g = b->g;
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    const lam_type type = lam_table_like(lam_value_type(g, b->node->output), indexing_of(b->node),
                                         lam_value_type(g, mask));
    return lam_node_broadcast(g, mask, &type);
}

/* The values that land in the result's support. */
static lam_support landing_support(const lam_backward *b)
{
    if (!lam_is_partial(b->supports[0])) return b->supports[0];
    return (lam_support){gathered(b->g, b->node, spread_mask(b, b->supports[0].mask)),
                         .is_selected = true};
}

/* Gives an input the gradient where `holds`, a bool that broadcasts to its shape. */
static void give_where(lam_backward *b, size_t input, lam_value holds, lam_value gradient,
                       lam_support support)
{
    lam_graph *g = b->g;
    const lam_type *type = lam_value_type(g, b->node->inputs[input]);
    const lam_type real = lam_tidy_type(type, lam_mask_dtype(type->dtype));
    lam_give_within(b, input, where(g, holds, gradient, number(g, gradient, 0)),
                    lam_narrowed(g, support, lam_node_fit(g, holds, &real), true));
}

/* Each value writes its own number, from 1, to a table of zeros. Then it looks whether that stayed.
 */
static void set_gradient(lam_backward *b)
{
    lam_graph *g = b->g;
    const lam_type *indices = lam_value_type(g, b->node->inputs[INDICES]);
    const lam_indexing at = indexing_of(b->node);
    lam_type table = lam_table_like(lam_value_type(g, b->node->output), at, NULL);
    lam_type picked = lam_gathered_type(&table, indices, at);
    for (int axis = 1; axis <= at.before; axis++) picked.shape[at.axis - axis] = 1;
    for (int axis = 1; axis < table.rank - at.axis; axis++) picked.shape[picked.rank - axis] = 1;
    const int64_t count = lam_type_elements(&picked);
    if (table.dtype != LAM_FLOAT64)
        table.dtype = count < 1 << FLT_MANT_DIG ? LAM_FLOAT32 : LAM_FLOAT64;

    lam_value numbers = lam_node_positions(g, count, table.dtype);
    numbers = lam_node_reshape(g, plus(g, numbers, number(g, numbers, 1)), &picked);
    const lam_value last =
        scattered(g, b->node, LAM_UPDATE_SET, lam_node_fill(g, &table, 0), numbers);
    const lam_value cotangent = b->cotangents[0];
    if (lam_wants(b, TABLE))
        give_where(b, TABLE, apply(g, LAM_FN_NOT, last), cotangent, b->supports[0]);
    if (lam_wants(b, VALUES))
        give_where(b, VALUES, combine(g, LAM_FN_EQUAL, gathered(b->g, b->node, last), numbers),
                   gathered(b->g, b->node, cotangent), landing_support(b));
}

/* Of a minimum or a maximum: which entries and values give the result, and how many do for each. */
typedef struct winners {
    lam_value entries, values, count;
} winners;

/* Nothing loses to NaN, so an entry always has some input to share its derivative among. */
static winners winners_of(lam_graph *g, const lam_node *node)
{
    const lam_function loses = update_of(node) == LAM_UPDATE_MAX ? LAM_FN_LESS : LAM_FN_GREATER;
    const lam_value *inputs = node->inputs, result = node->output;
    const lam_dtype real = lam_mask_dtype(lam_value_type(g, result)->dtype);
    const lam_value entries = apply(g, LAM_FN_NOT, combine(g, loses, inputs[TABLE], result));
    const lam_value values =
        apply(g, LAM_FN_NOT, combine(g, loses, inputs[VALUES], gathered(g, node, result)));
    return (winners){
        entries, values,
        scattered(g, node, LAM_UPDATE_ADD, lam_node_convert(g, entries, real), values)};
}

static void extreme_gradient(lam_backward *b)
{
    const winners win = winners_of(b->g, b->node);
    const lam_value share = over(b->g, b->cotangents[0], win.count);
    if (lam_wants(b, TABLE)) give_where(b, TABLE, win.entries, share, b->supports[0]);
    if (lam_wants(b, VALUES))
        give_where(b, VALUES, win.values, gathered(b->g, b->node, share), landing_support(b));
}

void lam_scatter_gradient(lam_backward *b)
{
    if (update_of(b->node) == LAM_UPDATE_SET) {
        set_gradient(b);
    } else if (update_of(b->node) == LAM_UPDATE_ADD) {
        lam_pass_gradient(b);
        if (lam_wants(b, VALUES))
            lam_give_within(b, VALUES, gathered(b->g, b->node, b->cotangents[0]),
                            landing_support(b));
    } else {
        extreme_gradient(b);
    }
}

void lam_scatter_tangent(lam_forward *f)
{
    lam_graph *g = f->g;
    const lam_node *node = f->node;
    if (update_of(node) == LAM_UPDATE_SET || update_of(node) == LAM_UPDATE_ADD) {
        lam_linear_tangent(f);
        return;
    }
    const winners win = winners_of(g, node);
    const lam_value zero = number(g, node->output, 0);
    const lam_value table = where(g, win.entries, lam_dense_tangent(f, TABLE), zero);
    const lam_value values = where(g, win.values, lam_dense_tangent(f, VALUES), zero);
    lam_add_tangent(f, 0, over(g, scattered(g, node, LAM_UPDATE_ADD, table, values), win.count));
}
