/* Running a call whose tensors are all on the host, on any device. */
#ifndef CLI_COMPUTE_H
#define CLI_COMPUTE_H

#include "report.h"

/* Fills the results, which are as lam_call_infer described them, and shows the progress.
 * flags: LAM_CHECK. */
outcome compute(lam_context *ctx, const lam_call *call, const lam_tensor results[],
                lam_device device, lam_flags flags);

#endif
