/* Contractions through cuBLAS. A tensor that no leading dimension describes, or that needs another
 * dtype, goes through a dense copy in scratch memory. */
#include "cuda/libraries.h"

/* A tensor as cuBLAS is given it. */
typedef struct blas_operand {
    lam_blas_matrix matrix;
    int64_t batch_stride;
    bool is_staged;
    size_t scratch_offset;
    const lam_kernel *copy_in, *copy_out; /* each NULL if not needed */
} blas_operand;

typedef struct blas_kernel {
    lam_kernel base;
    int64_t batch, m, n, k;
    blas_operand operands[LAM_SIDES];
    lam_dtype dtype; /* of all three, as cuBLAS sees them */
    cudaDataType data_type;
    cublasComputeType_t compute_type;
} blas_kernel;

static lam_status run_copy(const lam_kernel *copy, lam_runtime *runtime, void *from, void *to)
{
    return copy ? copy->run(copy, runtime, &(lam_launch){.operands = (void *[]){from, NULL, to}})
                : LAM_OK;
}

/* A real number as any of the types that cuBLAS computes in. */
typedef union blas_scalar {
    float single[2];
    _Alignas(16) double twice[2];
} blas_scalar;

static blas_scalar scalar_for(const blas_kernel *kernel, double value)
{
    if (kernel->compute_type == CUBLAS_COMPUTE_64F) return (blas_scalar){.twice = {value, 0}};
    return (blas_scalar){.single = {(float)value, 0}};
}

static cublasStatus_t call_gemm(const blas_kernel *kernel, cublasHandle_t handle,
                                void *const data[LAM_SIDES], const double *scalars)
{
    /* cuBLAS is column-major, so a row-major c is computed as its transpose, b^T a^T. */
    const blas_operand *c = &kernel->operands[LAM_C];
    bool flipped = c->matrix.row_major;
    int left = flipped ? LAM_B : LAM_A, right = flipped ? LAM_A : LAM_B;
    const blas_operand *x = &kernel->operands[left], *y = &kernel->operands[right];
    cublasOperation_t op_x = x->matrix.row_major == flipped ? CUBLAS_OP_N : CUBLAS_OP_T;
    cublasOperation_t op_y = y->matrix.row_major == flipped ? CUBLAS_OP_N : CUBLAS_OP_T;
    int64_t rows = flipped ? kernel->n : kernel->m, cols = flipped ? kernel->m : kernel->n;
    blas_scalar alpha = scalar_for(kernel, scalars[0]), beta = scalar_for(kernel, scalars[1]);
    cudaDataType type = kernel->data_type;

    if (kernel->batch == 1)
        return cublasGemmEx_64(handle, op_x, op_y, rows, cols, kernel->k, &alpha, data[left], type,
                               x->matrix.leading, data[right], type, y->matrix.leading, &beta,
                               data[LAM_C], type, c->matrix.leading, kernel->compute_type,
                               CUBLAS_GEMM_DEFAULT);
    return cublasGemmStridedBatchedEx_64(
        handle, op_x, op_y, rows, cols, kernel->k, &alpha, data[left], type, x->matrix.leading,
        x->batch_stride, data[right], type, y->matrix.leading, y->batch_stride, &beta, data[LAM_C],
        type, c->matrix.leading, c->batch_stride, kernel->batch, kernel->compute_type,
        CUBLAS_GEMM_DEFAULT);
}

static lam_status run_blas(const lam_kernel *base, lam_runtime *runtime, const lam_launch *launch)
{
    const blas_kernel *kernel = (const blas_kernel *)base;
    lam_cuda *cuda = (lam_cuda *)runtime;
    void *data[LAM_SIDES];
    for (int side = 0; side < LAM_SIDES; side++) {
        const blas_operand *operand = &kernel->operands[side];
        data[side] = operand->is_staged ? (char *)launch->scratch + operand->scratch_offset
                                        : launch->operands[side];
        lam_status status = run_copy(operand->copy_in, runtime, launch->operands[side], data[side]);
        if (status != LAM_OK) return status;
    }

    cublasStatus_t result = lam_cuda_aim_blas(cuda, launch->scratch);
    if (result == CUBLAS_STATUS_SUCCESS)
        result = call_gemm(kernel, cuda->blas, data, launch->scalars);
    if (result != CUBLAS_STATUS_SUCCESS) return lam_cuda_check_blas(cuda, result);
    return run_copy(kernel->operands[LAM_C].copy_out, runtime, data[LAM_C],
                    launch->operands[LAM_C]);
}

/* A tensor's batch, rows and columns. */
typedef struct groups {
    const lam_axes *of[3];
} groups;

static groups groups_of(const lam_contraction *c, int side)
{
    return (groups){{&c->batch, side == LAM_B ? &c->k : &c->m, side == LAM_A ? &c->k : &c->n}};
}

/* Whether one tensor walks a group as a single axis, and that axis. */
static bool as_one_axis(const lam_axes *group, int side, lam_axis *axis)
{
    lam_axes own = {.count = group->count};
    for (int i = 0; i < group->count; i++) {
        own.axis[i].extent = group->axis[i].extent;
        own.axis[i].stride[side] = group->axis[i].stride[side];
    }
    lam_axes_merge(&own);
    *axis = lam_axes_inner(&own);
    return own.count <= 1;
}

static bool describe_in_place(const lam_contraction *c, int side, blas_operand *operand)
{
    groups g = groups_of(c, side);
    lam_axis axes[3];
    for (int i = 0; i < 3; i++)
        if (!as_one_axis(g.of[i], side, &axes[i])) return false;
    operand->batch_stride = axes[0].stride[side];
    operand->matrix = lam_blas_matrix_of(axes[1], axes[2], side);
    return operand->matrix.fits && operand->batch_stride >= 0;
}

static lam_status prepare_copy(lam_runtime *runtime, lam_arena *arena, lam_copy copy,
                               const lam_kernel **kernel)
{
    lam_axes_sort(&copy.axes, LAM_C);
    lam_axes_merge(&copy.axes);
    return lam_cuda_prepare_copy(runtime, arena, &copy, kernel);
}

static lam_status stage(lam_runtime *runtime, lam_arena *arena, const lam_contraction *c, int side,
                        blas_kernel *kernel)
{
    groups g = groups_of(c, side);
    lam_axis batch;
    bool is_shared = as_one_axis(&c->batch, side, &batch) && batch.stride[side] == 0;
    /* The copy keeps the narrower stride innermost, so that it reads as it writes if it can. */
    bool row_major = lam_abs(lam_axes_inner(g.of[2]).stride[side]) <=
                     lam_abs(lam_axes_inner(g.of[1]).stride[side]);
    const lam_axes *inner_first[] = {g.of[row_major ? 2 : 1], g.of[row_major ? 1 : 2], g.of[0]};

    lam_copy in = {.from = c->dtype[side], .to = kernel->dtype};
    lam_copy out = {.from = kernel->dtype, .to = c->dtype[side]};
    int64_t size = 1;
    for (int group = 0; group < (is_shared ? 2 : 3); group++) {
        for (int i = inner_first[group]->count - 1; i >= 0; i--) {
            const lam_axis *axis = &inner_first[group]->axis[i];
            /* Only axes that the tensor is broadcast along can take it past its own rank or size.
             */
            if (in.axes.count == LAM_MAX_RANK || axis->extent > (INT64_C(1) << 56) / size)
                return LAM_CUDA_FAIL((lam_cuda *)runtime, LAM_ERR_LIMIT,
                                     "the size of a broadcast operand overflows");
            in.axes.axis[in.axes.count++] = (lam_axis){axis->extent, {axis->stride[side], 0, size}};
            out.axes.axis[out.axes.count++] =
                (lam_axis){axis->extent, {size, 0, axis->stride[side]}};
            size *= axis->extent;
        }
    }

    blas_operand *operand = &kernel->operands[side];
    *operand = (blas_operand){
        .matrix = {true, row_major, lam_axes_size(inner_first[0])},
        .batch_stride = is_shared ? 0 : size / kernel->batch,
        .is_staged = true,
        .scratch_offset = kernel->base.scratch_bytes,
    };
    kernel->base.scratch_bytes +=
        lam_round_up(size * lam_facts(in.to)->size, LAM_SCRATCH_ALIGNMENT);
    lam_status status = LAM_OK;
    if (side != LAM_C || c->reads_c) status = prepare_copy(runtime, arena, in, &operand->copy_in);
    if (side == LAM_C && status == LAM_OK)
        status = prepare_copy(runtime, arena, out, &operand->copy_out);
    return status;
}

/* Inner products, outer products and tiny matrices are bound by memory, and the strided kernel
 * makes a single pass over it whatever the layout. */
static bool suits_blas(const lam_contraction *c)
{
    enum { TINY = 4 };
    int64_t m = lam_axes_size(&c->m), n = lam_axes_size(&c->n), k = lam_axes_size(&c->k);
    return !lam_is_exact(c->dtype[LAM_C]) && !c->conjugate_a && !c->b_is_one && !c->alpha_is_zero &&
           m * n > 1 && k > 1 && lam_max(lam_max(m, n), k) > TINY;
}

static void choose_types(blas_kernel *kernel, const lam_contraction *c, lam_precision precision)
{
    static const cudaDataType data_types[] = {
        [LAM_FLOAT16] = CUDA_R_16F, [LAM_BFLOAT16] = CUDA_R_16BF, [LAM_FLOAT32] = CUDA_R_32F,
        [LAM_FLOAT64] = CUDA_R_64F, [LAM_COMPLEX64] = CUDA_C_32F, [LAM_COMPLEX128] = CUDA_C_64F,
    };
    /* An operand is never rounded: a float32 intermediate may meet a half-precision result. */
    lam_dtype dtype = c->dtype[LAM_C];
    if (c->dtype[LAM_A] != dtype || c->dtype[LAM_B] != dtype) dtype = lam_facts(dtype)->accumulator;
    kernel->dtype = dtype;
    kernel->data_type = data_types[dtype];
    if (lam_real_dtype(dtype) == LAM_FLOAT64)
        kernel->compute_type = CUBLAS_COMPUTE_64F;
    else if (lam_real_dtype(dtype) == LAM_FLOAT32 && precision == LAM_PRECISION_TF32)
        kernel->compute_type = CUBLAS_COMPUTE_32F_FAST_TF32;
    else
        kernel->compute_type = CUBLAS_COMPUTE_32F;
}

lam_status lam_cuda_prepare_contraction(lam_runtime *runtime, lam_arena *arena,
                                        const lam_contraction *c, const lam_kernel **prepared)
{
    if (!suits_blas(c)) return lam_cuda_prepare_strided(runtime, arena, c, prepared);
    blas_kernel *kernel = runtime->host->arena_take(arena, 1, sizeof *kernel);
    if (!kernel) return LAM_ERR_NOMEM;
    *kernel = (blas_kernel){
        .base = {"cuBLAS gemm", LAM_BLAS_WORKSPACE_BYTES, run_blas, NULL},
        .batch = lam_axes_size(&c->batch),
        .m = lam_axes_size(&c->m),
        .n = lam_axes_size(&c->n),
        .k = lam_axes_size(&c->k),
    };
    choose_types(kernel, c, runtime->settings->precision);
    *prepared = &kernel->base;

    lam_status status = lam_cuda_open_blas((lam_cuda *)runtime);
    for (int side = 0; side < LAM_SIDES && status == LAM_OK; side++)
        if (c->dtype[side] != kernel->dtype || !describe_in_place(c, side, &kernel->operands[side]))
            status = stage(runtime, arena, c, side, kernel);
    return status;
}
