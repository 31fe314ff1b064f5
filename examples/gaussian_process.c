/* Gaussian process regression with plain calls, on arrays that the program owns.
 *
 * One batch holds a model for each length scale. The likeliest of them makes the predictions. */
#include <lamina/lamina.h>
#include <math.h>
#include <stdio.h>

enum { SCALES = 8, POINTS = 30, QUERIES = 3 };

static const double noise_variance = 0.01, two_pi = 6.283185307179586;
static const double queries[QUERIES] = {1.1, 4.0, 8.5};

/* A row-major view of an array of doubles, with the given extents. */
#define VIEW(data, ...)                                                                            \
    lam_tensor_of(data, LAM_FLOAT64, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t),           \
                  (int64_t[]){__VA_ARGS__})

/* With a covariance of L Lᵀ, everything follows from L and L⁻¹ y. */
typedef struct models {
    double x[POINTS];
    double factors[SCALES][POINTS][POINTS];
    double whitened[SCALES][POINTS];
    double log_likelihoods[SCALES];
} models;

static double length_scale(int model)
{
    return 0.25 * (model + 1);
}

static double covariance(int model, double a, double b)
{
    double distance = (a - b) / length_scale(model);
    return exp(-distance * distance / 2);
}

static lam_status fit(lam_context *ctx, models *m, double y[POINTS])
{
    for (int model = 0; model < SCALES; model++)
        for (int i = 0; i < POINTS; i++)
            for (int j = 0; j <= i; j++)
                m->factors[model][i][j] =
                    covariance(model, m->x[i], m->x[j]) + (i == j ? noise_variance : 0);

    const lam_tensor factors = VIEW(m->factors, SCALES, POINTS, POINTS);
    const lam_tensor observed = VIEW(y, POINTS, 1); /* no batch axis: the models share it */
    const lam_tensor columns = VIEW(m->whitened, SCALES, POINTS, 1);
    const lam_tensor vectors = VIEW(m->whitened, SCALES, POINTS);
    const lam_tensor total = VIEW(m->log_likelihoods, SCALES);

    lam_status status = lam_potrf(ctx, &factors, &factors, NULL, LAM_CHECK); /* in place */
    if (status == LAM_OK) status = lam_trsm(ctx, 1, &factors, &observed, &columns, NULL, 0);
    if (status == LAM_OK) status = lam_sumlogdiag(ctx, &factors, &total, 0);
    if (status == LAM_OK) status = lam_vecdot(ctx, -0.5, &vectors, &vectors, -1, &total, 0);
    for (int model = 0; model < SCALES; model++)
        m->log_likelihoods[model] -= POINTS * log(two_pi) / 2;
    return status;
}

static lam_status predict(lam_context *ctx, models *m, int model, double means[QUERIES],
                          double variances[QUERIES])
{
    double cross[POINTS][QUERIES];
    for (int q = 0; q < QUERIES; q++) {
        variances[q] = covariance(model, queries[q], queries[q]);
        for (int i = 0; i < POINTS; i++) cross[i][q] = covariance(model, m->x[i], queries[q]);
    }
    const lam_tensor factor = VIEW(m->factors[model], POINTS, POINTS);
    const lam_tensor whitened = VIEW(m->whitened[model], POINTS);
    const lam_tensor weights = VIEW(cross, POINTS, QUERIES);
    const lam_tensor mean = VIEW(means, QUERIES), variance = VIEW(variances, QUERIES);
    const lam_tensor *twice[] = {&weights, &weights};

    lam_status status = lam_trsm(ctx, 1, &factor, &weights, &weights, NULL, 0);
    if (status == LAM_OK) status = lam_gemv(ctx, 1, &weights, &whitened, 0, &mean, LAM_TRANSPOSE_A);
    if (status == LAM_OK) status = lam_einsum(ctx, -1, "iq,iq->q", 2, twice, 1, &variance, 0);
    return status;
}

static lam_status regress(lam_context *ctx)
{
    static models m;
    double y[POINTS];
    for (int i = 0; i < POINTS; i++) {
        m.x[i] = 0.25 * i;
        y[i] = sin(2 * m.x[i]) + 0.1 * sin(i * i); /* the fast wave stands in for noise */
    }
    lam_status status = fit(ctx, &m, y);
    if (status != LAM_OK) return status;

    int best = 0;
    for (int model = 1; model < SCALES; model++)
        if (m.log_likelihoods[model] > m.log_likelihoods[best]) best = model;
    printf("length scale: %.2f\n", length_scale(best));
    printf("log-likelihood: %.8f\n", m.log_likelihoods[best]);

    double means[QUERIES], variances[QUERIES];
    status = predict(ctx, &m, best, means, variances);
    for (int q = 0; q < QUERIES && status == LAM_OK; q++)
        printf("at %.1f: %.8f +- %.8f\n", queries[q], means[q], sqrt(variances[q]));
    return status;
}

int main(void)
{
    lam_context *ctx;
    if (lam_context_create(NULL, &ctx) != LAM_OK) return 1;
    lam_status status = regress(ctx);
    if (status != LAM_OK) fprintf(stderr, "%s\n", lam_last_error(ctx));
    lam_context_destroy(ctx);
    return status != LAM_OK;
}
