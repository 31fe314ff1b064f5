/* The hooks around a library's routine. Compiled twice per variant, with scalar lanes: for reals,
 * and for complex numbers. */
#include "cpu/region/call.h"
#include "lanes/library.h"

/* Whether lu_before would leave a column-major matrix as it is. Unlike its scan, this one, of
 * integers that lie side by side, is vectorised. */
static bool is_ready_for_lu(lane_matrix m)
{
    lane_bits largest = 0;
    for (int j = 0; j < m.cols; j++) {
        const lane *column = &AT(m, 0, j);
        for (int i = 0; i < PLANES * m.rows; i++) {
            const lane_bits bits = bits_of(lane_abs(column[i]));
            largest = bits > largest ? bits : largest;
        }
    }
    return is_finite(lane_from_bits(largest)) &&
           lane_from_bits(largest) > lane_sqrt(lane_of(LANE_SMALLEST_NORMAL));
}

/* A complex matrix is loaded by rows, so this transposes it, a few cache lines of each at a time.
 */
static void copy_to_columns(lane_matrix from, lane_matrix to)
{
    enum { ROWS = 16 };
    for (int first = 0; first < to.rows && from.data != to.data; first += ROWS)
        for (int j = 0; j < to.cols; j++)
            for (int i = first; i < first + ROWS && i < to.rows; i++)
                SCALAR(to, i, j) = SCALAR(from, i, j);
}

static void screen_for_lu(lane_call call, lam_handover *handover)
{
    copy_to_columns(call.arg[0], call.result[0]);
    if (is_ready_for_lu(call.result[0]))
        hand_over_code(handover, lane_of(0));
    else
        lu_before(call, handover);
}

static void before(lam_strip *strip, const lam_instruction *in, lam_handover *handover)
{
    const lane_call call = call_of(strip, in);
    switch (lam_real_opcode(in->opcode)) {
#ifndef LANE_COMPLEX
    case LAM_OP_GEMM: gemm_before(call, handover); break;
#endif
    case LAM_OP_TRMM: trmm_before(call, handover); break;
    case LAM_OP_TRSM: trsm_before(call, handover); break;
    case LAM_OP_POTRF: potrf_before(call, handover); break;
    case LAM_OP_LU: screen_for_lu(call, handover); break;
    case LAM_OP_QR: qr_before(call, handover); break;
    case LAM_OP_EIGH: eigh_before(call, handover); break;
    case LAM_OP_SVD: svd_before(call, handover); break;
    default: break;
    }
}

static lane code_after(lam_opcode opcode, lane_call call, const lam_handover *handover)
{
    switch (opcode) {
#ifndef LANE_COMPLEX
    case LAM_OP_GEMM: return gemm_after(call, handover);
#endif
    case LAM_OP_TRMM: return trmm_after(call, handover);
    case LAM_OP_TRSM: return trsm_after(call, handover);
    case LAM_OP_POTRF: return potrf_after(call, handover);
    case LAM_OP_LU: return lu_after(call, handover);
    case LAM_OP_QR: return qr_after(call, handover);
    case LAM_OP_EIGH: return eigh_after(call, handover);
    case LAM_OP_SVD: return svd_after(call, handover);
    default: return 0;
    }
}

static void after(lam_strip *strip, const lam_instruction *in, const lam_handover *handover)
{
    report(strip, in, 0, code_after(lam_real_opcode(in->opcode), call_of(strip, in), handover));
}

#ifdef LANE_COMPLEX
const lam_library_hooks VARIANT(lam_complex_hooks) = {before, after};
#else
const lam_library_hooks VARIANT(lam_library_hooks) = {before, after};
#endif
