/* Source for the kernels of device/gather.cuh and device/scatter.cuh, and the shape of their jobs.
 */
#include "cuda/codegen/codegen.h"
#include "cuda/tuning.h"

void lam_write_gather(FILE *out, const lam_gather *gather)
{
    const char *name = gather->scatters ? "scatter" : "gather";
    const int size = lam_facts(gather->from)->size;
    fprintf(out, "#include \"cuda/device/numbers.cuh\"\n");
    if (!gather->scatters && size == 16) fprintf(out, "typedef complex128 item;\n");
    if (!gather->scatters && size < 16) fprintf(out, "typedef uint%d item;\n", 8 * size);
    fprintf(out,
            "#include \"cuda/device/%s.cuh\"\n"
            "extern \"C\" __global__ void " LAM_KERNEL_NAME
            "(const __grid_constant__ lam_gather_job job)\n"
            "{\n"
            "    const int64 step = (int64)gridDim.x * blockDim.x;\n"
            "    for (int64 i = (int64)blockIdx.x * blockDim.x + threadIdx.x; i < job.items; "
            "i += step)\n"
            "        %s_item(&job, i);\n"
            "}\n",
            name, name);
}

/* As many as let a word hold the sum of so many terms, and its sign. */
static int bits_of_a_term(int64_t terms)
{
    int bits = 62;
    for (; terms > 1; terms = lam_ceil_div(terms, 2)) bits--;
    return bits;
}

static int copies_of_slots(const lam_rows *rows)
{
    const int64_t entries = lam_table_rows(rows) * rows->width;
    const int64_t most = lam_min(LAM_SCATTER_SPREAD_SLOTS / entries, rows->count / rows->extent);
    int copies = 1;
    while (2 * copies <= lam_min(most, LAM_SCATTER_MOST_COPIES)) copies *= 2;
    return copies;
}

/* Neighbouring threads still fill a sector of 32 bytes with their atomics. */
static int64_t items_in_row(int64_t width)
{
    enum { SLOTS_IN_SECTOR = 4, ENTRIES_IN_ITEM = 4 };
    return lam_min(width, lam_round_up(lam_ceil_div(width, ENTRIES_IN_ITEM), SLOTS_IN_SECTOR));
}

lam_gather_job lam_shape_scatter(const lam_gather *gather, int64_t items[LAM_SCATTER_PHASES])
{
    const lam_rows *rows = &gather->rows;
    const lam_dtype_facts *from = lam_facts(gather->from);
    const bool sets = gather->update == LAM_UPDATE_SET, is_sparse = rows->count < rows->extent;
    const bool sums_reals = gather->update == LAM_UPDATE_ADD && from->kind == LAM_KIND_FLOAT;
    const int64_t values = lam_value_rows(rows) * rows->width;
    const int64_t entries = lam_table_rows(rows) * rows->width;
    const int copies = copies_of_slots(rows);
    const lam_gather_job job = {
        .rows = *rows,
        .update = (int)gather->update,
        .from_size = from->size,
        .to_size = lam_facts(gather->to)->size,
        .is_real = from->kind == LAM_KIND_FLOAT,
        .is_signed = from->kind == LAM_KIND_SIGNED,
        .keeps_table = gather->keeps_table,
        .limbs = sums_reals && gather->from == LAM_FLOAT64 ? 2 : 1,
        .bits = bits_of_a_term(rows->count),
        .copies = copies,
        .n_owners = sets || is_sparse ? lam_table_rows(rows) : 0,
        .n_slots = sets        ? 0
                   : is_sparse ? values
                               : copies * entries,
        .items_in_row = items_in_row(rows->width),
    };
    const int64_t visits = lam_value_rows(rows) * job.items_in_row;
    items[LAM_SCATTER_CLEAR] =
        job.n_owners + job.limbs * job.n_slots + (sums_reals ? lam_ceil_div(job.n_slots, 2) : 0);
    items[LAM_SCATTER_CLAIM] = job.n_owners ? lam_value_rows(rows) : 0;
    items[LAM_SCATTER_BOUND] = sums_reals ? visits : 0;
    items[LAM_SCATTER_COMBINE] = sets ? 0 : visits;
    items[LAM_SCATTER_FINISH] = entries;
    return job;
}
