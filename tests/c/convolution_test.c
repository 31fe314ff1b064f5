/* lam_conv2d against its definition: on the CPU, and cut into the chunks that a GPU gets. */
#include <stdlib.h>

#include "stand_in.h"

static lam_context *ctx;
static lam_device device;

typedef struct layer {
    int64_t x[4], w[4], y[4];
    int64_t stride[2], padding[2], dilation[2], groups;
} layer;

/* Small whole numbers, so that any order of summing gives the same. */
static lam_tensor filled(int rank, const int64_t *shape)
{
    static uint32_t seed;
    lam_tensor t = lam_tensor_of(NULL, LAM_FLOAT32, rank, shape);
    if (!CHECK_OK(ctx, lam_tensor_allocate(ctx, &t))) exit(1);
    for (int64_t i = 0; i < t.shape[0] * t.strides[0]; i++)
        ((float *)t.data)[i] = (float)((seed = seed * 1664525 + 1013904223) >> 29) - 3;
    return t;
}

static float at(const lam_tensor *t, int64_t a, int64_t b, int64_t row, int64_t column)
{
    if (row < 0 || row >= t->shape[2] || column < 0 || column >= t->shape[3]) return 0;
    return ((float *)t->data)[a * t->strides[0] + b * t->strides[1] + row * t->strides[2] + column];
}

static float by_definition(const layer *l, const lam_tensor *t, int64_t index)
{
    const int64_t j = index % l->y[3], i = index / l->y[3] % l->y[2];
    const int64_t o = index / t[3].strides[1] % l->y[1], n = index / t[3].strides[0];
    const int64_t first_channel = o / (l->w[0] / l->groups) * l->w[1];
    float sum = ((float *)t[2].data)[o];
    for (int64_t c = 0; c < l->w[1]; c++)
        for (int64_t u = 0; u < l->w[2]; u++)
            for (int64_t v = 0; v < l->w[3]; v++)
                sum += at(&t[1], o, c, u, v) *
                       at(&t[0], n, first_channel + c,
                          i * l->stride[0] - l->padding[0] + u * l->dilation[0],
                          j * l->stride[1] - l->padding[1] + v * l->dilation[1]);
    return sum;
}

static void check_layer(const layer *l)
{
    lam_tensor host[] = {filled(4, l->x), filled(4, l->w), filled(1, l->w), filled(4, l->y)}, t[4];
    for (int i = 0; i < 4; i++) {
        t[i] = host[i];
        t[i].device = device;
        CHECK_OK(ctx, lam_tensor_allocate(ctx, &t[i]));
        CHECK_OK(ctx, lam_transfer(ctx, &host[i], &t[i]));
    }
    CHECK_OK(ctx, lam_conv2d(ctx, &t[0], &t[1], &t[2], l->stride, l->padding, l->dilation,
                             l->groups, &t[3], 0));
    CHECK_OK(ctx, lam_transfer(ctx, &t[3], &host[3]));
    int64_t wrong = 0;
    for (int64_t i = 0; i < l->y[0] * host[3].strides[0]; i++)
        wrong += ((float *)host[3].data)[i] != by_definition(l, host, i);
    CHECK(wrong == 0);

    CHECK_FAILS(ctx, lam_conv2d(ctx, &t[0], &t[1], NULL, NULL, NULL, NULL, l->groups, &t[3], 0),
                LAM_ERR_SHAPE, "conv2d: ");
    for (int i = 0; i < 4; i++) {
        lam_tensor_free(ctx, &host[i]);
        lam_tensor_free(ctx, &t[i]);
    }
}

static void test_layers(void)
{
    static const layer layers[] = {
        {{2, 6, 9, 14}, {9, 2, 3, 2}, {2, 9, 5, 16}, {2, 1}, {1, 2}, {1, 2}, 3},
        {{3, 1, 301, 400}, {2, 1, 5, 5}, {3, 2, 301, 400}, {1, 1}, {2, 2}, {1, 1}, 1},
        {{1, 1, 901, 700}, {1, 1, 3, 4}, {1, 1, 901, 699}, {1, 1}, {1, 1}, {1, 1}, 1},
    };
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++) check_layer(&layers[i]);
}

int main(void)
{
    if (CHECK(lam_context_create(NULL, &ctx) == LAM_OK)) test_layers();
    lam_context_destroy(ctx);
    device.kind = LAM_CUDA;
    test_on_gpus(&ctx, test_layers);
    return finish_checks();
}
