/* Collects the cotangents of slices, and assembles them into one. */
#include "ops/gradients/parts.h"

#include "ops/algebra.h"

static bool are_the_same(const lam_view_attrs *a, const lam_view_attrs *b, int rank)
{
    for (int axis = 0; axis < rank; axis++)
        if (a->start[axis] != b->start[axis] || a->axis_of[axis] != b->axis_of[axis] ||
            a->step[axis] != b->step[axis])
            return false;
    return lam_same_shape(&a->result, &b->result);
}

static void append(lam_graph *g, lam_parts *parts, lam_value piece, lam_support support,
                   const lam_view_attrs *view)
{
    lam_value *pieces = lam_graph_grow(g, parts->pieces, parts->count, sizeof *pieces);
    lam_support *supports = lam_graph_grow(g, parts->supports, parts->count, sizeof *supports);
    lam_view_attrs *views = lam_graph_grow(g, parts->views, parts->count, sizeof *views);
    if (!pieces || !supports || !views) return;
    pieces[parts->count] = piece;
    supports[parts->count] = support;
    views[parts->count] = *view;
    *parts = (lam_parts){pieces, supports, views, parts->count + 1};
}

bool lam_add_part(lam_graph *g, lam_parts *parts, const lam_type *whole, lam_value piece,
                  lam_support support, const lam_view_attrs *view)
{
    enum { MOST_PARTS = 2048 }; /* each is compared with all the others */
    if (parts->count > MOST_PARTS) return false;
    for (int32_t i = parts->count - 1; i > 0; i--) {
        if (lam_views_lie_apart(view, &parts->views[i], whole->rank)) continue;
        if (!are_the_same(view, &parts->views[i], whole->rank)) return false;
        parts->pieces[i] = plus(g, parts->pieces[i], piece);
        parts->supports[i] = lam_union(g, parts->supports[i], support);
        return true;
    }
    if (parts->count == 0) append(g, parts, LAM_NO_VALUE, support, view);
    append(g, parts, piece, support, view);
    return true;
}

/* Whether a part takes all of an axis of the whole, and has the same support all along it. */
static bool spans(const lam_graph *g, const lam_parts *parts, int32_t i, const lam_type *whole,
                  int axis)
{
    const lam_view_attrs *view = &parts->views[i];
    const int along = view->axis_of[axis];
    if (along < 0 || view->result.shape[along] != whole->shape[axis]) return false;
    for (int other = 0; other < whole->rank; other++)
        if (other != axis && view->axis_of[other] == along) return false;
    return !lam_is_partial(parts->supports[i]) ||
           lam_value_type(g, parts->supports[i].mask)->shape[along] == 1;
}

static lam_support joint_support(lam_graph *g, const lam_parts *parts, const lam_type *whole)
{
    lam_support joint = {.is_selected = true};
    int64_t covered = 0;
    for (int32_t i = 1; i < parts->count; i++) {
        const bool is_partial = lam_is_partial(parts->supports[i]);
        joint.is_inhabited |= !is_partial || parts->supports[i].is_inhabited;
        if (!is_partial) covered += lam_type_elements(&parts->views[i].result);
    }
    if (covered == lam_type_elements(whole)) return lam_everywhere;

    lam_type type = lam_tidy_type(whole, lam_mask_dtype(whole->dtype));
    for (int axis = 0; axis < whole->rank; axis++) {
        bool repeats = true;
        for (int32_t i = 1; i < parts->count; i++) repeats &= spans(g, parts, i, whole, axis);
        if (repeats) type.shape[axis] = 1;
    }
    lam_value *masks = lam_graph_take_values(g, parts->count);
    lam_view_attrs *views = lam_graph_take(g, parts->count, sizeof *views);
    if (!masks || !views) return lam_everywhere;
    masks[0] = lam_node_fill(g, &type, 0);
    views[0] = lam_whole_view(&type);
    for (int32_t i = 1; i < parts->count; i++) {
        lam_view_attrs *view = &views[i];
        *view = parts->views[i];
        view->result.dtype = type.dtype;
        for (int axis = 0; axis < whole->rank; axis++) {
            if (type.shape[axis] == whole->shape[axis]) continue;
            view->result.shape[view->axis_of[axis]] = 1;
            view->axis_of[axis] = -1, view->start[axis] = view->step[axis] = 0;
        }
        masks[i] = lam_is_partial(parts->supports[i])
                       ? lam_node_fit(g, parts->supports[i].mask, &view->result)
                       : lam_node_fill(g, &view->result, 1);
    }
    return lam_with_mask(g, joint, lam_node_assemble(g, &type, parts->count, masks, views));
}

lam_value lam_join_parts(lam_graph *g, lam_parts *parts, const lam_type *whole,
                         lam_support *support)
{
    const lam_parts all = *parts;
    *parts = (lam_parts){0};
    if (all.count < 2) return LAM_NO_VALUE;
    *support = joint_support(g, &all, whole);
    all.pieces[0] = lam_node_fill(g, whole, 0);
    all.views[0] = lam_whole_view(whole);
    return lam_node_assemble(g, whole, all.count, all.pieces, all.views);
}
