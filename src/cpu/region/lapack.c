/* Calls the LAPACK routine for an instruction. */
#include <limits.h>

#include "cpu/region/spread.h"

/* With this work_length, a routine only says what length it wants, in its first element. */
enum { QUERY = -1, ALIGNMENT = 64 };

static int64_t bytes_of(const lam_routine *r, int64_t elements)
{
    return lam_round_up(elements * lam_entry_bytes(r), ALIGNMENT);
}

/* The workspace of eigh and svd is the routine's own entries, its integers, its reals if the matrix
 * is complex, and then anything else. */
typedef struct rooms {
    int *integers;
    char *reals, *spare;
} rooms;

static rooms rooms_in(const lam_lapack_call *call, char *workspace)
{
    const lam_routine *r = &call->routine;
    char *integers = workspace + bytes_of(r, lam_abs(call->work_length));
    if (call->work_length == QUERY) return (rooms){(int *)integers, integers + ALIGNMENT, NULL};
    char *reals = integers + bytes_of(r, call->integer_length);
    return (rooms){(int *)integers, reals, reals + bytes_of(r, lam_ceil_div(call->real_length, 2))};
}

static void run_syrk(const lam_lapack_call *call, char *tile, lam_handover *handover,
                     char *workspace)
{
    (void)handover, (void)workspace;
    const lam_routine *r = &call->routine;
    const lam_stored *a = &r->args[0], *c = &r->results[0];
    CALL_REAL(r, syrk, c->transposed ? "U" : "L", a->transposed ? "T" : "N", &r->n, &r->k,
              constant_of(r, 1), tile + a->offset, &a->leading, constant_of(r, 0), tile + c->offset,
              &c->leading, 1, 1);
}

/* The matrix is in q if it is tall, and else in r. The workspace is the routines', then tau. */
static void run_qr(const lam_lapack_call *call, char *tile, lam_handover *handover, char *workspace)
{
    const lam_routine *r = &call->routine;
    const bool tall = r->m >= r->k;
    const lam_stored *q = &r->results[0], *home = &r->results[!tall], *other = &r->results[tall];
    const int count = tall ? r->k : r->m;
    char *tau = workspace + bytes_of(r, call->work_length);
    CALL(r, geqrf, &r->m, &r->k, tile + home->offset, &home->leading, tau, workspace,
         &call->work_length, &handover->info);
    CALL(r, lacpy, "A", &count, &count, tile + home->offset, &home->leading, tile + other->offset,
         &other->leading, 1);
    if (r->options & LAM_DO_VECTORS)
        CALL_EITHER(r, orgqr, ungqr, &r->m, &r->n, &count, tile + q->offset, &q->leading, tau,
                    workspace, &call->work_length, &handover->info);
}

static void run_eigh(const lam_lapack_call *call, char *tile, lam_handover *handover,
                     char *workspace)
{
    const lam_routine *r = &call->routine;
    const lam_stored *v = &r->results[0];
    const rooms room = rooms_in(call, workspace);
    const char *job = r->options & LAM_DO_VECTORS ? "V" : "N";
    char *a = tile + v->offset, *w = tile + r->results[1].offset;
    if (r->is_complex)
        CALL_COMPLEX(r, heevd, job, "L", &r->n, a, &v->leading, w, workspace, &call->work_length,
                     room.reals, &call->real_length, room.integers, &call->integer_length,
                     &handover->info, 1, 1);
    else
        CALL_REAL(r, syevd, job, "L", &r->n, a, &v->leading, w, workspace, &call->work_length,
                  room.integers, &call->integer_length, &handover->info, 1, 1);
}

/* The matrix is in u, which the routine wants apart. The copy goes in the spare room. */
static void run_svd(const lam_lapack_call *call, char *tile, lam_handover *handover,
                    char *workspace)
{
    const lam_routine *r = &call->routine;
    const lam_stored *u = &r->results[0], *vt = &r->results[2];
    const bool vectors = r->options & LAM_DO_VECTORS;
    const rooms room = rooms_in(call, workspace);
    char *a = tile + u->offset, *s = tile + r->results[1].offset;
    if (vectors && call->work_length != QUERY) {
        a = room.spare;
        CALL(r, lacpy, "A", &r->m, &r->k, tile + u->offset, &u->leading, a, &u->leading, 1);
    }
    const char *job = !vectors ? "N" : r->n > r->k ? "A" : "S";
    if (r->is_complex)
        CALL_COMPLEX(r, gesdd, job, &r->m, &r->k, a, &u->leading, s, tile + u->offset, &u->leading,
                     tile + vt->offset, &vt->leading, workspace, &call->work_length, room.reals,
                     room.integers, &handover->info, 1);
    else
        CALL_REAL(r, gesdd, job, &r->m, &r->k, a, &u->leading, s, tile + u->offset, &u->leading,
                  tile + vt->offset, &vt->leading, workspace, &call->work_length, room.integers,
                  &handover->info, 1);
}

/* The length comes back as a number of the dtype, which may have been rounded down. */
static double ask_length(lam_lapack_call *call)
{
    union {
        float single;
        double twice;
        char room[3 * ALIGNMENT];
    } answer = {0};
    lam_lapack_call query = *call;
    query.work_length = QUERY;
    for (int i = 0; i < LAM_REGION_MAX_RESULTS; i++) query.routine.results[i].offset = 0;
    call->run(&query, answer.room, &(lam_handover){0}, answer.room);
    return 1 + (call->routine.is_double ? answer.twice : answer.single * (1 + 0x1p-22));
}

bool lam_lapack_prepare(lam_lapack_call *call)
{
    enum { QR_BLOCK = 64 }; /* no less than LAPACK's block size */
    enum { WIDE_QR_FROM = 256 };
    const lam_routine *r = &call->routine;
    const double square = r->options & LAM_DO_VECTORS ? (double)r->k * r->k : 0;
    double length = 0, reals = 0;
    int64_t copied = 0;
    /* LAPACK counts its workspace in 32 bits, unchecked. The bounds here are from its manual. */
    switch (r->opcode) {
    case LAM_OP_GEMM: call->run = run_syrk; break;
    case LAM_OP_TRMM:
    case LAM_OP_TRSM:
        call->run = call->inverts ? lam_run_inversion : lam_run_triangle;
        call->spreads_itself = true;
        copied = call->order.fits ? call->threads * lam_round_up(r->n, GRANULE) : 0;
        break;
    case LAM_OP_POTRF: call->run = lam_run_potrf, call->spreads_itself = true; break;
    case LAM_OP_LU: call->run = lam_run_lu, call->spreads_itself = true; break;
    case LAM_OP_QR:
        if (lam_min(r->m, r->k) >= WIDE_QR_FROM && !r->is_complex) {
            call->run = lam_run_wide_qr;
            copied = lam_wide_qr_workspace(r);
            break;
        }
        call->run = run_qr;
        length = (double)lam_max(r->n, r->k) * QR_BLOCK;
        copied = lam_min(r->m, r->k);
        break;
    case LAM_OP_EIGH:
        if (2 * square + 2.0 * QR_BLOCK * r->k > INT_MAX) return false;
        call->run = run_eigh;
        call->integer_length = 5 * r->k + 3;
        reals = 2 * square + 5.0 * r->k + 1;
        length = ask_length(call);
        break;
    case LAM_OP_SVD:
        if (4 * square + 2.0 * QR_BLOCK * ((double)r->n + r->k) > INT_MAX) return false;
        call->run = run_svd;
        call->integer_length = 8 * r->k;
        reals = 7.0 * r->k + (square ? fmax(5 * square, 2.0 * r->m * r->k + 2 * square) : 0);
        length = ask_length(call);
        copied = square ? (int64_t)r->results[0].leading * r->k : 0;
        break;
    default: return false;
    }
    if (!r->is_complex) reals = 0;
    if (length > INT_MAX || reals > INT_MAX) return false;
    call->real_length = (int)reals;
    call->work_length = (int)length;
    call->workspace_bytes = bytes_of(r, call->work_length) + bytes_of(r, call->integer_length) +
                            bytes_of(r, lam_ceil_div(call->real_length, 2)) + bytes_of(r, copied);
    return true;
}
