/* What is known of a region's launches while its plan is made. */
#ifndef LAM_KERNEL_IR_KNOWN_H
#define LAM_KERNEL_IR_KNOWN_H

#include "kernel_ir/unrolled/stretches.h"

typedef struct lam_known {
    double scalars[LAM_REGION_MAX_SCALARS];        /* NaN where only a run knows */
    const void *operands[LAM_REGION_MAX_OPERANDS]; /* on the host; NULL where only a run knows */
    lam_unrolled unrolled;                         /* only for a device that compiles its regions */
} lam_known;

#endif
