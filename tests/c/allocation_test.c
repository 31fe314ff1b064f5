/* Memory: each allocation fails in turn, once or for good, and a repeated call makes none. */
#include "check.h"
#include "ledger.h"

enum { BATCH = 40, N = 3, ELEMENTS = BATCH * N * N, CHAIN = 12 };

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
    const lam_tensor x = TENSOR(a->data, LAM_FLOAT64, BATCH, 1, N, N),
                     y = TENSOR(out->data, LAM_FLOAT64, BATCH, 1, N, N),
                     w = TENSOR(((double[9]){[4] = 3}), LAM_FLOAT64, 1, 1, 3, 3);
    return lam_conv2d(ctx, &x, &w, NULL, NULL, (int64_t[]){1, 1}, NULL, 1, &y, 0);
}

static void test_job(lam_status (*job)(lam_context *, const lam_tensor *, const lam_tensor *),
                     double want, bool keeps_failing)
{
    double a[ELEMENTS], out[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++) a[i] = i % (N * N) % (N + 1) ? 0 : 2;
    lam_tensor input = TENSOR(a, LAM_FLOAT64, BATCH, N, N),
               output = TENSOR(out, LAM_FLOAT64, BATCH, N, N);

    bool failed = true;
    for (long fail_at = 1; failed; fail_at++) {
        ledger l = {.fail_at = fail_at, .keeps_failing = keeps_failing};
        lam_context *ctx = context_on(&l);
        if (!ctx) {
            CHECK(l.live == 0);
            continue;
        }
        out[0] = -1;
        lam_status status = job(ctx, &input, &output);
        failed = has_failed(&l);
        if (failed) {
            CHECK_FAILS(ctx, status, LAM_ERR_NOMEM, "out of memory");
            CHECK(out[0] == -1);
        }
        l.fail_at = 0;
        CHECK_OK(ctx, job(ctx, &input, &output));
        CHECK(out[0] == want && out[ELEMENTS - 1] == want && out[1] == 0);

        long made = l.asked;
        CHECK_OK(ctx, job(ctx, &input, &output));
        CHECK(l.asked == made);
        lam_context_destroy(ctx);
        CHECK(l.live == 0);
    }
}

int main(void)
{
    for (int keeps_failing = 0; keeps_failing < 2; keeps_failing++) {
        test_job(chain, 1 << CHAIN, keeps_failing);
        test_job(crosswise, 8 * BATCH, keeps_failing);
        test_job(solve, 0.5, keeps_failing);
        test_job(pseudo_invert, 0.5, keeps_failing);
        test_job(convolve, 6, keeps_failing);
    }
    return finish_checks();
}
