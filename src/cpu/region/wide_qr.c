/* The QR factorization of a large matrix, in panels that grow with it.
 *
 * geqrf and orgqr keep to 32 columns, which is too few for the library's products, and take each
 * panel a column at a time. geqrt keeps each panel's triangle t, so q need not make it again. */
#include "cpu/region/spread.h"

/* The workspace has room for `width` rows or columns of each of these. */
typedef struct panels {
    const lam_routine *r;
    int count, width;
    char *t, *work, *reflectors;
} panels;

static int count_of(const lam_routine *r)
{
    return (int)lam_min(r->m, r->k);
}

static int width_of(const lam_routine *r)
{
    enum { NARROWEST = 32, WIDEST = 128 };
    return block_size(count_of(r) / 12.0, NARROWEST, WIDEST);
}

int64_t lam_wide_qr_workspace(const lam_routine *r)
{
    return width_of(r) * (count_of(r) + lam_max(r->n, r->k) + r->m);
}

/* Gives q the identity's columns, from `first` on. */
static void set_identity(const lam_routine *r, char *tile, int first, int cols)
{
    const lam_stored *q = r->results;
    const void *zero = constant_of(r, 0);
    const int rows = r->m - first;
    CALL_REAL(r, laset, "A", &first, &cols, zero, zero, entry_at(r, tile, q, 0, first), &q->leading,
              1);
    CALL_REAL(r, laset, "A", &rows, &cols, zero, constant_of(r, 1),
              entry_at(r, tile, q, first, first), &q->leading, 1);
}

/* The panels are applied to the identity, last first. Each moves aside to make room for q. */
static void form_q(const panels *p, char *tile)
{
    const lam_routine *r = p->r;
    const lam_stored *q = r->results;
    if (r->n > p->count) set_identity(r, tile, p->count, r->n - p->count);
    for (int first = (p->count - 1) / p->width * p->width; first >= 0; first -= p->width) {
        const int rows = r->m - first, cols = r->n - first,
                  width = (int)lam_min(p->width, p->count - first);
        const char *t = p->t + (int64_t)first * p->width * (r->is_double ? 8 : 4);
        char *corner = entry_at(r, tile, q, first, first);
        CALL_REAL(r, lacpy, "A", &rows, &width, corner, &q->leading, p->reflectors, &rows, 1);
        set_identity(r, tile, first, width);
        CALL_REAL(r, larfb, "L", "N", "F", "C", &rows, &cols, &width, p->reflectors, &rows, t,
                  &p->width, corner, &q->leading, p->work, &cols, 1, 1, 1, 1);
    }
}

/* The matrix is in q if it is tall, and else in r. */
void lam_run_wide_qr(const lam_lapack_call *call, char *tile, lam_handover *handover,
                     char *workspace)
{
    const lam_routine *r = &call->routine;
    const bool tall = r->m >= r->k;
    const lam_stored *home = &r->results[!tall], *other = &r->results[tall];
    panels p = {r, count_of(r), width_of(r), .t = workspace};
    const int64_t line_bytes = (int64_t)p.width * (r->is_double ? 8 : 4);
    p.work = p.t + line_bytes * p.count;
    p.reflectors = p.work + line_bytes * lam_max(r->n, r->k);
    CALL_REAL(r, geqrt, &r->m, &r->k, &p.width, tile + home->offset, &home->leading, p.t, &p.width,
              p.work, &handover->info);
    CALL_REAL(r, lacpy, "A", &p.count, &p.count, tile + home->offset, &home->leading,
              tile + other->offset, &other->leading, 1);
    if (r->options & LAM_DO_VECTORS) form_q(&p, tile);
}
