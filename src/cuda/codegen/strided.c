/* Source for the kernels of device/strided.cuh. */
#include "cuda/codegen/codegen.h"

static const char *device_type(lam_dtype dtype)
{
    return dtype == LAM_BOOL ? "boolean" : lam_facts(dtype)->name;
}

void lam_write_strided(FILE *out, const lam_strided_form *form)
{
    fprintf(out, "#include \"cuda/device/numbers.cuh\"\n");
    for (int side = 0; side < LAM_SIDES; side++)
        fprintf(out, "typedef %s type_%c;\n", device_type(form->dtype[side]), 'a' + side);
    fprintf(out, "typedef %s position;\n", form->is_huge ? "uint64" : "uint32");
    fprintf(out, "constexpr int KEPT_RANK = %d, SUMMED_RANK = %d, TEAM = %d;\n", form->kept_rank,
            form->summed_rank, form->team);
    fprintf(out, "constexpr bool CONJUGATES_A = %d, B_IS_ONE = %d, READS_C = %d;\n",
            form->conjugate_a, form->b_is_one, form->reads_c);
    fprintf(out, "#include \"cuda/device/strided.cuh\"\n"
                 "extern \"C\" __global__ void " LAM_KERNEL_NAME
                 "(const __grid_constant__ arguments args)\n{\n");
    if (form->copies)
        fprintf(out, "    copy(args);\n}\n");
    else
        fprintf(out, "    contract<%s>(args);\n}\n",
                device_type(lam_facts(form->dtype[LAM_C])->accumulator));
}
