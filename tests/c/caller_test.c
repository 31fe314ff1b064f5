/* What the calling thread may bring: a floating-point mode, a parallel region, an interrupt. */
#include <fenv.h>
#include <omp.h>
#include <pthread.h>

#include "core/float_mode.h"
#include "samples.h"

enum { BATCH = 3001, N = 5, ELEMENTS = BATCH * N * N };

static float a[ELEMENTS], wanted[2][ELEMENTS];

/* Enough matrices for three threads: some singular, and some whose products are subnormal. */
static void draw_matrices(void)
{
    for (int i = 0; i < ELEMENTS; i++)
        a[i] = (float)uniform() * (float[]){1, 0, 1e-20F}[i / (N * N) % 3];
}

static bool compute(lam_context *ctx, float results[2][ELEMENTS])
{
    const lam_tensor x = TENSOR(a, LAM_FLOAT32, BATCH, N, N),
                     square = TENSOR(results[0], LAM_FLOAT32, BATCH, N, N),
                     inverse = TENSOR(results[1], LAM_FLOAT32, BATCH, N, N);
    return lam_matmul(ctx, 1, &x, &x, 0, &square, 0) == LAM_OK &&
           lam_inverse(ctx, &x, &inverse, NULL, 0) == LAM_OK;
}

static bool gives_the_same_bits(void)
{
    void *got = malloc(sizeof wanted);
    lam_context *ctx;
    const bool same = lam_context_create(NULL, &ctx) == LAM_OK &&
                      lam_set_threads(ctx, 3) == LAM_OK && compute(ctx, got) &&
                      memcmp(got, (char *)wanted, sizeof wanted) == 0;
    lam_context_destroy(ctx);
    free(got);
    return same;
}

/* On a new thread. Workers that it starts inherit its mode. */
static void *test_a_strange_float_mode(void *unused)
{
    lam_enter_float_mode(true);
    fesetround(FE_UPWARD);
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW); /* where the processor can */
    const int traps = fegetexcept();
    CHECK(gives_the_same_bits());

    volatile float tiny = 1e-20F, one = 1;
    CHECK(tiny * tiny == 0 && one + tiny > one && fegetexcept() == traps);
    return unused;
}

static void test_within_a_parallel_region(void)
{
    int differences = 0;
#pragma omp parallel num_threads(2) reduction(+ : differences)
    if (omp_get_thread_num() == 1) differences += !gives_the_same_bits();
    CHECK(differences == 0);
}

typedef struct patience {
    pthread_t caller;
    int left, strangers;
} patience;

static int runs_out(void *user)
{
    patience *p = user;
    p->strangers += !pthread_equal(pthread_self(), p->caller);
    return --p->left == 0;
}

static void test_an_interrupt(lam_context *ctx)
{
    double one = 1, sum;
    const lam_tensor endless = {&one, LAM_FLOAT64, .rank = 1, .shape = {INT64_C(1) << 50}};
    const lam_tensor out = lam_tensor_of(&sum, LAM_FLOAT64, 0, NULL);
    patience p = {pthread_self(), .left = 2};
    lam_set_interrupt(ctx, runs_out, &p);
    CHECK_FAILS(ctx, lam_dotu(ctx, 1, &endless, &endless, 0, &out, 0), LAM_ERR_INTERRUPTED,
                "dotu: interrupted");
    CHECK(p.left == 0 && p.strangers == 0);

    const lam_tensor brief = {&one, LAM_FLOAT64, .rank = 1, .shape = {1 << 20}};
    CHECK_OK(ctx, lam_dotu(ctx, 1, &brief, &brief, 0, &out, 0));
    CHECK(sum == 1 << 20);
}

int main(void)
{
    lam_context *ctx;
    draw_matrices();
    if (!CHECK(lam_context_create(NULL, &ctx) == LAM_OK && lam_set_threads(ctx, 3) == LAM_OK &&
               compute(ctx, wanted)))
        return finish_checks();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, test_a_strange_float_mode, NULL) == 0 &&
          pthread_join(thread, NULL) == 0);
    test_within_a_parallel_region();
    test_an_interrupt(ctx);
    lam_context_destroy(ctx);
    return finish_checks();
}
