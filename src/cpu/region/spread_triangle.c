/* Triangular solves and products. */
#include "cpu/region/spread.h"

typedef struct triangle_job {
    const lam_routine *r;
    lam_triangle_call t;
    char *tile;
    lam_watch *watch;
    int sides, share;
} triangle_job;

static void take_sides(void *argument, int thread, int team)
{
    const triangle_job *job = argument;
    const lam_routine *r = job->r;
    const lam_triangle_call t = job->t;
    triangle_routine *routine = r->opcode == LAM_OP_TRSM ? ROUTINE(r, trsm) : REAL_ROUTINE(r, trmm);
    const int entered = lam_blas_enter(1);
    for (int64_t first = (int64_t)thread * job->share; first < job->sides;
         first += (int64_t)team * job->share) {
        if (lam_should_stop(job->watch, (int64_t)t.m * t.n)) break;
        const int count = (int)lam_min(job->share, job->sides - first);
        CALL_ROUTINE(routine, t.right ? "R" : "L", t.upper ? "U" : "L", t.transpose ? "T" : "N",
                     t.unit_diagonal ? "U" : "N", t.right ? &count : &t.m, t.right ? &t.n : &count,
                     constant_of(r, 1), job->tile + r->args[0].offset, &r->args[0].leading,
                     entry_at(r, job->tile, r->results, t.right ? first : 0, t.right ? 0 : first),
                     &r->results[0].leading, 1, 1, 1, 1);
    }
    lam_blas_leave(entered);
}

/* The right-hand sides are independent. A large triangle gets several rounds of them, between
 * which the run can be interrupted. */
void lam_run_triangle(const lam_lapack_call *call, char *tile, lam_handover *handover,
                      char *workspace)
{
    (void)handover, (void)workspace;
    enum { FEWEST_SIDES = 256 }; /* that repay the library's packing the triangle again */
    const int64_t work_per_round = INT64_C(1) << 34;
    const lam_triangle_call t = lam_triangle_call_of(&call->routine);
    const int64_t sides = t.right ? t.m : t.n, order = t.right ? t.n : t.m;
    const int64_t most = lam_max(work_per_round / (order * order + 1), FEWEST_SIDES);
    const int64_t cuts = call->threads * lam_ceil_div(sides, call->threads * most);
    triangle_job job = {&call->routine, t,
                        tile,           call->watch,
                        (int)sides,     (int)lam_round_up(lam_ceil_div(sides, cuts), GRANULE)};
    lam_run_team(call->watch, job.share < sides ? call->threads : 1, take_sides, &job);
}
