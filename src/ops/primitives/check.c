/* The check primitive, which computes nothing, but can make a run fail. */
#include "ops/guards.h"
#include "ops/primitives.h"

static const char *name_of_fault(int64_t fault)
{
    static const char *const names[] = {[LAM_BAD_MATRIX] = "bad_matrix",
                                        [LAM_BAD_INDEX] = "bad_index",
                                        [LAM_INTEGER_OVERFLOW] = "integer_overflow",
                                        [LAM_NEGATIVE_POWER] = "negative_power",
                                        [LAM_UNFINISHED_LOOP] = "unfinished_loop",
                                        [LAM_NAN_RESULT] = "nan_result"};
    return names[fault];
}

static const lam_field fields[] = {
    {LAM_FIELD("result", lam_check_attrs, result)},
    {LAM_FIELD("fault", lam_check_attrs, fault), .name_of = name_of_fault},
    {LAM_FIELD("n_mapped", lam_check_attrs, n_mapped)},
};

const lam_rules lam_check_primitive = {
    .about = {.name = "check", .n_outputs = 1},
    .batch = lam_batch_stated,
    .guard = lam_guard_truths,
    .infer = lam_infer_stated,
    LAM_SCHEMA(lam_check_attrs, fields),
    .can_fail = true,
};

void lam_node_check(lam_graph *g, lam_value fails, lam_fault fault)
{
    const lam_check_attrs attrs = {lam_tidy_type(lam_value_type(g, fails), LAM_BOOL), fault, 0};
    if (!g->origin.checks || lam_type_elements(&attrs.result) == 0) return;
    fails = lam_node_convert(g, fails, LAM_BOOL);
    lam_node_of(g, &lam_check_primitive, &fails, 1, &attrs);
}
