/* Contractions through cuBLAS, as gemm_layout.c has laid them out. */
#include "cuda/contract/contract.h"
#include "cuda/libraries.h"

/* A tensor as cuBLAS is given it. */
typedef struct blas_operand {
    lam_gemm_operand seen;
    size_t scratch_offset;
    const lam_kernel *copy_in, *copy_out; /* each NULL if not needed */
} blas_operand;

typedef struct blas_kernel {
    lam_kernel base;
    int64_t batch, m, n, k;
    lam_dtype dtype;
    blas_operand operands[LAM_SIDES];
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
                                void *const data[LAM_SIDES], int64_t k, const double *scalars)
{
    /* cuBLAS is column-major, so a row-major c is computed as its transpose, b^T a^T. */
    const lam_gemm_operand *c = &kernel->operands[LAM_C].seen;
    bool flipped = c->matrix.row_major;
    int left = flipped ? LAM_B : LAM_A, right = flipped ? LAM_A : LAM_B;
    const lam_gemm_operand *x = &kernel->operands[left].seen, *y = &kernel->operands[right].seen;
    cublasOperation_t op_x = x->matrix.row_major == flipped ? CUBLAS_OP_N : CUBLAS_OP_T;
    cublasOperation_t op_y = y->matrix.row_major == flipped ? CUBLAS_OP_N : CUBLAS_OP_T;
    int64_t rows = flipped ? kernel->n : kernel->m, cols = flipped ? kernel->m : kernel->n;
    blas_scalar alpha = scalar_for(kernel, scalars[0]), beta = scalar_for(kernel, scalars[1]);
    cudaDataType type = kernel->data_type;

    if (kernel->batch == 1)
        return cublasGemmEx_64(handle, op_x, op_y, rows, cols, k, &alpha, data[left], type,
                               x->matrix.leading, data[right], type, y->matrix.leading, &beta,
                               data[LAM_C], type, c->matrix.leading, kernel->compute_type,
                               CUBLAS_GEMM_DEFAULT);
    return cublasGemmStridedBatchedEx_64(handle, op_x, op_y, rows, cols, k, &alpha, data[left],
                                         type, x->matrix.leading, x->batch_stride, data[right],
                                         type, y->matrix.leading, y->batch_stride, &beta,
                                         data[LAM_C], type, c->matrix.leading, c->batch_stride,
                                         kernel->batch, kernel->compute_type, CUBLAS_GEMM_DEFAULT);
}

/* Each call after the first adds its terms to c. */
static cublasStatus_t multiply(const blas_kernel *kernel, cublasHandle_t handle,
                               void *const data[LAM_SIDES], const double *scalars)
{
    const lam_blas_matrix a = kernel->operands[LAM_A].seen.matrix,
                          b = kernel->operands[LAM_B].seen.matrix;
    const int64_t most = lam_terms_of_a_call(kernel->dtype), size = lam_facts(kernel->dtype)->size;
    cublasStatus_t result = CUBLAS_STATUS_SUCCESS;
    for (int64_t done = 0; done < kernel->k && result == CUBLAS_STATUS_SUCCESS; done += most) {
        void *const part[] = {(char *)data[LAM_A] + done * (a.row_major ? 1 : a.leading) * size,
                              (char *)data[LAM_B] + done * (b.row_major ? b.leading : 1) * size,
                              data[LAM_C]};
        result = call_gemm(kernel, handle, part, lam_min(kernel->k - done, most),
                           (const double[]){scalars[0], done ? 1 : scalars[1]});
    }
    return result;
}

static lam_status run_blas(const lam_kernel *base, lam_runtime *runtime, const lam_launch *launch)
{
    const blas_kernel *kernel = (const blas_kernel *)base;
    lam_cuda *cuda = (lam_cuda *)runtime;
    void *data[LAM_SIDES];
    for (int side = 0; side < LAM_SIDES; side++) {
        const blas_operand *operand = &kernel->operands[side];
        data[side] = operand->seen.is_packed ? (char *)launch->scratch + operand->scratch_offset
                                             : launch->operands[side];
        lam_status status = run_copy(operand->copy_in, runtime, launch->operands[side], data[side]);
        if (status != LAM_OK) return status;
    }

    cublasStatus_t result = lam_cuda_aim_blas(cuda, launch->scratch);
    if (result == CUBLAS_STATUS_SUCCESS)
        result = multiply(kernel, cuda->blas, data, launch->scalars);
    if (result != CUBLAS_STATUS_SUCCESS) return lam_cuda_check_blas(cuda, result);
    return run_copy(kernel->operands[LAM_C].copy_out, runtime, data[LAM_C],
                    launch->operands[LAM_C]);
}

static lam_status prepare_copy(lam_runtime *runtime, lam_arena *arena, lam_copy copy,
                               const lam_kernel **kernel)
{
    lam_axes_sort(&copy.axes, LAM_C);
    lam_axes_merge(&copy.axes);
    return lam_cuda_prepare_copy(runtime, arena, &copy, kernel);
}

static lam_status prepare_packing(lam_runtime *runtime, lam_arena *arena,
                                  const lam_gemm_layout *layout, int side, blas_kernel *kernel)
{
    const lam_contraction *c = &layout->regrouped;
    blas_operand *operand = &kernel->operands[side];
    lam_copy in = {.from = c->dtype[side], .to = layout->dtype};
    lam_packing_axes(c, side, operand->seen.matrix.row_major, &in.axes);
    operand->scratch_offset = kernel->base.scratch_bytes;
    kernel->base.scratch_bytes +=
        lam_round_up(lam_axes_size(&in.axes) * lam_facts(in.to)->size, LAM_SCRATCH_ALIGNMENT);
    lam_status status = LAM_OK;
    if (side != LAM_C || c->reads_c) status = prepare_copy(runtime, arena, in, &operand->copy_in);
    if (side != LAM_C || status != LAM_OK) return status;

    const lam_copy out = {in.to, in.from, lam_axes_recast(&in.axes, LAM_C, LAM_NO_SIDE, LAM_A)};
    return prepare_copy(runtime, arena, out, &operand->copy_out);
}

static cublasComputeType_t compute_type_of(lam_dtype dtype, lam_precision precision)
{
    if (lam_real_dtype(dtype) == LAM_FLOAT64) return CUBLAS_COMPUTE_64F;
    return lam_real_dtype(dtype) == LAM_FLOAT32 && precision == LAM_PRECISION_TF32
               ? CUBLAS_COMPUTE_32F_FAST_TF32
               : CUBLAS_COMPUTE_32F;
}

lam_status lam_cuda_prepare_gemm(lam_runtime *runtime, lam_arena *arena,
                                 const lam_gemm_layout *layout, const lam_kernel **prepared)
{
    static const cudaDataType data_types[] = {
        [LAM_FLOAT16] = CUDA_R_16F, [LAM_BFLOAT16] = CUDA_R_16BF, [LAM_FLOAT32] = CUDA_R_32F,
        [LAM_FLOAT64] = CUDA_R_64F, [LAM_COMPLEX64] = CUDA_C_32F, [LAM_COMPLEX128] = CUDA_C_64F,
    };
    const lam_contraction *c = &layout->regrouped;
    blas_kernel *kernel = runtime->host->arena_take(arena, 1, sizeof *kernel);
    if (!kernel) return LAM_ERR_NOMEM;
    *kernel = (blas_kernel){
        .base = {layout->copies ? "permute and cuBLAS gemm" : "cuBLAS gemm",
                 LAM_BLAS_WORKSPACE_BYTES, run_blas, NULL},
        .batch = lam_axes_size(&c->batch),
        .m = lam_axes_size(&c->m),
        .n = lam_axes_size(&c->n),
        .k = lam_axes_size(&c->k),
        .dtype = layout->dtype,
        .data_type = data_types[layout->dtype],
        .compute_type = compute_type_of(layout->dtype, runtime->settings->precision),
    };
    *prepared = &kernel->base;

    lam_status status = lam_cuda_open_blas((lam_cuda *)runtime);
    for (int side = 0; side < LAM_SIDES && status == LAM_OK; side++) {
        kernel->operands[side].seen = layout->operands[side];
        if (layout->operands[side].is_packed)
            status = prepare_packing(runtime, arena, layout, side, kernel);
    }
    return status;
}
