/* A Kalman filter for each of many targets in the plane, as one program with a scan.
 *
 * A target's state is its position and velocity; only the position is seen, through noise. The
 * program gives the last states, the log-likelihood, and its derivative by the noise's variance. */
#include <lamina/lamina.h>
#include <math.h>
#include <stdio.h>

enum { STEPS = 50, TARGETS = 40, STATES = 4, SEEN = 2 };

static const double drift_variance = 0.01, first_variance = 100, two_pi = 6.283185307179586;

typedef struct model {
    lam_var motion, drift; /* next state = motion state + N(0, drift) */
    lam_var view, noise;   /* sighting = view state + N(0, noise) */
} model;

typedef struct belief {
    lam_var mean, covariance;
} belief;

static lam_var matrix(lam_graph *g, int64_t rows, int64_t columns, double *entries)
{
    lam_tensor tensor = lam_tensor_of(entries, LAM_FLOAT64, 2, (int64_t[]){rows, columns});
    return lam_constant(g, &tensor, 0);
}

/* Ones on the diagonal where column - row = offset. */
static lam_var eye(lam_graph *g, int64_t rows, int64_t columns, int64_t offset)
{
    lam_param params[] = {
        {.integer = rows}, {.integer = columns}, {.integer = offset}, {.text = "float64"}};
    return lam_apply(g, "eye", 0, NULL, 4, params, 0);
}

static lam_var scaled(lam_graph *g, double factor, lam_var x)
{
    return lam_binary(g, "multiply", lam_number(g, factor), x);
}

static lam_var product(lam_graph *g, lam_var a, lam_var b)
{
    return lam_binary(g, "matmul", a, b);
}

static lam_var transposed(lam_graph *g, lam_var a)
{
    return lam_unary(g, "matrix_transpose", a);
}

/* The distribution of map x + N(0, noise). */
static belief propagate(lam_graph *g, belief x, lam_var map, lam_var noise)
{
    lam_var spread = product(g, product(g, map, x.covariance), transposed(g, map));
    return (belief){product(g, map, x.mean), lam_binary(g, "add", spread, noise)};
}

/* Conditions the state on a sighting, and gives the sighting's log-density. */
static lam_var update(lam_graph *g, const model *m, belief *state, lam_var sighting)
{
    belief expected = propagate(g, *state, m->view, m->noise);
    lam_var low = lam_unary(g, "potrf", expected.covariance);
    lam_var surprise =
        lam_binary(g, "trsm", low, lam_binary(g, "subtract", sighting, expected.mean));
    lam_var cross = lam_binary(g, "trsm", low, product(g, m->view, state->covariance));

    lam_var gain = transposed(g, cross);
    state->mean = lam_binary(g, "add", state->mean, product(g, gain, surprise));
    state->covariance = lam_binary(g, "subtract", state->covariance, product(g, gain, cross));

    lam_var squares = lam_binary(g, "multiply", surprise, surprise);
    lam_var terms = lam_binary(g, "add", squares, lam_number(g, log(two_pi)));
    int64_t matrix_axes[] = {-2, -1};
    lam_var misfit = lam_apply(g, "sum", 1, &terms, 1, &(lam_param){.list = {matrix_axes, 2}}, 0);
    return lam_binary(g, "subtract", scaled(g, -0.5, misfit), lam_unary(g, "sumlogdiag", low));
}

enum { LAST_MEANS, LOG_LIKELIHOOD, SLOPE, N_RESULTS };

/* Errors stick to the graph, so only lam_program_create needs a check. */
static lam_status compile_filter(lam_context *ctx, lam_program **program)
{
    lam_graph *g = lam_graph_create(ctx);
    const int64_t shape[] = {LAM_UNKNOWN, LAM_UNKNOWN, SEEN, 1}; /* steps and targets first */
    lam_var sightings = lam_input(g, "sightings", LAM_FLOAT64, 4, shape, 0);
    lam_var noise_variance = lam_input(g, "noise variance", LAM_FLOAT64, 0, NULL, 0);

    lam_var identity = eye(g, STATES, STATES, 0);
    const model m = {
        .motion = lam_binary(g, "add", identity, eye(g, STATES, STATES, SEEN)),
        .drift = scaled(g, drift_variance, identity),
        .view = eye(g, SEEN, STATES, 0),
        .noise = lam_binary(g, "multiply", noise_variance, eye(g, SEEN, SEEN, 0)),
    };
    const belief first = {matrix(g, STATES, 1, (double[STATES]){0}),
                          scaled(g, first_variance, identity)};

    lam_scan_begin(g, LAM_UNKNOWN, 0);
    belief state;
    state.mean = lam_scan_carry(g, first.mean);
    state.covariance = lam_scan_carry(g, first.covariance);
    state = propagate(g, state, m.motion, m.drift);
    lam_var log_density = update(g, &m, &state, lam_scan_slice(g, sightings));
    lam_var scanned[3];
    lam_scan_end(g, 3, (lam_var[]){state.mean, state.covariance, log_density}, scanned);

    lam_var results[N_RESULTS] = {scanned[0], lam_unary(g, "sum", scanned[2])};
    lam_grad(g, results[LOG_LIKELIHOOD], 1, &noise_variance, &results[SLOPE]);
    lam_status status = lam_program_create(g, N_RESULTS, results, program);
    lam_graph_destroy(g);
    return status;
}

/* The targets go round circles. A fast wave stands in for noise. */
static void simulate(double sightings[STEPS][TARGETS][SEEN])
{
    for (int step = 0; step < STEPS; step++)
        for (int target = 0; target < TARGETS; target++)
            for (int axis = 0; axis < SEEN; axis++) {
                double angle = 0.05 * step + target - axis * two_pi / 4;
                sightings[step][target][axis] = 10 * cos(angle) + 0.5 * sin(1000 * angle * angle);
            }
}

int main(void)
{
    static double sightings[STEPS][TARGETS][SEEN], last[TARGETS][STATES];
    double noise_variance = 0.25, log_likelihood, slope;
    simulate(sightings);
    const lam_tensor inputs[] = {
        lam_tensor_of(sightings, LAM_FLOAT64, 4, (int64_t[]){STEPS, TARGETS, SEEN, 1}),
        lam_tensor_of(&noise_variance, LAM_FLOAT64, 0, NULL),
    };
    const lam_tensor outputs[N_RESULTS] = {
        [LAST_MEANS] = lam_tensor_of(last, LAM_FLOAT64, 3, (int64_t[]){TARGETS, STATES, 1}),
        [LOG_LIKELIHOOD] = lam_tensor_of(&log_likelihood, LAM_FLOAT64, 0, NULL),
        [SLOPE] = lam_tensor_of(&slope, LAM_FLOAT64, 0, NULL),
    };

    lam_context *ctx;
    if (lam_context_create(NULL, &ctx) != LAM_OK) return 1;
    lam_program *filter;
    lam_status status = compile_filter(ctx, &filter);
    const lam_run run = {filter, inputs, 2, outputs, N_RESULTS, .flags = LAM_CHECK};
    if (status == LAM_OK) status = lam_program_run(ctx, &run);

    if (status == LAM_OK) {
        printf("log-likelihood: %.8f\n", log_likelihood);
        printf("its slope by the noise variance: %.8f\n", slope);
        printf("first target's position: %.8f %.8f\n", last[0][0], last[0][1]);
        printf("first target's velocity: %.8f %.8f\n", last[0][2], last[0][3]);
    } else {
        fprintf(stderr, "%s\n", lam_last_error(ctx));
    }
    lam_program_destroy(ctx, filter);
    lam_context_destroy(ctx);
    return status != LAM_OK;
}
