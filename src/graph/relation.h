/* Inference in both directions. A row's `relate` rule says which ranks, extents and dtypes of its
 * tensors go together; whatever is known of one then spreads to the others. */
#ifndef LAM_GRAPH_RELATION_H
#define LAM_GRAPH_RELATION_H

#include "graph/graph.h"

static const lam_type lam_unknown_type = {.dtype = LAM_NO_DTYPE, .rank = LAM_UNKNOWN};

bool lam_shape_is_known(const lam_type *type);

static inline bool lam_is_known(const lam_type *type)
{
    return type->dtype != LAM_NO_DTYPE && lam_shape_is_known(type);
}

bool lam_inputs_are_known(const lam_graph *g, const lam_node *node);

/* Whether a tensor could have both types. */
bool lam_types_agree(const lam_type *a, const lam_type *b);

/* "float32 (?, 3)", with "(...)" for an unknown rank. */
lam_phrase lam_type_phrase(const lam_type *type);

/* One use of a rule, which works on copies of the types. A conflict fails the graph. */
typedef struct lam_relation {
    lam_graph *g;
    const lam_node *node;
    lam_type *in, *out; /* one array: the results follow the inputs */
    bool guesses;       /* where broadcasting or promotion leaves a choice, follow the result */
} lam_relation;

/* Fails with "a is (3, 4) but the result is (?, 5)". */
void lam_relate_conflict(lam_relation *r, const lam_type *a, const lam_type *b);

/* `because` is the tensor that the rank follows from. */
void lam_relate_rank(lam_relation *r, lam_type *type, int rank, const lam_type *because);
void lam_relate_extent(lam_relation *r, lam_type *type, int axis, int64_t extent,
                       const lam_type *because);

/* Gives `type` all that is known of another, such as that of a body's output. */
void lam_relate_to_type(lam_relation *r, lam_type *type, const lam_type *known);

/* Each makes two things equal. */
void lam_relate_axes(lam_relation *r, lam_type *a, int axis_a, lam_type *b, int axis_b);
void lam_relate_shapes(lam_relation *r, lam_type *a, lam_type *b);
void lam_relate_dtypes(lam_relation *r, lam_type *a, lam_type *b);

/* A tensor's axis has the extent of its label; in an input, under a label below n_broadcast, it may
 * be 1. `labels` has those of each input and each result, or NULL for one of unknown rank. */
void lam_relate_labels(lam_relation *r, const int32_t *const *labels, int32_t n_labels,
                       int32_t n_broadcast);

/* As NumPy's "mk,kn->mn": batch axes, which broadcast, come before the letters. Inputs and results
 * past those that are listed have no letters. */
void lam_relate_cores(lam_relation *r, const char *text);

/* For the inputs from `first` on. `dtype` is what they give the first result, or LAM_NO_DTYPE if
 * one is unknown. */
void lam_relate_promotion(lam_relation *r, size_t first, lam_dtype dtype);

/* The inputs from `first` on, promoted together; or LAM_NO_DTYPE. */
lam_dtype lam_promote_inputs(const lam_relation *r, size_t first);

/* For a row with `cores`, which works on matrices of floats, real or complex. */
void lam_relate_real(lam_relation *r, const char *cores);

/* inference.c */

/* What the node's inputs tell of its results. */
void lam_relate_forward(lam_graph *g, const lam_node *node, lam_type *results);

/* Spreads what is known through a recording, until nothing more follows. */
void lam_infer_everywhere(lam_graph *g);

/* Puts "node 3, matmul: " before the message of an error that is about this node of a recording. */
void lam_blame_node(lam_context *ctx, int32_t index, const lam_rules *op, lam_location location);

#endif
