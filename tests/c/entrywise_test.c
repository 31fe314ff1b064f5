/* Elementwise functions against the C library's, and sums and takes against plain loops. */
#include <float.h>

#include "samples.h"

static sample drawn(lam_dtype dtype, const int64_t shape[3], double least, double most)
{
    const sample s = sample_of(dtype, 3, shape);
    for (int64_t i = elements_of(&s.tensor); i--;)
        set_nth(&s, i, least + (most - least) * (1 + uniform()) / 2);
    return s;
}

/* The last sample is the result. */
static bool runs(lam_context *ctx, const char *name, int count, const sample *s,
                 const lam_param *param)
{
    const lam_tensor *inputs[] = {&s[0].tensor, &s[1].tensor}, *out = &s[count - 1].tensor;
    const lam_call call = {lam_op_find(name), inputs, count - 1, param, param != NULL};
    return lam_call_run(ctx, &call, &out, NULL, LAM_CHECK) == LAM_OK;
}

static bool is_near(lam_dtype dtype, double got, double want, double size)
{
    return fabs(got - want) <= 4 * (dtype == LAM_FLOAT32 ? FLT_EPSILON : DBL_EPSILON) * fabs(size);
}

static bool function_of_one(lam_context *ctx, lam_dtype dtype, const int64_t shape[3])
{
    static const struct function {
        const char *name;
        double (*reference)(double);
        double least, most;
    } functions[] = {{"abs", fabs, -9, 9},    {"sqrt", sqrt, 0, 1e9},  {"exp", exp, -80, 80},
                     {"expm1", expm1, -1, 1}, {"log", log, 0, 100},    {"log1p", log1p, -1, 1},
                     {"tanh", tanh, -9, 9},   {"sin", sin, -100, 100}, {"cos", cos, -100, 100},
                     {"tan", tan, -100, 100}, {"asin", asin, -1, 1},   {"acos", acos, -1, 1},
                     {"atan", atan, -9, 9},   {"sinh", sinh, -9, 9},   {"cosh", cosh, -9, 9},
                     {"asinh", asinh, -9, 9}, {"acosh", acosh, 1, 9},  {"atanh", atanh, -1, 1},
                     {"exp2", exp2, -80, 80}, {"log2", log2, 0, 100},  {"log10", log10, 0, 100},
                     {"cbrt", cbrt, -99, 99}, {"erf", erf, -5, 5},     {"erfc", erfc, -2, 2},
                     {"floor", floor, -9, 9}, {"rint", rint, -9, 9}};
    const struct function f = ONE_OF(functions);
    const sample s[] = {drawn(dtype, shape, f.least, f.most), sample_of(dtype, 3, shape)};
    bool holds = runs(ctx, f.name, 2, s, NULL);
    for (int64_t i = elements_of(&s[0].tensor); holds && i--;) {
        const double want = f.reference(nth_of(&s[0], i));
        holds = is_near(dtype, nth_of(&s[1], i), want, want);
    }
    free_samples(COUNT(s), s);
    return holds;
}

/* The second operand is shared along the first axis. */
static bool function_of_two(lam_context *ctx, lam_dtype dtype, const int64_t shape[3])
{
    static const struct function {
        const char *name;
        double (*reference)(double, double);
    } functions[] = {{"maximum", fmax}, {"minimum", fmin}, {"power", pow},        {"atan2", atan2},
                     {"hypot", hypot},  {"fmod", fmod},    {"copysign", copysign}};
    const struct function f = ONE_OF(functions);
    const sample s[] = {drawn(dtype, shape, 0, 3),
                        drawn(dtype, (int64_t[]){1, shape[1], shape[2]}, -2, 2),
                        sample_of(dtype, 3, shape)};
    bool holds = runs(ctx, f.name, 3, s, NULL);
    for (int64_t i = elements_of(&s[0].tensor); holds && i--;) {
        const double want = f.reference(nth_of(&s[0], i), nth_of(&s[1], i % (shape[1] * shape[2])));
        holds = is_near(dtype, nth_of(&s[2], i), want, want);
    }
    free_samples(COUNT(s), s);
    return holds;
}

static bool sum_of_middle_axis(lam_context *ctx, lam_dtype dtype, const int64_t shape[3])
{
    const sample s[] = {drawn(dtype, shape, -1, 1), SAMPLE(dtype, shape[0], shape[2])};
    bool holds = runs(ctx, "sum", 2, s, &(lam_param){.list = {(int64_t[]){1}, 1}});
    for (int64_t i = elements_of(&s[1].tensor); holds && i--;) {
        double want = 0;
        for (int64_t k = 0; k < shape[1]; k++)
            want += nth_of(&s[0], (i / shape[2] * shape[1] + k) * shape[2] + i % shape[2]);
        holds = is_near(dtype, nth_of(&s[1], i), want, (double)shape[1]);
    }
    free_samples(COUNT(s), s);
    return holds;
}

static bool take_of_first_axis(lam_context *ctx, lam_dtype dtype, const int64_t shape[3])
{
    const int64_t count = 1 + below(50), row = shape[1] * shape[2];
    const sample s[] = {drawn(dtype, shape, -1, 1), SAMPLE(below(2) ? LAM_INT64 : LAM_INT32, count),
                        SAMPLE(dtype, count, shape[1], shape[2])};
    for (int64_t i = 0; i < count; i++) set_nth(&s[1], i, below((int)shape[0]));
    bool holds = runs(ctx, "take", 3, s, &(lam_param){0});
    for (int64_t i = count * row; holds && i--;)
        holds = nth_of(&s[2], i) == nth_of(&s[0], (int64_t)nth_of(&s[1], i / row) * row + i % row);
    free_samples(COUNT(s), s);
    return holds;
}

static bool matches_plain_loops(lam_context *ctx)
{
    static bool (*const checks[])(lam_context *, lam_dtype, const int64_t[3]) = {
        function_of_one, function_of_one, function_of_two, sum_of_middle_axis, take_of_first_axis};
    static const int64_t outer[] = {1, 2, 7, 16, 33, 100}, inner[] = {1, 1, 2, 3, 4, 5, 8, 16, 19};
    int64_t shape[3];
    for (int axis = 0; axis < 3; axis++) shape[axis] = axis ? ONE_OF(inner) : ONE_OF(outer);
    const lam_dtype dtype = below(2) ? LAM_FLOAT32 : LAM_FLOAT64;
    return ONE_OF(checks)(ctx, dtype, shape);
}

int main(void)
{
    return run_cases(400, matches_plain_loops);
}
