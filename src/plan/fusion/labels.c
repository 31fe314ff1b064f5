/* What is left of a contraction for one entry of the batch. */
#include "plan/fusion/survey.h"

enum { IN_A = 1, IN_B = 2, IN_RESULT = 4 };

/* The last kept label that just this side has, or -1. */
static int last_only_in(const lam_labels *labels, const int *sides, int side)
{
    for (int i = labels->n_kept - 1; i >= 0; i--)
        if (sides[labels->kept[i]] == (side | IN_RESULT)) return labels->kept[i];
    return -1;
}

static void find_gemm(lam_labels *labels, const int *sides)
{
    labels->m = last_only_in(labels, sides, IN_A);
    labels->n = last_only_in(labels, sides, IN_B);
    labels->k = labels->n_summed ? labels->summed[0] : -1;
    labels->layer = -1;
    int n_layer_axes = 0;
    for (int i = 0; i < labels->n_kept; i++)
        if (labels->kept[i] != labels->m && labels->kept[i] != labels->n)
            labels->layer = labels->kept[i], n_layer_axes++;
    labels->is_gemm =
        n_layer_axes <= 1 && labels->n_summed <= 1 && (labels->m >= 0 || labels->n >= 0);
}

lam_labels lam_labels_of(const lam_graph *g, const lam_node *node, const lam_split *split)
{
    const lam_contract_attrs *attrs = node->attrs;
    const lam_value values[] = {node->inputs[0], node->inputs[1], node->output};
    const lam_term *terms[] = {&attrs->a, &attrs->b, &attrs->out};
    lam_labels labels = {0};
    int sides[LAM_CONTRACT_LABELS] = {0};
    for (int side = 0; side < LAM_SIDES; side++) {
        for (int axis = 0; values[side] != LAM_NO_VALUE && axis < terms[side]->rank; axis++) {
            const int64_t extent = lam_value_type(g, values[side])->shape[axis];
            if (extent == 1) continue;
            labels.extents[terms[side]->label[axis]] = extent;
            sides[terms[side]->label[axis]] |= 1 << side;
        }
    }
    for (int i = 0; i < split->batch.rank; i++)
        if (split->axes[i] >= 0) sides[split->axes[i]] = 0;

    /* The result's labels are numbered first, in its order. */
    for (int label = 0; label < LAM_CONTRACT_LABELS; label++) {
        if (sides[label] & IN_RESULT)
            labels.kept[labels.n_kept++] = label;
        else if (sides[label])
            labels.summed[labels.n_summed++] = label;
    }
    if (values[LAM_B] != LAM_NO_VALUE) find_gemm(&labels, sides);
    return labels;
}
