/* What a recording may hold: one GPU, a scan on one device, and only so much so deeply nested. A
 * call is judged by all that it will be inlined to. */
#include "api/recorder.h"
#include "graph/bodies.h"
#include "ops/control/branch.h"
#include "ops/control/while.h"
#include "ops/table.h"

/* The bodies around a node. */
typedef struct nesting {
    int bodies, loops;
    const lam_rules *control; /* the innermost that is control flow, or NULL */
} nesting;

/* Each takes its share of the calling thread's stack. A while loop may have rounds around its
 * steps. */
static int loops_in(const lam_rules *op)
{
    return op == &lam_op_while ? 2 : op == &lam_op_scan;
}

bool lam_is_control_flow(const lam_rules *op)
{
    return loops_in(op) || op == &lam_op_branch;
}

static nesting entered(nesting around, const lam_rules *op)
{
    return (nesting){around.bodies + 1, around.loops + loops_in(op),
                     lam_is_control_flow(op) ? op : around.control};
}

static nesting current_nesting(const lam_recorder *rec)
{
    nesting around = {0};
    for (int depth = 1; depth <= rec->depth; depth++)
        around = entered(around, rec->scopes[depth].op);
    return around;
}

static nesting within(lam_graph *g, nesting around, const lam_rules *op)
{
    const nesting inner = entered(around, op);
    if (inner.loops > LAM_MAX_NESTED_SCANS)
        lam_graph_fail(g, LAM_ERR_LIMIT,
                       "scan: at most %d can be nested, and a while loop counts as two",
                       LAM_MAX_NESTED_SCANS);
    if (inner.bodies > LAM_MAX_NESTED_BODIES)
        lam_graph_fail(g, LAM_ERR_LIMIT, "at most %d calls and scans can be nested",
                       LAM_MAX_NESTED_BODIES);
    return inner;
}

void lam_admit_body(lam_recorder *rec, const lam_rules *op)
{
    within(lam_current_graph(rec), current_nesting(rec), op);
}

static void admit_transfer(lam_recorder *rec, const lam_node *node, nesting around)
{
    lam_graph *g = lam_current_graph(rec);
    if (around.control)
        lam_graph_fail(g, LAM_ERR_DEVICE,
                       "a %s runs on one device; move its values before it or after",
                       around.control->about.name);
    if (node->op != &lam_op_to_device) return;
    const int64_t gpu = lam_attr_at(node, 0)->integer;
    if (gpu < 0 || gpu > INT16_MAX)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "there is no GPU %lld", (long long)gpu);
    if (rec->gpu >= 0 && rec->gpu != gpu)
        lam_graph_fail(g, LAM_ERR_DEVICE,
                       "a program uses one GPU, and this one has cuda:%d already", rec->gpu);
    rec->gpu = (int)gpu;
}

static void admit(lam_recorder *rec, const lam_node *node, nesting around, bool enters_bodies)
{
    lam_graph *g = lam_current_graph(rec);
    int64_t *n_inlined = &rec->scopes[rec->depth].n_inlined;
    if (g->n_values + *n_inlined >= LAM_MAX_GRAPH_VALUES)
        lam_graph_fail(g, LAM_ERR_LIMIT,
                       "a graph holds at most %d values; write a long loop as a scan",
                       LAM_MAX_GRAPH_VALUES);
    if (node->op->changes_site) admit_transfer(rec, node, around);

    const lam_graph *body;
    for (int i = 0; enters_bodies && (body = lam_body_of(node, i)); i++) {
        const nesting inner = within(g, around, node->op);
        *n_inlined += body->n_nodes;
        for (int32_t n = 0; n < body->n_nodes && g->status == LAM_OK; n++)
            admit(rec, &body->nodes[n], inner, true);
    }
}

void lam_admit_node(lam_recorder *rec, const lam_node *node)
{
    admit(rec, node, current_nesting(rec), node->op->is_inlined);
}
