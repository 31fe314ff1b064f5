/* The types that the carries of a recorded scan go through, step by step. */
#ifndef LAM_OPS_CONTROL_SCAN_TYPES_H
#define LAM_OPS_CONTROL_SCAN_TYPES_H

#include "graph/bodies.h"
#include "ops/control/scan.h"

/* bodies[t] is the recorded body with the types of step t. The last leaves its carries' types as
 * they are, and so serves all later steps too. */
typedef struct lam_scan_types {
    const lam_graph **bodies;
    int32_t count, n_carried;
    bool is_known; /* the types of the scan's inputs are, in full */
} lam_scan_types;

/* Its count is 0 if the graph has failed, or too little is known. */
lam_scan_types lam_find_scan_types(lam_graph *g, const lam_node *scan);

/* Whether the last body may take the first steps too, given the first carries converted and
 * broadcast to its types, with no change in any result beyond rounding. */
bool lam_can_start_settled(const lam_scan_types *by_step);

/* Broadcasts and promotes a known type with another's, as an elementwise operation would. Returns
 * whether their shapes fit together. */
bool lam_widen(lam_type *type, bool *is_weak, const lam_value_info *other);

/* Adds a scan or a while loop to a recording, with a body whose inputs are weak just where the
 * node's are. Only the body remembers that, once the graph is no recording. */
void lam_record_loop(lam_graph *g, const lam_node *node, lam_value *results);

#endif
