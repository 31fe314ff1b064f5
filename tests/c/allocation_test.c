/* Memory: each allocation fails in turn, once or for good, and a repeated call makes none. */
#include "check.h"
#include "sweep.h"

enum { BATCH = 40, N = 3, ELEMENTS = BATCH * N * N, CHAIN = 12 };

/* Its allocations never fail. It holds the tensors, which are on the device under test. */
static lam_context *keeper;
static lam_tensor input, output, filter;

static lam_tensor placed(lam_tensor host, lam_device device)
{
    lam_tensor tensor = host;
    tensor.device = device;
    if (CHECK_OK(keeper, lam_tensor_allocate(keeper, &tensor)))
        CHECK_OK(keeper, lam_transfer(keeper, &host, &tensor));
    return tensor;
}

/* Each job maps twice the identity to a multiple of it. */
static lam_status chain(lam_context *ctx, const lam_tensor *a, const lam_tensor *out)
{
    const lam_tensor *operands[CHAIN];
    for (int i = 0; i < CHAIN; i++) operands[i] = a;
    return lam_einsum(ctx, 1, "zab,zbc,zcd,zde,zef,zfg,zgh,zhi,zij,zjk,zkl,zlm->zam", CHAIN,
                      operands, 0, out, 0);
}

static lam_status crosswise(lam_context *ctx, const lam_tensor *a, const lam_tensor *out)
{
    return lam_einsum(ctx, 1, "zab,ybc,ycd->zad", 3, (const lam_tensor *[]){a, a, a}, 0, out, 0);
}

static lam_status solve(lam_context *ctx, const lam_tensor *a, const lam_tensor *out)
{
    return lam_cho_solve(ctx, a, a, out, NULL, LAM_CHECK);
}

static lam_status pseudo_invert(lam_context *ctx, const lam_tensor *a, const lam_tensor *out)
{
    lam_set_option(ctx, "engine", "blas"); /* if there is one */
    return lam_pinv(ctx, -1, a, out, NULL, LAM_CHECK);
}

/* Each matrix as an image, under a filter that is 3 in its middle. */
static lam_status convolve(lam_context *ctx, const lam_tensor *a, const lam_tensor *out)
{
    lam_tensor x = TENSOR(a->data, LAM_FLOAT64, BATCH, 1, N, N),
               y = TENSOR(out->data, LAM_FLOAT64, BATCH, 1, N, N);
    x.device = y.device = a->device;
    return lam_conv2d(ctx, &x, &filter, NULL, NULL, (int64_t[]){1, 1}, NULL, 1, &y, 0);
}

static void test_job(lam_status (*job)(lam_context *, const lam_tensor *, const lam_tensor *),
                     double want, bool keeps_failing)
{
    double out[ELEMENTS] = {0};
    const lam_tensor seen = TENSOR(out, LAM_FLOAT64, BATCH, N, N);
    ledger l;
    for (sweep s = {0}; next_failure(&s, &l);) {
        l.keeps_failing = keeps_failing;
        lam_context *ctx = context_on(&l);
        if (!ctx) {
            CHECK(l.live == 0);
            continue;
        }
        out[0] = -1;
        CHECK_OK(keeper, lam_transfer(keeper, &seen, &output));
        lam_status status = job(ctx, &input, &output);
        if (has_failed(&l)) {
            CHECK_FAILS(ctx, status, LAM_ERR_NOMEM, "out of memory");
            CHECK_OK(keeper, lam_transfer(keeper, &output, &seen));
            CHECK(out[0] == -1);
        }
        l.fail_at = 0;
        CHECK_OK(ctx, job(ctx, &input, &output));
        CHECK_OK(keeper, lam_transfer(keeper, &output, &seen));
        CHECK(out[0] == want && out[ELEMENTS - 1] == want && out[1] == 0);

        long made = l.asked;
        CHECK_OK(ctx, job(ctx, &input, &output));
        CHECK(l.asked == made);
        lam_context_destroy(ctx);
        CHECK(l.live == 0);
    }
}

static void test_device(lam_device device)
{
    double a[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++) a[i] = i % (N * N) % (N + 1) ? 0 : 2;
    input = placed(TENSOR(a, LAM_FLOAT64, BATCH, N, N), device);
    output = placed(TENSOR(a, LAM_FLOAT64, BATCH, N, N), device);
    filter = placed(TENSOR(((double[9]){[4] = 3}), LAM_FLOAT64, 1, 1, 3, 3), device);
    for (int keeps_failing = 0; keeps_failing < 2; keeps_failing++) {
        test_job(chain, 1 << CHAIN, keeps_failing);
        test_job(crosswise, 8 * BATCH, keeps_failing);
        test_job(solve, 0.5, keeps_failing);
        test_job(pseudo_invert, 0.5, keeps_failing);
        test_job(convolve, 6, keeps_failing);
    }
    lam_tensor_free(keeper, &input);
    lam_tensor_free(keeper, &output);
    lam_tensor_free(keeper, &filter);
}

int main(void)
{
    int gpus;
    if (!CHECK(lam_context_create(NULL, &keeper) == LAM_OK)) return finish_checks();
    test_device((lam_device){LAM_CPU, 0});
    if (lam_gpu_count(keeper, &gpus) == LAM_OK) test_device((lam_device){LAM_CUDA, 0});
    lam_context_destroy(keeper);
    return finish_checks();
}
