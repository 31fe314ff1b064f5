#include "ops/parts.h"

#include "ops/algebra.h"

/* The least and the greatest index that the view takes along one axis of its input. */
static void find_reach(const lam_view_attrs *view, int axis, int64_t reach[2])
{
    const int along = view->axis_of[axis];
    const int64_t span = along < 0 ? 0 : (view->result.shape[along] - 1) * view->step[axis];
    reach[0] = view->start[axis] + lam_min(span, 0);
    reach[1] = view->start[axis] + lam_max(span, 0);
}

static bool lie_apart(const lam_view_attrs *a, const lam_view_attrs *b, int rank)
{
    for (int axis = 0; axis < rank; axis++) {
        int64_t of_a[2], of_b[2];
        find_reach(a, axis, of_a);
        find_reach(b, axis, of_b);
        if (of_a[1] < of_b[0] || of_b[1] < of_a[0]) return true;
    }
    return false;
}

static bool are_the_same(const lam_view_attrs *a, const lam_view_attrs *b, int rank)
{
    for (int axis = 0; axis < rank; axis++)
        if (a->start[axis] != b->start[axis] || a->axis_of[axis] != b->axis_of[axis] ||
            a->step[axis] != b->step[axis])
            return false;
    return lam_same_shape(&a->result, &b->result);
}

static void append(lam_graph *g, lam_parts *parts, lam_value piece, const lam_view_attrs *view)
{
    lam_value *pieces = lam_graph_grow(g, parts->pieces, parts->count, sizeof *pieces);
    lam_view_attrs *views = lam_graph_grow(g, parts->views, parts->count, sizeof *views);
    if (!pieces || !views) return;
    pieces[parts->count] = piece;
    views[parts->count] = *view;
    *parts = (lam_parts){pieces, views, parts->count + 1};
}

bool lam_add_part(lam_graph *g, lam_parts *parts, const lam_type *whole, lam_value piece,
                  const lam_view_attrs *view)
{
    enum { MOST_PARTS = 2048 }; /* each is compared with all the others */
    if (parts->count > MOST_PARTS) return false;
    for (int32_t i = parts->count - 1; i > 0; i--) {
        if (lie_apart(view, &parts->views[i], whole->rank)) continue;
        if (!are_the_same(view, &parts->views[i], whole->rank)) return false;
        parts->pieces[i] = plus(g, parts->pieces[i], piece);
        return true;
    }
    if (parts->count == 0) append(g, parts, LAM_NO_VALUE, view);
    append(g, parts, piece, view);
    return true;
}

lam_value lam_join_parts(lam_graph *g, lam_parts *parts, const lam_type *whole)
{
    const lam_parts all = *parts;
    *parts = (lam_parts){0};
    if (all.count < 2) return LAM_NO_VALUE;
    all.pieces[0] = lam_node_fill(g, whole, 0);
    all.views[0] = lam_whole_view(whole);
    return lam_node_assemble(g, whole, all.count, all.pieces, all.views);
}
