/* Source for the kernels of device/gather.cuh. */
#include "cuda/codegen/codegen.h"

void lam_write_gather(FILE *out, const lam_gather *gather)
{
    const int size = lam_facts(gather->dtype)->size;
    fprintf(out, "#include \"cuda/device/numbers.cuh\"\n");
    if (gather->adds || size == 16)
        fprintf(out, "typedef %s item;\n", lam_facts(gather->dtype)->name);
    else
        fprintf(out, "typedef uint%d item;\n", 8 * size);
    fprintf(out,
            "#include \"cuda/device/gather.cuh\"\n"
            "extern \"C\" __global__ void " LAM_KERNEL_NAME
            "(const __grid_constant__ arguments args)\n{\n    %s;\n}\n",
            gather->adds ? "add(args, args.from, args.to)" : "pick(args)");
}
