/* Calls cuSOLVER and cuBLAS for the large instructions of a region. */
#include "cuda/routines.h"

#include "cuda/libraries.h"

/* Calls cuSOLVER's routine for r's dtype. Numbers go as void pointers, which suit any. */
#define BY_PRECISION(solver, r, narrow, wide, ...)                                                 \
    ((r)->is_double ? (solver)->wide((solver)->handle, __VA_ARGS__)                                \
                    : (solver)->narrow((solver)->handle, __VA_ARGS__))
#define SOLVE_EITHER(cuda, r, real, twin, ...)                                                     \
    lam_cuda_check_solver(                                                                         \
        cuda, (r)->is_complex ? BY_PRECISION((cuda)->solver, r, C##twin, Z##twin, __VA_ARGS__)     \
                              : BY_PRECISION((cuda)->solver, r, S##real, D##real, __VA_ARGS__))
#define SOLVE(cuda, r, name, ...) SOLVE_EITHER(cuda, r, name, name, __VA_ARGS__)

static void *at(const lam_cuda_site *site, const lam_stored *stored)
{
    return site->tile + stored->offset;
}

static int64_t bytes_of(const lam_routine *r, int64_t elements)
{
    return elements * lam_entry_bytes(r);
}

/* What follows cuSOLVER's own part of the workspace. */
static int64_t spare_at(const lam_cuda_call *call)
{
    return lam_round_up(bytes_of(&call->routine, call->work_length), LAM_SCRATCH_ALIGNMENT);
}

static lam_status run_product(lam_cuda *cuda, const lam_cuda_call *call, const lam_cuda_site *site)
{
    const lam_routine *r = &call->routine;
    void *operands[] = {at(site, &r->args[0]), at(site, &r->args[1]), at(site, &r->results[0])};
    double scalars[2];
    lam_routine_scalars(r, site->scalars, scalars);
    return call->product->run(call->product, &cuda->base,
                              &(lam_launch){operands, scalars, .scratch = site->workspace});
}

static lam_status run_triangle(lam_cuda *cuda, const lam_cuda_call *call, const lam_cuda_site *site)
{
    const lam_routine *r = &call->routine;
    const lam_triangle_call t = lam_triangle_call_of(r);
    const cublasSideMode_t side = t.right ? CUBLAS_SIDE_RIGHT : CUBLAS_SIDE_LEFT;
    const cublasFillMode_t fill = t.upper ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
    const cublasOperation_t op = t.transpose ? CUBLAS_OP_T : CUBLAS_OP_N;
    const cublasDiagType_t diagonal = t.unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
    void *a = at(site, &r->args[0]), *x = at(site, &r->results[0]);
    const int lda = r->args[0].leading, ldx = r->results[0].leading;
    cublasHandle_t blas = cuda->blas;

    cublasStatus_t result = lam_cuda_aim_blas(cuda, site->workspace);
    if (result != CUBLAS_STATUS_SUCCESS) return lam_cuda_check_blas(cuda, result);
    if (r->is_complex && r->is_double)
        result = cublasZtrsm(blas, side, fill, op, diagonal, t.m, t.n, &(cuDoubleComplex){1, 0}, a,
                             lda, x, ldx);
    else if (r->is_complex)
        result = cublasCtrsm(blas, side, fill, op, diagonal, t.m, t.n, &(cuComplex){1, 0}, a, lda,
                             x, ldx);
    else if (r->opcode == LAM_OP_TRSM && r->is_double)
        result =
            cublasDtrsm(blas, side, fill, op, diagonal, t.m, t.n, &(double){1}, a, lda, x, ldx);
    else if (r->opcode == LAM_OP_TRSM)
        result = cublasStrsm(blas, side, fill, op, diagonal, t.m, t.n, &(float){1}, a, lda, x, ldx);
    else if (r->is_double)
        result = cublasDtrmm(blas, side, fill, op, diagonal, t.m, t.n, &(double){1}, a, lda, x, ldx,
                             x, ldx);
    else
        result = cublasStrmm(blas, side, fill, op, diagonal, t.m, t.n, &(float){1}, a, lda, x, ldx,
                             x, ldx);
    return lam_cuda_check_blas(cuda, result);
}

/* Copies a column-major matrix. */
static lam_status copy(lam_cuda *cuda, const lam_routine *r, int rows, int cols, const void *from,
                       int from_leading, void *to, int to_leading)
{
    const CUDA_MEMCPY2D order = {
        .srcMemoryType = CU_MEMORYTYPE_DEVICE,
        .srcDevice = (CUdeviceptr)from,
        .srcPitch = bytes_of(r, from_leading),
        .dstMemoryType = CU_MEMORYTYPE_DEVICE,
        .dstDevice = (CUdeviceptr)to,
        .dstPitch = bytes_of(r, to_leading),
        .WidthInBytes = bytes_of(r, rows),
        .Height = cols,
    };
    return lam_cuda_check(cuda, cuMemcpy2DAsync(&order, cuda->base.stream), "copying a matrix");
}

/* The matrix is in q if it is tall, and else in r. */
static lam_status run_qr(lam_cuda *cuda, const lam_cuda_call *call, const lam_cuda_site *site)
{
    const lam_routine *r = &call->routine;
    const bool tall = r->m >= r->k;
    const lam_stored *q = &r->results[0], *home = &r->results[!tall], *other = &r->results[tall];
    const int count = tall ? r->k : r->m;
    void *work = site->workspace, *tau = site->workspace + spare_at(call);
    int *info = &site->handover->info;
    lam_status status = SOLVE(cuda, r, geqrf, r->m, r->k, at(site, home), home->leading, tau, work,
                              call->work_length, info);
    if (status == LAM_OK)
        status = copy(cuda, r, count, count, at(site, home), home->leading, at(site, other),
                      other->leading);
    if (status != LAM_OK || !(r->options & LAM_DO_VECTORS)) return status;
    return SOLVE_EITHER(cuda, r, orgqr, ungqr, r->m, r->n, count, at(site, q), q->leading, tau,
                        work, call->work_length, info);
}

static cublasFillMode_t lower_of(const lam_stored *stored)
{
    return stored->transposed ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
}

static cusolverEigMode_t eigen_mode(const lam_routine *r)
{
    return r->options & LAM_DO_VECTORS ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
}

/* Up to this size, it is two to four times as fast as the QR iteration. */
static bool uses_jacobi(const lam_routine *r)
{
    return (r->options & LAM_DO_VECTORS) && r->k <= 2048;
}

/* Writes the adjoint of a dense n by n matrix. */
static cublasStatus_t write_adjoint(cublasHandle_t blas, const lam_routine *r, int n, const void *a,
                                    void *to, int leading)
{
    const cublasOperation_t first = r->is_complex ? CUBLAS_OP_C : CUBLAS_OP_T, second = CUBLAS_OP_N;
    if (r->is_complex && r->is_double)
        return cublasZgeam(blas, first, second, n, n, &(cuDoubleComplex){1, 0}, a, n,
                           &(cuDoubleComplex){0, 0}, to, leading, to, leading);
    if (r->is_complex)
        return cublasCgeam(blas, first, second, n, n, &(cuComplex){1, 0}, a, n, &(cuComplex){0, 0},
                           to, leading, to, leading);
    if (r->is_double)
        return cublasDgeam(blas, first, second, n, n, &(double){1}, a, n, &(double){0}, to, leading,
                           to, leading);
    return cublasSgeam(blas, first, second, n, n, &(float){1}, a, n, &(float){0}, to, leading, to,
                       leading);
}

/* Jacobi's routine gives v, which goes where the copy `a` was, and from there to vt. */
static lam_status run_jacobi(lam_cuda *cuda, const lam_cuda_call *call, const lam_cuda_site *site,
                             void *a)
{
    const lam_routine *r = &call->routine;
    const lam_stored *u = &r->results[0], *vt = &r->results[2];
    void *v = at(site, vt), *work = site->workspace;
    const int n = r->k, leading = vt->leading;
    lam_status status = SOLVE(cuda, r, gesvdj, eigen_mode(r), r->n == n, r->m, n, a, u->leading,
                              at(site, &r->results[1]), at(site, u), u->leading, v, leading, work,
                              call->work_length, &site->handover->info, cuda->solver->jacobi);
    if (status == LAM_OK) status = copy(cuda, r, n, n, v, leading, a, n);
    if (status == LAM_OK)
        status = lam_cuda_check_blas(cuda, cublasSetStream(cuda->blas, cuda->base.stream));
    if (status != LAM_OK) return status;
    return lam_cuda_check_blas(cuda, write_adjoint(cuda->blas, r, n, a, v, leading));
}

/* The matrix is in u, which the routines want apart. */
static lam_status run_svd(lam_cuda *cuda, const lam_cuda_call *call, const lam_cuda_site *site)
{
    const lam_routine *r = &call->routine;
    const lam_stored *u = &r->results[0], *vt = &r->results[2];
    const bool vectors = r->options & LAM_DO_VECTORS;
    const signed char job = (signed char)(!vectors ? 'N' : r->n > r->k ? 'A' : 'S');
    void *a = vectors ? site->workspace + spare_at(call) : at(site, u), *work = site->workspace;
    lam_status status =
        vectors ? copy(cuda, r, r->m, r->k, at(site, u), u->leading, a, u->leading) : LAM_OK;
    if (status != LAM_OK) return status;
    if (uses_jacobi(r)) return run_jacobi(cuda, call, site, a);
    return SOLVE(cuda, r, gesvd, job, job, r->m, r->k, a, u->leading, at(site, &r->results[1]),
                 at(site, u), u->leading, at(site, vt), vt->leading, work, call->work_length, NULL,
                 &site->handover->info);
}

static lam_status run_solver(lam_cuda *cuda, const lam_cuda_call *call, const lam_cuda_site *site)
{
    const lam_routine *r = &call->routine;
    const lam_stored *first = &r->results[0];
    void *a = at(site, first), *work = site->workspace;
    int *info = &site->handover->info;
    lam_status status = lam_cuda_check_solver(
        cuda, cuda->solver->SetStream(cuda->solver->handle, cuda->base.stream));
    if (status != LAM_OK) return status;
    switch (r->opcode) {
    case LAM_OP_POTRF:
        return SOLVE(cuda, r, potrf, lower_of(first), r->n, a, first->leading, work,
                     call->work_length, info);
    case LAM_OP_LU:
        return SOLVE(cuda, r, getrf, r->n, r->n, a, first->leading, work,
                     (int *)(site->handover + 1), info);
    case LAM_OP_EIGH:
        return SOLVE_EITHER(cuda, r, syevd, heevd, eigen_mode(r), lower_of(first), r->n, a,
                            first->leading, at(site, &r->results[1]), work, call->work_length,
                            info);
    case LAM_OP_QR: return run_qr(cuda, call, site);
    default: return run_svd(cuda, call, site);
    }
}

static lam_status ask_length(lam_cuda *cuda, const lam_routine *r, int *length)
{
    const lam_stored *first = &r->results[0];
    switch (r->opcode) {
    case LAM_OP_POTRF:
        return SOLVE(cuda, r, potrf_bufferSize, lower_of(first), r->n, NULL, first->leading,
                     length);
    case LAM_OP_LU:
        return SOLVE(cuda, r, getrf_bufferSize, r->n, r->n, NULL, first->leading, length);
    case LAM_OP_EIGH:
        return SOLVE_EITHER(cuda, r, syevd_bufferSize, heevd_bufferSize, eigen_mode(r),
                            lower_of(first), r->n, NULL, first->leading, NULL, length);
    case LAM_OP_SVD:
        if (uses_jacobi(r))
            return SOLVE(cuda, r, gesvdj_bufferSize, eigen_mode(r), r->n == r->k, r->m, r->k, NULL,
                         first->leading, NULL, NULL, first->leading, NULL, r->results[2].leading,
                         length, cuda->solver->jacobi);
        return SOLVE(cuda, r, gesvd_bufferSize, r->m, r->k, length);
    default: break;
    }
    int forming = 0;
    lam_status status =
        SOLVE(cuda, r, geqrf_bufferSize, r->m, r->k, NULL, r->results[r->m < r->k].leading, length);
    if (status == LAM_OK)
        status = SOLVE_EITHER(cuda, r, orgqr_bufferSize, ungqr_bufferSize, r->m, r->n,
                              (int)lam_min(r->m, r->k), NULL, first->leading, NULL, &forming);
    if (forming > *length) *length = forming;
    return status;
}

lam_status lam_cuda_prepare_call(lam_cuda *cuda, lam_arena *arena, const lam_region *region,
                                 const lam_instruction *in, lam_cuda_call *call)
{
    const lam_routine *r = &call->routine;
    if (r->opcode == LAM_OP_GEMM) {
        const lam_contraction product = lam_contraction_of(region, in);
        lam_status status =
            lam_cuda_prepare_contraction(&cuda->base, arena, &product, &call->product);
        call->run = run_product;
        call->workspace_bytes = status == LAM_OK ? (int64_t)call->product->scratch_bytes : 0;
        return status;
    }
    if (r->opcode == LAM_OP_TRMM || r->opcode == LAM_OP_TRSM) {
        call->run = run_triangle;
        call->workspace_bytes = LAM_BLAS_WORKSPACE_BYTES;
        return lam_cuda_open_blas(cuda);
    }

    lam_status status = lam_cuda_open_solver(cuda);
    if (status == LAM_OK && r->opcode == LAM_OP_SVD) status = lam_cuda_open_blas(cuda);
    if (status != LAM_OK) return status;
    lam_cuda_enter(cuda);
    status = ask_length(cuda, r, &call->work_length);
    lam_cuda_leave(cuda);
    if (status == LAM_OK && call->work_length < 0)
        return LAM_CUDA_FAIL(cuda, LAM_ERR_LIMIT, "a %d by %d matrix is past cuSOLVER's limit",
                             r->m, r->k);
    bool copies = r->opcode == LAM_OP_SVD && (r->options & LAM_DO_VECTORS);
    call->run = run_solver;
    call->workspace_bytes =
        spare_at(call) + bytes_of(r, (int64_t)r->k * (copies ? r->results[0].leading : 1));
    return status;
}
