/* Memory: each allocation fails in turn, and a repeated call makes none. */
#include <stdlib.h>

#include "check.h"

typedef struct ledger {
    long made, live;
    long fail_at; /* the allocation that fails, or -1 */
} ledger;

static void *allocate(void *user, size_t bytes)
{
    ledger *l = user;
    if (l->made++ == l->fail_at) return NULL;
    l->live++;
    return aligned_alloc(64, bytes);
}

static void release(void *user, void *memory)
{
    ((ledger *)user)->live--;
    free(memory);
}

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

static void test_job(lam_status (*job)(lam_context *, const lam_tensor *, const lam_tensor *),
                     double want)
{
    double a[ELEMENTS], out[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++) a[i] = i % (N * N) % (N + 1) ? 0 : 2;
    lam_tensor input = TENSOR(a, LAM_FLOAT64, BATCH, N, N),
               output = TENSOR(out, LAM_FLOAT64, BATCH, N, N);

    bool failed = true;
    for (long fail_at = 0; failed; fail_at++) {
        ledger l = {.fail_at = fail_at};
        lam_context *ctx;
        if (lam_context_create(&(lam_allocator){allocate, release, &l}, &ctx) != LAM_OK) {
            CHECK(!ctx && l.live == 0);
            continue;
        }
        out[0] = -1;
        lam_status status = job(ctx, &input, &output);
        failed = l.made > fail_at;
        if (failed) {
            CHECK_FAILS(ctx, status, LAM_ERR_NOMEM, "out of memory");
            CHECK(out[0] == -1);
        }
        l.fail_at = -1;
        CHECK_OK(ctx, job(ctx, &input, &output));
        CHECK(out[0] == want && out[ELEMENTS - 1] == want && out[1] == 0);

        long made = l.made;
        CHECK_OK(ctx, job(ctx, &input, &output));
        CHECK(l.made == made);
        lam_context_destroy(ctx);
        CHECK(l.live == 0);
    }
}

int main(void)
{
    test_job(chain, 1 << CHAIN);
    test_job(crosswise, 8 * BATCH);
    test_job(solve, 0.5);
    test_job(pseudo_invert, 0.5);
    return finish_checks();
}
