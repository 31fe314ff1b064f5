/* A while loop as the user records it. It expands to the primitive of ops/loop.h. */
#ifndef LAM_OPS_CONTROL_WHILE_H
#define LAM_OPS_CONTROL_WHILE_H

#include "ops/loop.h"

/* Its attributes are a lam_scan_attrs that slices nothing; a bounded one's length is max_steps. The
 * carries are followed by the first condition among the inputs, and by the next among the body's
 * outputs. The node's results are the carries alone. */
extern const lam_rules lam_op_while;

/* A loop that may take more steps takes them in rounds of so many, with a look from the host
 * between them. So no kernel runs without end. */
enum { LAM_STEPS_PER_ROUND = 1024 };

#endif
