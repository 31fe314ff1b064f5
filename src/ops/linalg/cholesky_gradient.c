/* The gradient of the Cholesky factorization.
 *
 * A small matrix has the gradient l^-T mirror(l^T dl) l^-1 / 2. A large one undoes the blocked
 * factorization instead, last step first, which is under a third of the arithmetic:
 *
 *     l11 = potrf(a11)    l21 = a21 l11^-T    l22 = potrf(a22 - l21 l21^T)
 *
 * On a GPU, substitution in one large matrix is a long queue of short kernels. So there the blocks
 * on the diagonal are inverted first, all at once, and the rest is products. */
#include "ops/linalg/cholesky_gradient.h"

#include "core/context.h"
#include "ops/algebra.h"
#include "ops/gradients/cotangents.h"

enum {
    LARGEST_BLOCK = 320,
    LARGEST_INVERSE = 512,
    LARGEST_PIECE = 64, /* of the blocks that are inverted by substitution */
    ALIGNED = 16,
};

/* A lower triangle. It may have the inverses of equal blocks down its diagonal, along a new first
 * axis. The last reaches back as far as it must to be as large as the rest, which is harmless: a
 * corner of a triangle's inverse is the corner's inverse. */
typedef struct triangle {
    lam_value l, inverses;
} triangle;

enum { TOP_LEFT, TOP_RIGHT, BOTTOM_LEFT, BOTTOM_RIGHT, QUARTERS };

typedef struct halves {
    const lam_view_attrs *at; /* by quarter, in the graph's arena; NULL on failure */
    triangle top, bottom;
    lam_value below;
} halves;

static int64_t columns_of(const lam_graph *g, lam_value x)
{
    const lam_type *type = lam_value_type(g, x);
    return g->status == LAM_OK ? type->shape[type->rank - 1] : 0;
}

static int64_t count_inverses(const lam_graph *g, triangle t)
{
    return t.inverses == LAM_NO_VALUE ? 0 : lam_value_type(g, t.inverses)->shape[0];
}

static int64_t side_of_blocks(int64_t n, int64_t count)
{
    return lam_round_up(lam_ceil_div(n, count), ALIGNED);
}

static lam_value diagonal_block(lam_graph *g, lam_value x, int64_t first, int64_t side)
{
    return lam_node_slice(g, lam_node_slice(g, x, -1, first, side), -2, first, side);
}

/* Cuts a triangle in two. If it has inverses, the cut falls between two of their blocks. */
static halves halve(lam_graph *g, triangle t)
{
    const int64_t n = columns_of(g, t.l), count = count_inverses(g, t), upper = (count + 1) / 2;
    const int64_t half = count ? upper * columns_of(g, t.inverses) : side_of_blocks(n, 2);
    lam_view_attrs *at = lam_graph_take(g, QUARTERS, sizeof *at);
    if (g->status != LAM_OK) return (halves){0};
    for (int quarter = 0; quarter < QUARTERS; quarter++) {
        at[quarter] = lam_whole_view(lam_value_type(g, t.l));
        for (int axis = at->result.rank - 1, bit = 1; bit < QUARTERS; axis--, bit *= 2) {
            at[quarter].start[axis] = quarter & bit ? half : 0;
            at[quarter].result.shape[axis] = quarter & bit ? n - half : half;
        }
    }
    halves h = {.at = at, .top = t, .bottom = t};
    h.top.l = lam_node_view(g, t.l, &at[TOP_LEFT]);
    h.below = lam_node_view(g, t.l, &at[BOTTOM_LEFT]);
    h.bottom.l = lam_node_view(g, t.l, &at[BOTTOM_RIGHT]);
    if (count) {
        h.top.inverses = lam_node_slice(g, t.inverses, 0, 0, upper);
        h.bottom.inverses = lam_node_slice(g, t.inverses, 0, upper, count - upper);
    }
    return h;
}

/* The inverse of a triangle that is a single block. */
static lam_value inverse_of(lam_graph *g, triangle t)
{
    const int64_t n = columns_of(g, t.l), extra = columns_of(g, t.inverses) - n;
    return diagonal_block(g, lam_node_select(g, t.inverses, 0, 0), extra, n);
}

static lam_value invert(lam_graph *g, lam_value l);

/* l, with the inverses of at most `most` blocks on its diagonal. */
static triangle with_inverses(lam_graph *g, lam_value l, int64_t most)
{
    const int64_t n = columns_of(g, l), side = side_of_blocks(n, most);
    lam_value *blocks = lam_graph_take_values(g, most);
    size_t count = 0;
    for (int64_t first = 0; blocks && first < n; first += side)
        blocks[count++] = diagonal_block(g, l, lam_min(first, n - side), side);
    return (triangle){l, invert(g, lam_node_of(g, &lam_op_stack, blocks, count, &(lam_attr){0}))};
}

static lam_value invert(lam_graph *g, lam_value l)
{
    const lam_type *type = lam_value_type(g, l);
    if (columns_of(g, l) <= LARGEST_PIECE) {
        const lam_value identity = lam_node_mask(g, l, LAM_FN_EQUAL, 0);
        return with_triangle(g, &lam_op_trsm, l, lam_node_convert(g, identity, type->dtype),
                             ON_LEFT);
    }
    const halves h = halve(g, with_inverses(g, l, 2));
    if (!h.at) return LAM_NO_VALUE;
    lam_value x[QUARTERS];
    x[TOP_LEFT] = inverse_of(g, h.top);
    x[TOP_RIGHT] = lam_node_fill(g, &h.at[TOP_RIGHT].result, 0);
    x[BOTTOM_RIGHT] = inverse_of(g, h.bottom);
    x[BOTTOM_LEFT] = negated(g, product(g, x[BOTTOM_RIGHT], product(g, h.below, x[TOP_LEFT])));
    return lam_node_assemble(g, type, QUARTERS, x, h.at);
}

/* x l^-1. An inverse alone leaves a residual that grows with l's condition number. That is only the
 * root of a's, so one step of refinement makes it as small as substitution's. */
static lam_value divided(lam_graph *g, lam_value x, triangle t)
{
    if (t.inverses == LAM_NO_VALUE) return with_triangle(g, &lam_op_trsm, t.l, x, ON_RIGHT);
    if (count_inverses(g, t) == 1) {
        const lam_value inverse = inverse_of(g, t), rough = product(g, x, inverse);
        return plus(g, rough, product(g, minus(g, x, product(g, rough, t.l)), inverse));
    }
    const halves h = halve(g, t);
    if (!h.at) return LAM_NO_VALUE;
    const int64_t half = columns_of(g, h.top.l), rest = columns_of(g, h.bottom.l);
    const lam_value right = divided(g, lam_node_slice(g, x, -1, half, rest), h.bottom);
    x = minus(g, lam_node_slice(g, x, -1, 0, half), product(g, right, h.below));
    const lam_value both[] = {divided(g, x, h.top), right};
    return lam_node_of(g, &lam_op_concatenate, both, 2, &(lam_attr){-1});
}

/* Rounding leaves the result's two triangles a little apart, so it takes their mean. */
static lam_value pull_through_block(lam_graph *g, triangle t, lam_value dl)
{
    lam_value x;
    if (t.inverses == LAM_NO_VALUE) {
        x = mirrored(g, with_triangle(g, &lam_op_trmm, t.l, dl, ADJOINT));
        x = with_triangle(g, &lam_op_trsm, t.l, x, ADJOINT);
    } else {
        x = mirrored(g, product(g, adjoint(g, t.l), triangle_of(g, dl, true, true)));
        x = adjoint(g, divided(g, x, t));
    }
    x = divided(g, x, t);
    return scaled(g, 0.25, plus(g, x, adjoint(g, x)));
}

static lam_value pull_through(lam_graph *g, triangle t, lam_value dl, int64_t largest_block)
{
    if (columns_of(g, t.l) <= largest_block) return pull_through_block(g, t, dl);
    const halves h = halve(g, t);
    if (!h.at) return LAM_NO_VALUE;
    lam_value dls[QUARTERS], da[QUARTERS];
    for (int quarter = 0; quarter < QUARTERS; quarter++)
        dls[quarter] = lam_node_view(g, dl, &h.at[quarter]);

    /* a21 stands for a12 too, so each has half of its gradient. */
    da[BOTTOM_RIGHT] = pull_through(g, h.bottom, dls[BOTTOM_RIGHT], largest_block);
    lam_value x = product(g, da[BOTTOM_RIGHT], h.below);
    da[BOTTOM_LEFT] = divided(g, minus(g, scaled(g, 0.5, dls[BOTTOM_LEFT]), x), h.top);
    da[TOP_RIGHT] = adjoint(g, da[BOTTOM_LEFT]);
    x = scaled(g, 2, product(g, da[TOP_RIGHT], h.below));
    da[TOP_LEFT] = pull_through(g, h.top, minus(g, dls[TOP_LEFT], x), largest_block);
    return lam_node_assemble(g, lam_value_type(g, t.l), QUARTERS, da, h.at);
}

lam_value lam_pull_through_potrf(lam_graph *g, lam_value l, lam_value dl)
{
    const int64_t n = columns_of(g, l);
    const lam_device_kind device = g->values[l].site == LAM_ON_GPU ? LAM_CUDA : LAM_CPU;
    if (n <= LARGEST_BLOCK || !lam_traits_of(g->arena->ctx, device)->inverts_diagonal_blocks)
        return pull_through(g, (triangle){l, LAM_NO_VALUE}, dl, LARGEST_BLOCK);
    const triangle t = with_inverses(g, l, lam_max(lam_ceil_div(n, LARGEST_INVERSE), 2));
    return pull_through(g, t, dl, columns_of(g, t.inverses));
}
