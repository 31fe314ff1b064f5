/* A loop as the user records it. It expands to the primitive of ops/loop.h. */
#ifndef LAM_OPS_CONTROL_SCAN_H
#define LAM_OPS_CONTROL_SCAN_H

#include "ops/loop.h"

/* Its attributes are a lam_scan_attrs, whose body may change its carries' types. */
extern const lam_rules lam_op_scan;

enum { LAM_MAX_NESTED_SCANS = 8 };

#endif
