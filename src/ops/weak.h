/* Weak values, such as Python's numbers, which take the dtype of what they meet. */
#ifndef LAM_OPS_WEAK_H
#define LAM_OPS_WEAK_H

#include "graph/graph.h"

/* The node that gives a weak value its dtype. */
extern const lam_rules lam_op_adapt;

/* lam_graph_add for a recording, where a weak input first takes the others' dtype. */
void lam_record(lam_graph *g, const lam_node *node, lam_value *results);

/* lam_node_convert, but an integer that does not fit fails the run; see lamina/graph.h. */
lam_value lam_node_narrow(lam_graph *g, lam_value x, lam_dtype dtype);

#endif
