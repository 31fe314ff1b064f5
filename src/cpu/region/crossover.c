/* Where lanes stop being the fastest way. Measured with AVX-512 on Zen 4, against OpenBLAS 0.3.31.
 */
#include <math.h>

#include "core/platform.h"
#include "cpu/cpu.h"
#include "cpu/region/strip.h"
#include "cpu/tuning.h"

/* A contraction's vectors lie along a row of the result, or along a dot product of 16 terms or
 * more. These would leave them mostly empty. Measured on Ice Lake. */
static bool suits_machine_code(lam_dtype dtype, int64_t batch, int64_t m, int64_t n, int64_t k)
{
    const int64_t narrow = dtype == LAM_FLOAT32 ? 4 : 3, longest = dtype == LAM_FLOAT32 ? 1024 : 64;
    if (n == 1 && k >= LAM_LINES_SHORTEST_DOT) return false;
    if (n == 1 && m < LAM_LINES_SHORTEST_DOT) return true;
    if (lam_max(lam_max(m, n), k) <= 8 && batch >= LAM_LONG_UNROLLED_BATCH) return true;
    return n <= narrow && lam_min(m, k) <= narrow && lam_max(m, k) <= longest;
}

bool lam_cpu_prefers_region(const lam_runtime *runtime, lam_dtype dtype, int64_t batch, int64_t m,
                            int64_t n, int64_t k)
{
    const lam_lanes *lanes = lam_variant_for(runtime->settings->isa, dtype).vector;
    if (runtime->settings->engine == LAM_ENGINE_BLAS || batch < 2L * lanes->width ||
        (double)m * (double)n * (double)k <= 1)
        return false;
    return lam_max(lam_max(m, n), k) <= (dtype == LAM_FLOAT32 ? 7 : 4) ||
           (lanes->functions && suits_machine_code(dtype, batch, m, n, k));
}

/* The size at which full tiles are just as fast as a library. Below it, they lead by about the 3/4
 * power of the ratio of the sizes. */
static double break_even_size(lam_opcode opcode, lam_dtype dtype)
{
    switch (opcode) {
    case LAM_OP_GEMM: return 100;
    case LAM_OP_QR:
    case LAM_OP_EIGH:
    case LAM_OP_SVD: return dtype == LAM_FLOAT32 ? 230 : 175;
    default: return 330;
    }
}

/* Up to this size, even scalar lanes beat a library. */
static double scalar_size(lam_opcode opcode)
{
    if (opcode == LAM_OP_GEMM) return 12;
    return opcode == LAM_OP_TRSM || opcode == LAM_OP_TRMM ? 24 : 32;
}

/* It has far less work than a square product of its side. */
static bool is_short_matvec(lam_opcode opcode, const lam_sizes *sizes)
{
    return opcode == LAM_OP_GEMM && lam_min(sizes->rows, sizes->cols) == 1 &&
           lam_side_of(sizes) <= 32;
}

bool lam_cpu_prefers_library(const lam_runtime *runtime, lam_dtype dtype, int64_t batch, int opcode,
                             const lam_sizes *sizes)
{
    const lam_settings *settings = runtime->settings;
    const bool has_routine = lam_facts_of(opcode)->has_routine;
    if (settings->engine == LAM_ENGINE_BLAS && has_routine) return true;

    opcode = (int)lam_real_opcode(opcode);
    double size = lam_side_of(sizes), break_even = break_even_size(opcode, dtype);
    if (size <= scalar_size(opcode) || is_short_matvec(opcode, sizes)) return false;
    bool has_library = has_routine && settings->engine != LAM_ENGINE_OWN && lam_cpu_has_blas();
    if (!has_library && opcode != LAM_OP_GEMM)
        return batch < LAM_FEWEST_VECTOR_LANES || size > break_even_size(LAM_OP_LU, dtype);

    /* A thread pays for whole tiles, however few of their lanes are live. */
    int64_t each = lam_ceil_div(batch, settings->threads);
    int64_t paid = lam_round_up(each, lam_variant_for(settings->isa, dtype).vector->width);
    return (double)paid > (double)each * pow(break_even / size, 0.75);
}
