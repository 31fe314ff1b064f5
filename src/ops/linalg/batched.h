/* What the rows of batched linear algebra share: real dtypes, and batches that broadcast. An
 * input's core is its last axes, which one problem sees; the axes before those are its batch. */
#ifndef LAM_OPS_LINALG_BATCHED_H
#define LAM_OPS_LINALG_BATCHED_H

#include "graph/relation.h"
#include "ops/algebra.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"
#include "ops/primitives/matrix_nodes.h"

static const char lam_singular[] = "is singular";
static const char lam_rank_deficient[] = "has no gradient, since its rank is not full";
static const char lam_not_finite[] = "has a NaN or an infinity";

/* The shape rule. Input i has the core `cores[i]`, in letters such as "mn", where equal letters
 * must agree. The row's results have the cores `made`; then come the codes, if it can fail. */
lam_status lam_infer_batched(lam_graph *g, const lam_node *node, const char *const *cores,
                             const lam_core *made, lam_type *results);

/* The shape rule of an operation from a square matrix to another of its size. */
lam_status lam_infer_square(lam_graph *g, const lam_node *node, lam_type *results);

/* As in NumPy's solve, the second input is a vector only if it is exactly 1-d. */
bool lam_solves_for_vector(const lam_graph *g, const lam_node *node);
/* The shape rule of a square matrix and such a right-hand side. */
lam_status lam_infer_solve(lam_graph *g, const lam_node *node, lam_type *results);

/* Input `index` in the dtype that the node computes in. */
lam_value lam_real_input(lam_graph *g, const lam_node *node, size_t index);
/* Its tangent likewise, or LAM_NO_VALUE. */
lam_value lam_real_tangent(const lam_forward *f, size_t index);

/* The two inputs of a node that has passed its shape rule: in its dtype, as matrices, and with
 * their batches broadcast together. */
typedef struct lam_system {
    lam_value a, b;
    lam_type batch;
} lam_system;

lam_system lam_real_system(lam_graph *g, const lam_node *node);

/* Gives a solution the rank of the node's right-hand side. */
lam_value lam_as_solution(lam_graph *g, const lam_node *node, lam_value x);

/* The same cores as lam_infer_solve, in both directions. */
void lam_relate_solve(lam_relation *r);

/* For a row whose first input has two axes, "mn", and whose results have a "k" that is the smaller.
 */
void lam_relate_thin(lam_relation *r, const char *cores);

/* The matrices x. Those for which `is_lost` holds fail; it has one 1 by 1 matrix for each. */
lam_value lam_node_unless(lam_graph *g, lam_value is_lost, lam_value x);

/* For the gradient of a solve: its solution and that one's cotangent, as matrices. */
typedef struct lam_solution {
    lam_value x, cotangent;
} lam_solution;

lam_solution lam_solution_of(const lam_backward *b);

/* For the tangent of a solve: its solution and the tangent of its right-hand side, as matrices. */
typedef struct lam_moving_solution {
    lam_value x, of_b;
} lam_moving_solution;

lam_moving_solution lam_moving_solution_of(const lam_forward *f);

/* The cotangent of an orthogonal factor that is square, though the matrix is not, cut down to its
 * first `count` vectors along `axis`. The others have no gradient, so it fails the graph unless
 * they were sliced away. `advice` ends that message. */
lam_value lam_thin_cotangent(lam_graph *g, lam_value cotangent, int axis, int64_t count,
                             const char *advice);

/* The tangent of such a result, from that of its first vectors. It fails the graph likewise. */
lam_value lam_full_tangent(const lam_forward *f, int32_t result, lam_value thin, int axis,
                           const char *advice);

/* A real vector with an entry for each of a result's vectors along `axis`: 0 for those whose
 * tangents nothing reads, since they are sliced away. */
lam_value lam_needed_vectors(const lam_forward *f, int32_t result, int axis);

#endif
