/* The primitives that every operation expands into, and that plans know how to run. Their
 * builders trust the shapes that they are given: the operation's own rule has checked them. The
 * one for small matrices is in matrix_nodes.h; gather.h, loop.h and convolution.h have the rest.
 *
 * A primitive's attributes begin with its result's type. Builders give them one canonical form, so
 * that two nodes that do the same thing compare equal. */
#ifndef LAM_OPS_PRIMITIVES_H
#define LAM_OPS_PRIMITIVES_H

#include "einsum/network.h"
#include "graph/schema.h"
#include "kernel_ir/opcodes.h"
#include "ops/batch_rules.h"

extern const lam_rules lam_view_primitive, lam_reshape_primitive, lam_assemble_primitive,
    lam_constant_primitive, lam_convert_primitive, lam_map_primitive, lam_contract_primitive,
    lam_transfer_primitive, lam_check_primitive, lam_real_primitive, lam_imag_primitive,
    lam_complex_primitive;

/* ---- primitives.c ---- */

/* A primitive's shape rule: the result has the type that its attributes begin with. */
lam_status lam_infer_stated(lam_graph *g, const lam_node *node, lam_type *results);

/* The shape of `type`, with that dtype, and zeros in the extents past its rank. */
lam_type lam_tidy_type(const lam_type *type, lam_dtype dtype);

/* ---- views.c ---- */

/* The same elements, indexed another way. Axis i of the input is read from start[i] on, in steps of
 * step[i], along axis_of[i] of the result; or at start[i] alone, if that is -1. Two axes that meet
 * give a diagonal. A result axis that none runs along is broadcast; an input axis of extent 1 never
 * runs. */
typedef struct lam_view_attrs {
    lam_type result;
    int axis_of[LAM_MAX_RANK];
    int64_t start[LAM_MAX_RANK], step[LAM_MAX_RANK];
} lam_view_attrs;

/* The view that changes nothing, for others to start from. */
lam_view_attrs lam_whole_view(const lam_type *type);
/* Whether it only reorders axes, and adds or drops those of extent 1. */
bool lam_view_permutes(const lam_view_attrs *view, const lam_type *input);
/* Whether an axis of the input runs along this one of the result. */
bool lam_view_runs_along(const lam_view_attrs *view, const lam_type *input, int axis);
/* The least and the greatest index that it takes along an axis of its input. */
void lam_find_reach(const lam_view_attrs *view, int axis, int64_t reach[2]);
/* Whether two views of an input of that rank plainly share no element. */
bool lam_views_lie_apart(const lam_view_attrs *a, const lam_view_attrs *b, int rank);

/* A view of a view is one view, and the whole view is x. */
lam_value lam_node_view(lam_graph *g, lam_value x, const lam_view_attrs *view);
/* Gives x, whose axes are labelled `from`, the axes `to` and the shape of `result`. */
lam_value lam_node_relabel(lam_graph *g, lam_value x, const lam_term *from, const lam_term *to,
                           const lam_type *result);
/* Swaps the last two axes, if `when`. */
lam_value lam_node_transpose(lam_graph *g, lam_value x, bool when);
/* The diagonal of the last two axes, on which column - row = offset. */
lam_value lam_node_diagonal(lam_graph *g, lam_value x, int64_t offset);
/* To the shape of `like`, as in NumPy. */
lam_value lam_node_broadcast(lam_graph *g, lam_value x, const lam_type *like);
/* Broadcasts all but the last two axes to the shape of `batch`. */
lam_value lam_node_broadcast_batch(lam_graph *g, lam_value x, const lam_type *batch);
/* For these three, a negative axis counts from the end of the longer shape. */
lam_value lam_node_slice(lam_graph *g, lam_value x, int axis, int64_t start, int64_t count);
lam_value lam_node_new_axis(lam_graph *g, lam_value x, int axis);
lam_value lam_node_select(lam_graph *g, lam_value x, int axis, int64_t index);
/* As NumPy's moveaxis, for one axis that is not negative. */
lam_value lam_node_move_axis(lam_graph *g, lam_value x, int from, int to);

/* ---- assembly.c ---- */

/* Input i is copied to views[i] of the result, in order. Together they cover it. */
typedef struct lam_assemble_attrs {
    lam_type result;
    const lam_view_attrs *views;
} lam_assemble_attrs;

/* Keeps `views`, which must be in the graph's arena. */
lam_value lam_node_assemble(lam_graph *g, const lam_type *result, size_t count,
                            const lam_value *pieces, const lam_view_attrs *views);
/* Zeros, but for x at that view of them, which broadcasts nothing. */
lam_value lam_node_embed(lam_graph *g, lam_value x, const lam_type *result,
                         const lam_view_attrs *view);
/* lam_node_view; but if x is an assembly, a view that lies within one piece is of that piece.
 * LAM_NO_VALUE if it has only zeros. */
lam_value lam_node_sparse_view(lam_graph *g, lam_value x, const lam_view_attrs *view);
/* The elements in row-major order, with the shape of `like`. */
lam_value lam_node_reshape(lam_graph *g, lam_value x, const lam_type *like);

/* ---- maps.c ---- */

typedef struct lam_constant_attrs {
    lam_type result;
    const void *data; /* row-major, on the host */
} lam_constant_attrs;

/* The inputs have the result's type. That is float32 or float64; an integer, if the function takes
 * those; or bool, if it gives 1 or 0 for 1 and 0. A number may have any dtype. */
typedef struct lam_map_attrs {
    lam_type result;
    int64_t function; /* a lam_function */
    double number;
} lam_map_attrs;

/* Whether a function has one of the traits in kernel_ir/functions.h. */
static inline bool lam_has_trait(lam_function f, unsigned trait)
{
    return lam_functions[f].traits & trait;
}

/* Keeps `data`, which must outlive the graph. */
lam_value lam_node_constant(lam_graph *g, const lam_type *type, const void *data);
/* One number everywhere. A dtype other than float32 and float64 must hold it exactly. */
lam_value lam_node_fill(lam_graph *g, const lam_type *type, double number);
/* Whether x is known to be one real number everywhere, and which. */
bool lam_is_number(const lam_graph *g, lam_value x, double *number);
/* Whether x is such a number, or is broadcast along that axis. */
bool lam_repeats_along(const lam_graph *g, lam_value x, int axis);

/* Converts and broadcasts x to `type`. */
lam_value lam_node_fit(lam_graph *g, lam_value x, const lam_type *type);

/* Fits the arguments to `type`. */
lam_value lam_node_map(lam_graph *g, lam_function function, const lam_type *type,
                       const lam_value *args);
/* The map that computes x, if it is of that function; else NULL. */
const lam_node *lam_mapped_by(const lam_graph *g, lam_value x, lam_function function);
/* Whether x is computed by a map whose function has that trait. */
bool lam_is_mapped_with(const lam_graph *g, lam_value x, unsigned trait);
/* Fails the graph, for a function whose row in the table has NONE for `what`. */
lam_value lam_missing_rule(lam_graph *g, lam_function function, const char *what);
/* x's dtype; but of a bool that a map of reals gives, that map's. */
lam_dtype lam_computed_dtype(const lam_graph *g, lam_value x);
/* As NumPy's astype. */
lam_value lam_node_convert(lam_graph *g, lam_value x, lam_dtype dtype);

/* ---- planes.c. No map takes complex values: they are taken apart into planes, and put together
 * again. Each builder gives LAM_NO_VALUE for LAM_NO_VALUE. ---- */

static inline bool lam_has_planes(const lam_graph *g, lam_value x)
{
    return lam_is_complex(lam_value_type(g, x)->dtype);
}

/* These take reals too. */
lam_value lam_node_real(lam_graph *g, lam_value z);
lam_value lam_node_imag(lam_graph *g, lam_value z);
lam_value lam_node_conj(lam_graph *g, lam_value z);

/* Either may be LAM_NO_VALUE, for zeros. */
typedef struct lam_planes {
    lam_value re, im;
} lam_planes;

/* A plane that is known to be zero is left out. */
lam_planes lam_planes_of(lam_graph *g, lam_value z);

/* Converts and broadcasts the planes to make a value of that type. */
lam_value lam_node_interleave(lam_graph *g, lam_planes z, const lam_type *type);

/* Of planes that have one type. */
lam_value lam_node_complex(lam_graph *g, lam_value re, lam_value im);

/* A marker on the planes that a product or a conjugate has become, which says what they stand for.
 * Its inputs are the value, and then the two factors or the one argument. It is added only near
 * eigenvectors, where ops/linalg/spectral/ looks for it. */
extern const lam_rules lam_complex_formula;
lam_value lam_node_formula(lam_graph *g, lam_value value, const lam_value *args, size_t count);

/* -x, for a real x. It undoes a negation, so two conjugations cancel. */
lam_value lam_opposite(lam_graph *g, lam_value x);

/* ---- check.c ---- */

/* Why a run fails. */
typedef enum lam_fault {
    LAM_BAD_MATRIX,
    LAM_BAD_INDEX,
    LAM_INTEGER_OVERFLOW,
    LAM_NEGATIVE_POWER,
    LAM_UNFINISHED_LOOP,
    LAM_NAN_RESULT,
} lam_fault;

/* The input has the result's type, which is bool. The result is never computed. */
typedef struct lam_check_attrs {
    lam_type result;
    int64_t fault;    /* a lam_fault */
    int64_t n_mapped; /* for a NaN's message: how many leading axes count the items of vmaps */
} lam_check_attrs;

/* A run that checks fails where `fails` holds. */
void lam_node_check(lam_graph *g, lam_value fails, lam_fault fault);

/* ---- map_gradient.c and map_tangent.c ---- */

void lam_map_gradient(struct lam_backward *b);
void lam_map_tangent(struct lam_forward *f);
void lam_map_needs(lam_graph *g, const lam_node *node, const bool *results, bool *inputs);
/* A mask that is 0 where a map is certain not to move with its input i, to first order or to any;
 * or LAM_NO_VALUE. */
lam_value lam_where_map_passes(const struct lam_forward *f, const lam_node *node, size_t i,
                               bool to_first_order);
/* A derivative of abs at x. Its own derivative is NaN where x is 0, unless the cotangent is known
 * and is not 0 there. */
lam_value lam_node_kink(lam_graph *g, lam_value derivative, lam_value cotangent, lam_value x);
/* If x is the gradient of an abs, maps with the same value and slope; else LAM_NO_VALUE. */
lam_value lam_kink_as_maps(lam_graph *g, lam_value x);

/* ---- contraction.c ---- */

/* Inputs a, b and c: alpha * (a b) + beta * c. Without b, a alone is summed and scaled; without c,
 * nothing is added. c has the result's shape. Terms are as lam_fold takes them. */
typedef struct lam_contract_attrs {
    lam_type result;
    lam_scalar alpha, beta;
    lam_term a, b, out;
    int32_t conjugate_a;
} lam_contract_attrs;

/* In a node, the labels are below this. */
enum { LAM_CONTRACT_LABELS = 3 * LAM_MAX_RANK };

/* Labels 0, 1, 2 and so on. */
lam_term lam_plain_term(int rank);
/* Whether it reads a diagonal. */
bool lam_repeats_a_label(const lam_term *term);
/* Whether a contraction sums the squares of entries, as a squared length does. */
bool lam_sums_squares(const lam_graph *g, const lam_node *node);
lam_value lam_node_contract(lam_graph *g, lam_value a, lam_value b, lam_value c,
                            const lam_contract_attrs *attrs);
/* x + beta * c, for two values of one shape, in their promoted dtype. Folds into the contraction
 * that computes x where it can. */
lam_value lam_node_accumulate(lam_graph *g, lam_value x, lam_scalar beta, lam_value c);
/* The reverse of broadcasting, with the dtype of `type` too. */
lam_value lam_node_sum_to(lam_graph *g, lam_value x, const lam_type *type);

/* Whether a product of exact dtype can be scaled by it. */
static inline bool lam_is_whole(double x)
{
    return x >= -0x1p63 && x < 0x1p63 && (double)(int64_t)x == x;
}

/* ---- printing.c ---- */

/* The rows' `print` rules. */
typedef void lam_print_rule(struct lam_printer *p, const lam_graph *g, const lam_node *node);
lam_print_rule lam_print_view, lam_print_assemble, lam_print_constant, lam_print_map,
    lam_print_contract, lam_print_matrix;

/* ---- identity.c ---- */

/* x, with the gradient of a value that broadcasts to its shape. That is computed only if the
 * gradient needs it. */
lam_value lam_node_with_gradient_of(lam_graph *g, lam_value x, lam_value proxy);
/* That value; or x itself, if it has none. */
lam_value lam_proxy_of(const lam_graph *g, lam_value x);

/* ---- transfer.c ---- */

/* A copy of x at that site; or x itself, if it is known to be there. */
lam_value lam_node_transfer(lam_graph *g, lam_value x, lam_site site);
/* Likewise, but only if both x and the site are fixed. LAM_NO_VALUE stays as it is. */
lam_value lam_brought_to(lam_graph *g, lam_value x, lam_site site);

#endif
