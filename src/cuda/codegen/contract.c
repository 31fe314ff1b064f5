/* Writes the source of the kernels for products and copies. */
#include "cuda/codegen/contract.h"

enum { REGISTERS = 65536, SPARE_REGISTERS = 56 };

static const char *device_type(lam_dtype dtype)
{
    return dtype == LAM_BOOL ? "boolean" : lam_facts(dtype)->name;
}

static lam_dtype sum_of(const lam_walk_form *form)
{
    return lam_facts(form->dtype[LAM_C])->accumulator;
}

static void write_types(FILE *out, const lam_walk_form *form)
{
    fprintf(out, "#include \"cuda/device/numbers.cuh\"\n");
    for (int side = 0; side < LAM_SIDES; side++)
        fprintf(out, "typedef %s type_%c;\n", device_type(form->dtype[side]), 'a' + side);
    fprintf(out, "typedef %s type_sum;\n", device_type(sum_of(form)));
    const int bits = form->is_huge ? 64 : 32;
    fprintf(out, "typedef uint%d position;\ntypedef int%d offset;\n", bits, bits);
    fprintf(out, "constexpr int N_AXES = %d;\n", form->n_axes);
}

static void write_runs(FILE *out, const lam_walk_form *form, bool in_runs)
{
    fprintf(out, "typedef %s type_total;\n",
            lam_is_complex(sum_of(form)) ? "complex128" : "float64");
    fprintf(out, "constexpr bool IN_RUNS = %d;\nconstexpr int RUN_TERMS = %d;\n", in_runs,
            LAM_RUN_TERMS);
}

static void write_entry(FILE *out, const char *header, const char *bounds, const char *function)
{
    fprintf(out,
            "#include \"cuda/device/%s.cuh\"\n"
            "extern \"C\" __global__ void %s " LAM_KERNEL_NAME
            "(const __grid_constant__ arguments args)\n{\n    %s(args);\n}\n",
            header, bounds, function);
}

void lam_write_strided(FILE *out, const void *strided_form)
{
    const lam_strided_form *form = strided_form;
    write_types(out, &form->walk);
    fprintf(out, "constexpr int KEPT_RANK = %d, SUMMED_RANK = %d, TEAM = %d;\n", form->kept_rank,
            form->summed_rank, form->team);
    fprintf(out, "constexpr bool CONJUGATES_A = %d, B_IS_ONE = %d, READS_C = %d;\n",
            form->conjugate_a, form->b_is_one, form->reads_c);
    write_runs(out, &form->walk, form->in_runs);
    write_entry(out, "strided", "", form->copies ? "copy" : "contract");
}

void lam_write_permute(FILE *out, const void *walk_form)
{
    const lam_walk_form *form = walk_form;
    write_types(out, form);
    fprintf(out, "constexpr int THREADS = %d, SIDE = %d;\n", LAM_PERMUTE_THREADS,
            lam_permute_side(form->dtype[LAM_C]));
    write_entry(out, "permute", "__launch_bounds__(THREADS)", "permute");
}

int lam_tile_bytes(const lam_tiles_form *form, int buffers)
{
    const lam_tile_shape *shape = &form->shape;
    const int lines = lam_tile_lines(shape, LAM_ROWS) + lam_tile_lines(shape, LAM_COLUMNS);
    const int offset_bytes = form->walk.is_huge ? 8 : 4, padding = 2 * 4, alignment = 2 * 16;
    const int tables = (3 * lines + 4 * lam_tile_threads(shape)) * offset_bytes + alignment;
    return tables +
           buffers * shape->depth * (lines + padding) * lam_facts(sum_of(&form->walk))->size;
}

int lam_tile_residents(const lam_tiles_form *form)
{
    const lam_tile_shape *shape = &form->shape;
    const int words = lam_facts(sum_of(&form->walk))->size / 4;
    const int registers =
        (shape->each[LAM_ROWS] * shape->each[LAM_COLUMNS] + 8) * words + SPARE_REGISTERS;
    return (int)lam_max(lam_min(REGISTERS / (registers * lam_tile_threads(shape)), 16), 1);
}

void lam_write_tiles(FILE *out, const void *tiles_form)
{
    const lam_tiles_form *form = tiles_form;
    const lam_tile_shape *shape = &form->shape;
    write_types(out, &form->walk);
    fprintf(out, "constexpr int THREAD_ROWS = %d, THREAD_COLUMNS = %d, LANES_DOWN = %d;\n",
            shape->each[LAM_ROWS], shape->each[LAM_COLUMNS], shape->lanes[LAM_ROWS]);
    fprintf(out, "constexpr int WARPS_DOWN = %d, WARPS_ACROSS = %d, DEPTH = %d, BUFFERS = %d;\n",
            shape->warps[LAM_ROWS], shape->warps[LAM_COLUMNS], shape->depth, shape->buffers);
    fprintf(out,
            "constexpr int THREADS = %d, RESIDENTS = %d, TABLE_BYTES = %d, BUFFER_BYTES = %d;\n",
            lam_tile_threads(shape), lam_tile_residents(form), lam_tile_bytes(form, 0),
            lam_tile_bytes(form, 1) - lam_tile_bytes(form, 0));
    fprintf(out, "constexpr bool A_ALONG_TERMS = %d, B_ALONG_TERMS = %d, READS_C = %d;\n",
            form->along_terms[LAM_ROWS], form->along_terms[LAM_COLUMNS], form->reads_c);
    fprintf(out, "constexpr bool BIASED_ROWS = %d, BIASED_COLUMNS = %d;\n",
            form->has_bias[LAM_ROWS], form->has_bias[LAM_COLUMNS]);
    fprintf(out, "#define FINISHES_SPLIT %d\n#define USES_TENSOR_CORES %d\n", form->finishes_split,
            form->uses_tensor_cores);
    write_runs(out, &form->walk, form->in_runs);
    write_entry(out, "tiles", "__launch_bounds__(THREADS, RESIDENTS)", "contract_tile");
}

void lam_write_split(FILE *out, const void *split_form)
{
    const lam_split_form *form = split_form;
    write_types(out, &form->walk);
    fprintf(out, "constexpr int THREADS = %d, LINES = %d, SCALE_BYTES = %d, TERMS_RANK = %d;\n",
            LAM_SPLIT_THREADS, LAM_SPLIT_LINES, LAM_SCALE_BYTES, form->terms_rank);
    fprintf(out, "constexpr bool ALONG_TERMS = %d;\n", form->along_terms);
    write_entry(out, "split", "__launch_bounds__(THREADS)", "split");
}
