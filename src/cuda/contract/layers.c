/* A long sum in layers. */
#include "cuda/contract/contract.h"

typedef struct layered_kernel {
    lam_kernel base;
    const lam_kernel *multiply, *add;
    bool has_bias;
} layered_kernel;

static lam_status run_layers(const lam_kernel *base, lam_runtime *runtime, const lam_launch *launch)
{
    const layered_kernel *kernel = (const layered_kernel *)base;
    void *const *given = launch->operands;
    const lam_launch first = {.operands = (void *[]){given[LAM_A], given[LAM_B], launch->scratch,
                                                     kernel->has_bias ? given[LAM_BIAS] : NULL},
                              .scalars = (double[]){kernel->has_bias ? launch->scalars[0] : 1, 0}};
    const lam_launch second = {
        .operands = (void *[]){launch->scratch, NULL, given[LAM_C]},
        .scalars = (double[]){kernel->has_bias ? 1 : launch->scalars[0], launch->scalars[1]}};
    const lam_status status = kernel->multiply->run(kernel->multiply, runtime, &first);
    return status == LAM_OK ? kernel->add->run(kernel->add, runtime, &second) : status;
}

/* Gives `parts` a dense c, whose axes are in the order of the real one's. What it writes there,
 * `adding` reads as its a. */
static void lay_out(lam_contraction *parts, lam_contraction *adding)
{
    lam_axes *groups[] = {&parts->batch, &parts->m, &parts->n};
    int left[] = {parts->batch.count, parts->m.count, parts->n.count};
    for (int64_t stride = 1;;) {
        lam_axis *inner = NULL;
        int from = 0;
        for (int g = 0; g < 3; g++) {
            lam_axis *next = left[g] ? &groups[g]->axis[left[g] - 1] : NULL;
            if (next && (!inner || lam_abs(next->stride[LAM_C]) < lam_abs(inner->stride[LAM_C])))
                inner = next, from = g;
        }
        if (!inner) return;
        left[from]--;
        adding->m.axis[adding->m.count++] =
            (lam_axis){inner->extent, {stride, 0, inner->stride[LAM_C]}};
        inner->stride[LAM_C] = stride;
        stride *= inner->extent;
    }
}

lam_status lam_cuda_prepare_layers(lam_runtime *runtime, lam_arena *arena, const lam_contraction *c,
                                   int64_t layers, lam_prepare_layer *prepare, const void *how,
                                   const lam_kernel **prepared)
{
    if (layers == 1) return prepare(runtime, arena, c, 1, how, prepared);
    layered_kernel *kernel = runtime->host->arena_take(arena, 1, sizeof *kernel);
    if (!kernel) return LAM_ERR_NOMEM;

    const lam_dtype sum = lam_facts(c->dtype[LAM_C])->accumulator;
    lam_contraction parts = *c;
    parts.dtype[LAM_C] = sum;
    parts.reads_c = false;
    lam_contraction adding = {.k = {1, {{layers, {[LAM_A] = lam_results_of(c)}}}},
                              .dtype = {sum, sum, c->dtype[LAM_C]},
                              .b_is_one = true,
                              .reads_c = c->reads_c};
    lay_out(&parts, &adding);

    lam_status status = prepare(runtime, arena, &parts, layers, how, &kernel->multiply);
    if (status == LAM_OK)
        status = lam_cuda_prepare_strided_layer(runtime, arena, &adding, 1, NULL, &kernel->add);
    if (status != LAM_OK) return status;
    kernel->base = *kernel->multiply;
    kernel->base.run = run_layers;
    kernel->base.scratch_bytes = layers * lam_results_of(c) * lam_facts(sum)->size;
    kernel->has_bias = c->has_bias;
    *prepared = &kernel->base;
    return LAM_OK;
}
