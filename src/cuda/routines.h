/* Instructions through cuBLAS and cuSOLVER. */
#ifndef LAM_CUDA_ROUTINES_H
#define LAM_CUDA_ROUTINES_H

#include "cuda/runtime.h"
#include "kernel_ir/routine.h"

/* Where a routine works, between the hooks of lanes/library.h. */
typedef struct lam_cuda_site {
    char *tile;
    lam_handover *handover;
    char *workspace;
    const double *scalars; /* the launch's, on the host */
} lam_cuda_site;

typedef struct lam_cuda_call {
    lam_routine routine;
    lam_status (*run)(lam_cuda *cuda, const struct lam_cuda_call *call, const lam_cuda_site *site);
    const lam_kernel *product;
    int work_length; /* cuSOLVER's lwork */
    int64_t workspace_bytes;
} lam_cuda_call;

/* Given the routine, fills in the rest. */
lam_status lam_cuda_prepare_call(lam_cuda *cuda, lam_arena *arena, const lam_region *region,
                                 const lam_instruction *in, lam_cuda_call *call);

#endif
