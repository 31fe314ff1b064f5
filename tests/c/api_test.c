/* The typed C API, against results worked out by hand, on the CPU and on a GPU if there is one. */
#include <math.h>

#include "check.h"

enum { MOST_TENSORS = 64, MOST_ELEMENTS = 64 };

static lam_context *ctx;
static lam_device device;
static lam_tensor tensors[MOST_TENSORS];
static int n_tensors;

/* A copy on the device under test. */
static const lam_tensor *put(lam_tensor host)
{
    lam_tensor *t = &tensors[n_tensors++];
    *t = host;
    t->device = device;
    CHECK_OK(ctx, lam_tensor_allocate(ctx, t));
    CHECK_OK(ctx, lam_transfer(ctx, &host, t));
    return t;
}

#define VALUES(...) ((double[MOST_ELEMENTS]){__VA_ARGS__})
#define PUT(values, ...) put(TENSOR(values, LAM_FLOAT64, __VA_ARGS__))

static bool holds(const lam_tensor *t, const double *want)
{
    union {
        double real[MOST_ELEMENTS];
        int32_t code[MOST_ELEMENTS];
    } got;
    lam_tensor host = lam_tensor_of(&got, t->dtype, t->rank, t->shape);
    bool same = CHECK_OK(ctx, lam_transfer(ctx, t, &host));
    for (int64_t i = 0; i < (t->rank ? host.shape[0] * host.strides[0] : 1); i++) {
        double value = t->dtype == LAM_INT32 ? got.code[i] : got.real[i];
        same &= isnan(want[i]) ? isnan(value) : value == want[i] || fabs(value - want[i]) < 1e-14;
    }
    return same;
}

static void test_matrix_products(void)
{
    const lam_tensor *a = PUT(VALUES(1, 2, 3, 4), 2, 2), *b = PUT(VALUES(0, 1, 2, 0), 2, 2);
    const lam_tensor *c = PUT(VALUES(NAN, NAN, NAN, NAN), 2, 2);
    CHECK_OK(ctx, lam_matmul(ctx, 1, a, b, 0, c, 0));
    CHECK(holds(c, VALUES(4, 1, 8, 3)));
    CHECK_OK(ctx, lam_dot(ctx, 2, a, b, -1, c, 0));
    CHECK(holds(c, VALUES(4, 1, 8, 3)));
    CHECK_OK(ctx, lam_gemm(ctx, 1, a, b, 1, c, LAM_TRANSPOSE_A));
    CHECK(holds(c, VALUES(10, 2, 16, 5)));
    CHECK_OK(ctx, lam_gemm(ctx, -1, a, b, 0.5, c, LAM_TRANSPOSE_B));
    CHECK(holds(c, VALUES(3, -1, 4, -3.5)));
    CHECK_OK(ctx, lam_matmul(ctx, 1, a, a, 1, a, 0));
    CHECK(holds(a, VALUES(8, 12, 18, 26)));
}

static void test_vector_products(void)
{
    const lam_tensor *a = PUT(VALUES(1, 2, 3, 4), 2, 2), *x = PUT(VALUES(1, -1), 2);
    const lam_tensor *y = PUT(VALUES(10, 20), 2);
    CHECK_OK(ctx, lam_matvec(ctx, 1, a, x, 1, y, 0));
    CHECK(holds(y, VALUES(9, 19)));
    CHECK_OK(ctx, lam_gemv(ctx, 2, a, x, 1, y, LAM_TRANSPOSE_A));
    CHECK(holds(y, VALUES(5, 15)));
    CHECK_OK(ctx, lam_ger(ctx, 1, x, y, 1, a, 0));
    CHECK(holds(a, VALUES(6, 17, -2, -11)));
    CHECK_OK(ctx, lam_dotu(ctx, 1, a, x, 2, y, 0));
    CHECK(holds(y, VALUES(-1, 39)));
    CHECK_OK(ctx, lam_vecdot(ctx, -1, a, x, 0, y, 0));
    CHECK(holds(y, VALUES(11, -9)));
    CHECK_OK(ctx, lam_outer(ctx, 1, x, y, -1, a, 0));
    CHECK(holds(a, VALUES(5, -26, -9, 20)));
}

static void test_tensor_products(void)
{
    const lam_tensor *a = PUT(VALUES(1, 2, 3, 4), 2, 2), *c = PUT(VALUES(0, 0, 0, 0), 2, 2);
    const lam_tensor *three[] = {a, a, a};
    CHECK_OK(ctx, lam_tensordot(ctx, 1, a, a, 1, NULL, NULL, 0, c, 0));
    CHECK(holds(c, VALUES(7, 10, 15, 22)));
    CHECK_OK(ctx, lam_tensordot(ctx, 1, a, a, 1, (int64_t[]){0}, (int64_t[]){-2}, -1, c, 0));
    CHECK(holds(c, VALUES(3, 4, -1, -2)));
    CHECK_OK(ctx, lam_einsum(ctx, 1, "ij->ji", 1, three, 1, c, 0));
    CHECK(holds(c, VALUES(4, 7, 1, 2)));
    CHECK_OK(ctx, lam_einsum(ctx, 2, "ij->ji", 1, &c, 1, c, 0));
    CHECK(holds(c, VALUES(12, 9, 15, 6)));
    const int64_t labels[] = {-5, INT64_MAX, INT64_MAX, 70, 70, 0}, out_labels[] = {0, -5};
    CHECK_OK(ctx, lam_einsum_labels(ctx, 1, labels, out_labels, 3, three, 1, c, 0));
    CHECK(holds(c, VALUES(49, 90, 69, 124)));
}

static void test_factorization(void)
{
    const lam_tensor *a = PUT(VALUES(4, 2, 2, 10, 1, 2, 2, 1, 0, 0, 0, 1), 3, 2, 2);
    const lam_tensor *l = PUT(VALUES(0), 3, 2, 2);
    const lam_tensor *info = put(TENSOR(((int32_t[]){9, 9, 9}), LAM_INT32, 3));
    CHECK_OK(ctx, lam_potrf(ctx, a, l, info, 0));
    CHECK(holds(l, VALUES(2, 0, 1, 3, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN)));
    CHECK(holds(info, VALUES(0, 2, 1)));

    CHECK_FAILS(ctx, lam_potrf(ctx, a, a, NULL, LAM_UPPER | LAM_CHECK), LAM_ERR_MATRIX,
                "potrf: the matrix at batch index (1,) is not positive definite");
    int64_t index[LAM_MAX_RANK];
    CHECK(lam_failed_index(ctx, index) == 1 && index[0] == 1);
    CHECK(holds(a, VALUES(2, 1, 0, 3, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN)));

    const lam_tensor *sums = PUT(VALUES(0, 0, 0), 3);
    CHECK_OK(ctx, lam_sumlogdiag(ctx, l, sums, 0));
    CHECK(holds(sums, VALUES(log(6), NAN, NAN)));
}

static void test_solves(void)
{
    const lam_tensor *t = PUT(VALUES(2, 1, 1, 3, 1, 0, 0, 0, 0, INFINITY, NAN, 1), 3, 2, 2);
    const lam_tensor *b = PUT(VALUES(6, 12), 2, 1), *x = PUT(VALUES(0), 3, 2, 1);
    const lam_tensor *info = put(TENSOR(((int32_t[]){9, 9, 9}), LAM_INT32, 3));
    CHECK_OK(ctx, lam_trsm(ctx, 2, t, b, x, info, 0));
    CHECK(holds(x, VALUES(6, 6, NAN, NAN, NAN, NAN)));
    CHECK(holds(info, VALUES(0, 2, LAM_INFO_NOT_FINITE)));
    CHECK_OK(ctx, lam_trsm(ctx, 1, t, b, x, info, LAM_UPPER | LAM_UNIT_DIAGONAL));
    CHECK(holds(x, VALUES(-6, 12, 6, 12, NAN, NAN)));
    CHECK(holds(info, VALUES(0, 0, LAM_INFO_NOT_FINITE)));
    CHECK_OK(ctx, lam_cho_solve(ctx, t, b, x, info, LAM_UPPER));
    CHECK(holds(x, VALUES(1, 1, NAN, NAN, NAN, NAN)));
    CHECK(holds(info, VALUES(0, 2, LAM_INFO_NOT_FINITE)));

    const lam_tensor *row = PUT(VALUES(6, 12), 1, 2), *y = PUT(VALUES(0), 3, 1, 2);
    CHECK_OK(ctx, lam_trsm(ctx, 1, t, row, y, NULL, LAM_RIGHT_SIDE | LAM_TRANSPOSE_A));
    CHECK(holds(y, VALUES(3, 3, NAN, NAN, NAN, NAN)));
}

static void test_triangles(void)
{
    const lam_tensor *l = PUT(VALUES(2, 7, 1, 1), 2, 2), *b = PUT(VALUES(1, 2, 3, 4), 2, 2);
    const lam_tensor *out = PUT(VALUES(0), 2, 2), *three = PUT(VALUES(0), 3),
                     *one = PUT(VALUES(0), 1);
    CHECK_OK(ctx, lam_potri(ctx, l, out, NULL, 0));
    CHECK(holds(out, VALUES(0.5, -0.5, -0.5, 1)));
    CHECK_OK(ctx, lam_trmm(ctx, 2, l, b, out, LAM_UPPER | LAM_RIGHT_SIDE));
    CHECK(holds(out, VALUES(4, 18, 12, 50)));
    CHECK_OK(ctx, lam_syrk(ctx, -1, b, out, LAM_TRANSPOSE_A));
    CHECK(holds(out, VALUES(-10, -14, -14, -20)));

    CHECK_OK(ctx, lam_extracttrian(ctx, 0, b, three, LAM_UPPER));
    CHECK_OK(ctx, lam_maketrian(ctx, 0, three, out, 0));
    CHECK(holds(out, VALUES(1, 0, 2, 4)));
    CHECK_OK(ctx, lam_extractdiag(ctx, -1, b, one, 0));
    CHECK_OK(ctx, lam_makediag(ctx, 1, one, out, 0));
    CHECK(holds(out, VALUES(0, 3, 0, 0)));
}

static void test_lu(void)
{
    const lam_tensor *a = PUT(VALUES(1, 2, 3, 4, 1, 2, 2, 4, 1, 0, INFINITY, 1), 3, 2, 2);
    const lam_tensor *x = PUT(VALUES(0), 3, 2), *sign = PUT(VALUES(0), 3), *det = PUT(VALUES(0), 3);
    const lam_tensor *info = put(TENSOR(((int32_t[]){9, 9, 9}), LAM_INT32, 3));
    CHECK_OK(ctx, lam_solve(ctx, a, PUT(VALUES(5, 11), 2), x, info, 0));
    CHECK(holds(x, VALUES(1, 2, NAN, NAN, NAN, NAN)));
    CHECK(holds(info, VALUES(0, 2, LAM_INFO_NOT_FINITE)));
    CHECK_OK(ctx, lam_det(ctx, a, det, 0));
    CHECK(holds(det, VALUES(-2, 0, NAN)));
    CHECK_OK(ctx, lam_slogdet(ctx, a, sign, det, 0));
    CHECK(holds(sign, VALUES(-1, 0, NAN)) && holds(det, VALUES(log(2), -INFINITY, NAN)));
    CHECK_FAILS(ctx, lam_inverse(ctx, a, a, NULL, LAM_CHECK), LAM_ERR_MATRIX, "(1,) is singular");
    CHECK(holds(a, VALUES(-2, 1, 1.5, -0.5, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN)));
}

static void test_orthogonal_factors(void)
{
    const lam_tensor *tall = PUT(VALUES(-3, 4), 2, 1), *wide = PUT(VALUES(-3, 4), 1, 2);
    const lam_tensor *square = PUT(VALUES(0), 2, 2), *one = PUT(VALUES(0), 1, 1),
                     *s = PUT(VALUES(0), 1);
    const lam_tensor *column = PUT(VALUES(0), 2, 1), *row = PUT(VALUES(0), 1, 2);
    CHECK_OK(ctx, lam_qr(ctx, tall, column, one, NULL, 0));
    CHECK(holds(column, VALUES(-0.6, 0.8)) && holds(one, VALUES(5)));
    CHECK_OK(ctx, lam_qr(ctx, tall, square, column, NULL, LAM_FULL));
    CHECK(holds(column, VALUES(5, 0)));
    CHECK_OK(ctx, lam_qr(ctx, wide, NULL, row, NULL, 0));
    CHECK(holds(row, VALUES(3, -4)));
    CHECK_OK(ctx, lam_gelqf(ctx, wide, row, one, NULL, 0));
    CHECK(holds(row, VALUES(-0.6, 0.8)) && holds(one, VALUES(5)));

    CHECK_OK(ctx, lam_svd(ctx, tall, square, s, one, NULL, LAM_FULL));
    CHECK(holds(square, VALUES(-0.6, 0.8, 0.8, 0.6)) && holds(s, VALUES(5)) &&
          holds(one, VALUES(1)));
    CHECK_OK(ctx, lam_svd(ctx, PUT(VALUES(5, 12), 1, 2), NULL, s, NULL, NULL, 0));
    CHECK(holds(s, VALUES(13)));
    CHECK_OK(ctx, lam_pinv(ctx, -1, tall, row, NULL, 0));
    CHECK(holds(row, VALUES(-0.12, 0.16)));

    const lam_tensor *x = PUT(VALUES(0), 1), *residuals = PUT(VALUES(0), 1);
    const lam_tensor *rank = put(lam_tensor_of(&(int32_t){9}, LAM_INT32, 0, NULL));
    CHECK_OK(ctx,
             lam_lstsq(ctx, -1, tall, PUT(VALUES(-2.2, 4.6), 2), x, residuals, rank, s, NULL, 0));
    CHECK(holds(x, VALUES(1)) && holds(residuals, VALUES(1)) && holds(rank, VALUES(1)));
}

static void test_spectra(void)
{
    /* The eigenvalues are 0 and 1. */
    const lam_tensor *a = PUT(VALUES(0.36, -0.48, -0.48, 0.64), 2, 2), *w = PUT(VALUES(0), 2);
    const lam_tensor *out = PUT(VALUES(0), 2, 2), *upper = PUT(VALUES(1, 2, NAN, 1), 2, 2);
    CHECK_OK(ctx, lam_eigh(ctx, a, w, out, NULL, 0));
    CHECK(holds(w, VALUES(0, 1)) && holds(out, VALUES(0.8, -0.6, 0.6, 0.8)));
    CHECK_OK(ctx, lam_syevd(ctx, a, out, w, NULL, 0));
    CHECK(holds(out, VALUES(0.8, 0.6, -0.6, 0.8)));
    CHECK_OK(ctx, lam_eigh(ctx, upper, w, NULL, NULL, LAM_UPPER));
    CHECK(holds(w, VALUES(-1, 3)));
    CHECK_OK(ctx, lam_sqrtm(ctx, PUT(VALUES(5, 4, 4, 5), 2, 2), out, NULL, 0));
    CHECK(holds(out, VALUES(2, 1, 1, 2)));
    CHECK_OK(ctx, lam_expm(ctx, a, out, NULL, 0));
    CHECK_OK(ctx, lam_logm(ctx, out, out, NULL, 0));
    CHECK(holds(out, VALUES(0.36, -0.48, -0.48, 0.64)));

    const lam_tensor *bad = PUT(VALUES(1, 1, 0, 1, 1, 0, 0, -1, 1, NAN, 0, 1), 3, 2, 2);
    const lam_tensor *info = put(TENSOR(((int32_t[]){9, 9, 9}), LAM_INT32, 3));
    CHECK_OK(ctx, lam_logm(ctx, bad, bad, info, 0));
    CHECK(holds(info, VALUES(LAM_INFO_NOT_SYMMETRIC, LAM_INFO_OUT_OF_DOMAIN, LAM_INFO_NOT_FINITE)));
}

static void test_refusals(void)
{
    const lam_tensor *a = PUT(VALUES(1, 2, 3, 4), 2, 2), *out = PUT(VALUES(7, 7, 7, 7), 2, 2);
    CHECK_FAILS(ctx, lam_matmul(ctx, 1, a, NULL, 0, out, 0), LAM_ERR_ARGUMENT, "matmul: b is NULL");
    CHECK_FAILS(ctx, lam_matmul(ctx, 1, a, a, 0, out, LAM_UPPER), LAM_ERR_ARGUMENT, "flags 0x4");
    CHECK_FAILS(ctx, lam_einsum(ctx, 1, NULL, 1, &a, 0, out, 0), LAM_ERR_ARGUMENT, "is missing");
    CHECK_FAILS(ctx, lam_einsum_labels(ctx, 1, NULL, NULL, 1, &a, 0, out, 0), LAM_ERR_ARGUMENT,
                "labels is NULL");
    CHECK_FAILS(ctx, lam_potrf(ctx, a, out, a, 0), LAM_ERR_SHAPE,
                "info is (2, 2) but the batch is ()");
    CHECK(lam_matmul(NULL, 1, a, a, 0, out, 0) == LAM_ERR_ARGUMENT);

    enum { N_FAULTS = 8 };
    lam_tensor bad[N_FAULTS];
    for (int i = 0; i < N_FAULTS; i++) bad[i] = *a;
    bad[0].rank = LAM_MAX_RANK + 1;
    bad[1].dtype = LAM_NO_DTYPE;
    bad[2].shape[0] = -2;
    bad[3].shape[0] = bad[3].shape[1] = INT64_C(1) << 32;
    bad[4].strides[0] = INT64_MIN;
    bad[5].data = NULL;
    bad[6].data = (char *)a->data + 1;
    bad[7].device = (lam_device){device.kind == LAM_CPU ? LAM_CUDA : LAM_CPU, 0};
    const struct {
        lam_status status;
        const char *message;
    } want[N_FAULTS] = {
        {LAM_ERR_LIMIT, "b has rank 33"},
        {LAM_ERR_DTYPE, "no lam_dtype"},
        {LAM_ERR_SHAPE, "negative"},
        {LAM_ERR_LIMIT, "its size overflows"},
        {LAM_ERR_LIMIT, "its offsets overflow"},
        {LAM_ERR_ARGUMENT, "b has no data"},
        {LAM_ERR_ARGUMENT, "not aligned to 8"},
        {LAM_ERR_DEVICE, "but b is on"},
    };
    for (int i = 0; i < N_FAULTS; i++)
        CHECK_FAILS(ctx, lam_matmul(ctx, 1, a, &bad[i], 0, out, 0), want[i].status,
                    want[i].message);
    CHECK(holds(out, VALUES(7, 7, 7, 7)));
}

static void test_the_table(void)
{
    for (size_t i = 0; lam_op_at(i); i++) CHECK(lam_op_find(lam_op_at(i)->name) == lam_op_at(i));
    lam_tensor a = TENSOR(NULL, LAM_INT8, 5, 1, 3, 4), b = TENSOR(NULL, LAM_FLOAT16, 7, 4, 2), c;
    lam_call call = {lam_op_find("matmul"), (const lam_tensor *[]){&a, &b}, 2, NULL, 0};
    CHECK_OK(ctx, lam_call_infer(ctx, &call, &c));
    CHECK(c.dtype == LAM_FLOAT16 && c.rank == 4);
    CHECK(memcmp(c.shape, (int64_t[]){5, 7, 3, 2}, sizeof(int64_t[4])) == 0);
}

int main(void)
{
    void (*const tests[])(void) = {test_matrix_products,
                                   test_vector_products,
                                   test_tensor_products,
                                   test_factorization,
                                   test_solves,
                                   test_triangles,
                                   test_lu,
                                   test_orthogonal_factors,
                                   test_spectra,
                                   test_refusals};
    int gpus;
    if (!CHECK(lam_context_create(NULL, &ctx) == LAM_OK)) return finish_checks();
    if (lam_gpu_count(ctx, &gpus) != LAM_OK) printf("%s\n", lam_last_error(ctx));
    test_the_table();
    for (int kind = LAM_CPU; kind <= (gpus ? LAM_CUDA : LAM_CPU); kind++) {
        device.kind = kind;
        for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
            tests[i]();
            while (n_tensors) lam_tensor_free(ctx, &tensors[--n_tensors]);
        }
    }
    lam_context_destroy(ctx);
    return finish_checks();
}
