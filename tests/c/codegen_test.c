/* Every kind of generated kernel compiles. NVRTC needs no GPU for that.
 *
 * Given a folder, this also leaves each kernel's source and machine code there. */
#include <stdlib.h>

#include "check.h"
#include "core/context.h"
#include "cuda/codegen/codegen.h"

static lam_gpu gpu = {"test", 90, 132, 227 << 10, 0};
static const char *folder, *label;

static void keep(const char *suffix, lam_bytes bytes)
{
    char path[1024];
    snprintf(path, sizeof path, "%s/%s.%s", folder ? folder : "", label, suffix);
    FILE *file = folder ? fopen(path, "wb") : NULL;
    if (file) CHECK(fwrite(bytes.data, 1, bytes.size, file) == bytes.size && fclose(file) == 0);
}

static void compile(FILE *stream, lam_bytes *source)
{
    lam_bytes code;
    fclose(stream);
    if (CHECK(lam_compile(source->data, &gpu, &code)))
        CHECK(memcmp(code.data, "\177ELF", 4) == 0);
    else
        fprintf(stderr, "%s\n%s\n", source->data, code.data);
    keep("cu", *source);
    keep("cubin", code);
    free(code.data);
    free(source->data);
}

/* The planner builds the regions, for a CPU back end whose prepare_region is this. */
static lam_status compile_region(lam_runtime *runtime, lam_arena *arena, const lam_region *region,
                                 const lam_kernel **kernel)
{
    (void)runtime, (void)arena, (void)kernel;
    lam_bytes source;
    lam_region_shape shape = lam_choose_region_shape(region, &gpu);
    lam_singly_layout layout = lam_lay_out_singly(region, &gpu);
    FILE *stream = open_memstream(&source.data, &source.size);
    if (region->singly)
        lam_write_singly(stream, region, &layout);
    else
        lam_write_region(stream, region, &shape);
    compile(stream, &source);
    return LAM_ERR_UNAVAILABLE;
}

static bool always(const lam_runtime *runtime, lam_dtype dtype, int64_t batch, int64_t m, int64_t n,
                   int64_t k)
{
    (void)runtime, (void)dtype, (void)batch, (void)m, (void)n, (void)k;
    return true;
}

static bool is_large(const lam_runtime *runtime, lam_dtype dtype, int64_t batch, int opcode,
                     const lam_sizes *sizes)
{
    (void)runtime, (void)dtype, (void)batch, (void)opcode;
    return lam_side_of(sizes) > 500;
}

static void test_region(lam_context *ctx, const char *name, lam_dtype dtype, int64_t n, bool packed)
{
    char text[64];
    snprintf(text, sizeof text, "%s-%s-%d-sm%d", name, lam_dtype_name(dtype), (int)n,
             gpu.architecture);
    label = text;

    /* Nothing runs, so addresses that are far apart will do. */
    lam_tensor inputs[2], outputs[LAM_MAX_OUTPUTS];
    const lam_tensor *written[LAM_MAX_OUTPUTS];
    for (uintptr_t i = 0; i < 2; i++) {
        inputs[i] = TENSOR((void *)((i + 1) << 40), dtype, 50, 20, n, n);
        if (!packed) inputs[i].strides[0] *= 2;
    }
    const lam_op *op = lam_op_find(name);
    lam_call call = {op, (const lam_tensor *[]){&inputs[0], &inputs[1]}, op->min_inputs, NULL, 0};
    CHECK_OK(ctx, lam_call_infer(ctx, &call, outputs));
    for (uintptr_t i = 0; i < op->n_outputs; i++) {
        outputs[i].data = (void *)((i + 3) << 40);
        written[i] = &outputs[i];
    }
    CHECK(lam_call_run(ctx, &call, written, NULL, 0) == LAM_ERR_UNAVAILABLE);
    label = NULL;
}

static void test_regions(void)
{
    lam_context *ctx;
    lam_runtime *runtime;
    if (!CHECK(lam_context_create(NULL, &ctx) == LAM_OK) ||
        !CHECK_OK(ctx, lam_runtime_of(ctx, (lam_device){0}, &runtime)))
        return;
    lam_backend backend = *runtime->backend;
    backend.prepare_region = compile_region;
    backend.prefers_region = always;
    backend.prefers_singly = is_large;
    runtime->backend = &backend;

    /* Between them they hold every instruction; the sizes reach every kind of team. The first two
     * have no region at size 0. */
    const char *const names[] = {"matmul", "makediag",   "potrf",       "trmm", "solve",
                                 "inv",    "slogdet",    "qr",          "logm", "svd",
                                 "lstsq",  "sumlogdiag", "extracttrian"};
    const int sizes[] = {0, 3, 16, 100, 300, 1000};
    for (size_t op = 0; op < LAM_COUNT(names); op++)
        for (size_t i = op < 2; i < LAM_COUNT(sizes); i++)
            test_region(ctx, names[op], (op + i) % 2 ? LAM_FLOAT64 : LAM_FLOAT32, sizes[i],
                        sizes[i] != 100);
    gpu.architecture = 75; /* has no asynchronous copy */
    test_region(ctx, "potrf", LAM_FLOAT32, 13, false);
    lam_context_destroy(ctx);
}

static void test_strided(lam_strided_form form)
{
    lam_bytes source;
    label = lam_dtype_name(form.dtype[LAM_C]);
    FILE *stream = open_memstream(&source.data, &source.size);
    lam_write_strided(stream, &form);
    compile(stream, &source);
}

int main(int argc, char **argv)
{
    folder = argc > 1 ? argv[1] : NULL;
    setenv("LAMINA_CACHE_DIR", "", 1);
    test_regions();
    for (lam_dtype to = LAM_BOOL; to <= LAM_COMPLEX128; to++) {
        lam_dtype from = to == LAM_BOOL ? to : to - 1;
        test_strided((lam_strided_form){true, {from, from, to}, 3, 1, 1, .is_huge = to % 2});
        test_strided((lam_strided_form){false,
                                        {to, from, to},
                                        2,
                                        2,
                                        to % 2 ? 32 : 1,
                                        false,
                                        .conjugate_a = true,
                                        .b_is_one = to % 3 == 0,
                                        .reads_c = true});
    }
    return finish_checks();
}
