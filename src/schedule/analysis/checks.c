/* Finds the nodes whose failures are reported, and counts their matrices. */
#include "schedule/analysis/checks.h"

#include "core/arith.h"
#include "ops/control/scan.h"
#include "ops/primitives.h"
#include "ops/primitives/gather.h"
#include "ops/primitives/matrix_nodes.h"

static int64_t count_in_graph(const lam_graph *g);

/* Without the body's list. Counts stop at LAM_MAX_BYTES. */
static lam_check check_of(const lam_graph *g, const lam_node *node)
{
    lam_check check = {.origin = node->origin};
    if (node->op == &lam_loop_primitive) {
        const lam_scan_attrs *attrs = node->attrs;
        check.iterations = attrs->length;
        check.reverse = attrs->reverse;
        check.offset = attrs->offset;
        check.segment = attrs->segment;
        if (__builtin_mul_overflow(attrs->length, count_in_graph(attrs->body), &check.count) ||
            check.count > LAM_MAX_BYTES)
            check.count = LAM_MAX_BYTES;
        return check;
    }
    if (node->op == &lam_matrix_primitive && lam_matrix_node_checks(node)) {
        check.fault = LAM_BAD_MATRIX;
        check.batch = ((const lam_matrix_attrs *)node->attrs)->batch;
    } else if (node->op == &lam_check_primitive && lam_node_checks(node)) {
        check.fault = (lam_fault)((const lam_check_attrs *)node->attrs)->fault;
        check.n_mapped = (int)((const lam_check_attrs *)node->attrs)->n_mapped;
        check.batch = *lam_value_type(g, node->inputs[0]);
    } else if ((node->op == &lam_gather_primitive || node->op == &lam_scatter_primitive) &&
               lam_node_checks(node)) {
        check.fault = LAM_BAD_INDEX;
        check.batch = *lam_value_type(g, node->inputs[1]);
    } else {
        return check;
    }
    check.count = lam_type_elements(&check.batch);
    return check;
}

static int64_t count_in_graph(const lam_graph *g)
{
    int64_t count = 0;
    for (int32_t n = 0; n < g->n_nodes; n++)
        count = lam_min(count + check_of(g, &g->nodes[n]).count, LAM_MAX_BYTES);
    return count;
}

const int64_t *lam_count_checks(lam_graph *g)
{
    int64_t *before = lam_graph_take(g, g->n_nodes + 1, sizeof *before);
    for (int32_t n = 0; before && n < g->n_nodes; n++) {
        before[n + 1] = lam_min(before[n] + check_of(g, &g->nodes[n]).count, LAM_MAX_BYTES);
        if (before[n + 1] == LAM_MAX_BYTES)
            lam_graph_fail(g, LAM_ERR_LIMIT, "a scan has too many steps to count its matrices");
    }
    return before;
}

static const lam_check *list_checks(lam_graph *outermost, const lam_graph *g, lam_arena *arena)
{
    lam_check *checks = NULL;
    for (int32_t n = 0, count = 0; n < g->n_nodes; n++) {
        lam_check check = check_of(g, &g->nodes[n]);
        if (check.count == 0) continue;
        if (check.iterations)
            check.body =
                list_checks(outermost, ((const lam_scan_attrs *)g->nodes[n].attrs)->body, arena);
        checks = lam_arena_grow(arena, checks, count, sizeof *checks);
        if (!lam_graph_ok(outermost, checks ? LAM_OK : LAM_ERR_NOMEM) || !checks) return NULL;
        checks[count++] = check;
    }
    return checks;
}

const lam_check *lam_list_checks(lam_graph *g, lam_arena *arena)
{
    return list_checks(g, g, arena);
}
