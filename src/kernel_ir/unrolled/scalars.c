/* Builds scalar code, folding known zeros and ones and sharing equal nodes. */
#include "kernel_ir/unrolled/scalars.h"

#include <string.h>

enum { HASH_BITS = 11 };

bool lam_s_begin(lam_scalar_code *code, lam_arena *arena, lam_dtype dtype)
{
    *code = (lam_scalar_code){arena, dtype, .n_nodes = 1, .first = 1};
    code->nodes = lam_arena_take(arena, 2, sizeof *code->nodes);
    code->by_hash = lam_arena_take(arena, 2 << HASH_BITS, sizeof *code->by_hash);
    return code->nodes && code->by_hash;
}

static uint64_t bits_of(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static uint64_t hash_of(const lam_scalar_node *node)
{
    const uint64_t golden = 0x9e3779b97f4a7c15;
    uint64_t hash = (bits_of(node->number) >> 32) + ((uint64_t)node->detail << 8) + node->op;
    for (int i = 0; i < LAM_SCALAR_ARGS; i++) hash = (hash * golden) + node->args[i];
    return hash * golden >> (64 - HASH_BITS);
}

static bool are_alike(const lam_scalar_node *a, const lam_scalar_node *b)
{
    return a->op == b->op && a->detail == b->detail && !memcmp(a->args, b->args, sizeof a->args) &&
           bits_of(a->number) == bits_of(b->number) && a->value == b->value;
}

lam_ref lam_s_node(lam_scalar_code *code, lam_scalar_node node)
{
    if (code->failed) return 0;
    /* Constants are listed apart, since all of those are searched. No node is older than its
     * arguments. */
    const bool is_constant = node.op == LAM_S_CONSTANT;
    lam_ref *latest = &code->by_hash[2 * hash_of(&node) + is_constant];
    lam_ref oldest = is_constant ? 1 : code->first;
    for (int i = 0; i < LAM_SCALAR_ARGS; i++)
        oldest = node.args[i] > oldest ? node.args[i] : oldest;
    for (lam_ref x = *latest; x >= oldest; x = code->nodes[x].same_hash)
        if (are_alike(&code->nodes[x], &node)) return x;
    lam_scalar_node *nodes = lam_arena_grow(code->arena, code->nodes, code->n_nodes, sizeof *nodes);
    code->failed = !nodes;
    if (!nodes) return 0;
    node.same_hash = *latest;
    (code->nodes = nodes)[code->n_nodes] = node;
    return *latest = code->n_nodes++;
}

lam_ref lam_s_constant(lam_scalar_code *code, double number)
{
    if (code->dtype == LAM_FLOAT32) number = (float)number;
    return lam_s_node(code, (lam_scalar_node){LAM_S_CONSTANT, .number = number});
}

static lam_ref binary(lam_scalar_code *code, lam_scalar_op op, lam_ref a, lam_ref b)
{
    return lam_s_node(code, (lam_scalar_node){op, .args = {a, b}});
}

/* In one order, so that a symmetric result is computed once. */
static lam_ref commuting(lam_scalar_code *code, lam_scalar_op op, lam_ref a, lam_ref b, lam_ref c)
{
    return lam_s_node(code, (lam_scalar_node){op, .args = {a < b ? a : b, a < b ? b : a, c}});
}

/* What x is the negative of, or 0. */
static lam_ref negated_in(const lam_scalar_code *code, lam_ref x)
{
    return code->nodes[x].op == LAM_S_FLIP ? code->nodes[x].args[0] : 0;
}

static lam_ref negative(lam_scalar_code *code, lam_ref x)
{
    if (lam_s_is_constant(code, x)) return lam_s_constant(code, -code->nodes[x].number);
    if (negated_in(code, x)) return negated_in(code, x);
    return binary(code, LAM_S_FLIP, x, lam_s_constant(code, -0.0));
}

static lam_ref magnitude(lam_scalar_code *code, lam_ref x)
{
    if (lam_s_is_constant(code, x)) return lam_s_constant(code, fabs(code->nodes[x].number));
    return binary(code, LAM_S_CLEAR, lam_s_constant(code, -0.0), x);
}

/* Adding +0 is not nothing: it turns -0 to +0. Only two terms that are both -0 add up to that. */
static bool adds_nothing(const lam_scalar_code *code, lam_ref zero, lam_ref to)
{
    if (!lam_s_is(code, zero, 0)) return false;
    const lam_scalar_node *sum = &code->nodes[to];
    return signbit(code->nodes[zero].number) ||
           (sum->op == LAM_S_ADD && (sum->args[0] == zero || sum->args[1] == zero));
}

lam_ref lam_s_add(lam_scalar_code *code, lam_ref a, lam_ref b)
{
    if (lam_s_is_constant(code, a) && lam_s_is_constant(code, b))
        return lam_s_constant(code, code->nodes[a].number + code->nodes[b].number);
    if (adds_nothing(code, a, b)) return b;
    if (adds_nothing(code, b, a)) return a;
    if (negated_in(code, b)) return binary(code, LAM_S_SUBTRACT, a, negated_in(code, b));
    if (negated_in(code, a)) return binary(code, LAM_S_SUBTRACT, b, negated_in(code, a));
    return commuting(code, LAM_S_ADD, a, b, 0);
}

static bool is_unit(const lam_scalar_code *code, lam_ref x)
{
    return lam_s_is(code, x, 1) || lam_s_is(code, x, -1);
}

lam_ref lam_s_multiply(lam_scalar_code *code, lam_ref a, lam_ref b)
{
    if (is_unit(code, a)) return lam_s_is(code, a, 1) ? b : negative(code, b);
    if (is_unit(code, b)) return lam_s_is(code, b, 1) ? a : negative(code, a);
    if (lam_s_is_constant(code, a) && lam_s_is_constant(code, b))
        return lam_s_constant(code, code->nodes[a].number * code->nodes[b].number);
    return commuting(code, LAM_S_MULTIPLY, a, b, 0);
}

lam_ref lam_s_fused(lam_scalar_code *code, lam_scalar_op op, lam_ref a, lam_ref b, lam_ref c)
{
    const lam_scalar_op opposite = op == LAM_S_FMA ? LAM_S_FNMA : LAM_S_FMA;
    if (is_unit(code, a) || is_unit(code, b)) {
        const lam_ref term = lam_s_multiply(code, a, b);
        return lam_s_add(code, c, op == LAM_S_FMA ? term : negative(code, term));
    }
    if (negated_in(code, a)) return lam_s_fused(code, opposite, negated_in(code, a), b, c);
    if (negated_in(code, b)) return lam_s_fused(code, opposite, a, negated_in(code, b), c);
    return commuting(code, op, a, b, c);
}

static bool holds(lam_comparison relation, double a, double b)
{
    switch (relation) {
    case LAM_IS_EQUAL: return a == b;
    case LAM_IS_UNEQUAL: return a != b;
    case LAM_IS_LESS: return a < b;
    case LAM_IS_AT_MOST: return a <= b;
    default: return isunordered(a, b);
    }
}

lam_ref lam_s_select(lam_scalar_code *code, lam_comparison relation, lam_ref a, lam_ref b,
                     lam_ref c, lam_ref d)
{
    if (c == d) return c;
    if (lam_s_is_constant(code, a) && lam_s_is_constant(code, b))
        return holds(relation, code->nodes[a].number, code->nodes[b].number) ? c : d;
    return lam_s_node(code, (lam_scalar_node){LAM_S_SELECT, relation, .args = {a, b, c, d}});
}

static lam_ref truth(lam_scalar_code *code, lam_comparison relation, lam_ref a, lam_ref b)
{
    const lam_ref yes = lam_s_constant(code, 1), no = lam_s_constant(code, 0);
    return lam_s_select(code, relation, a, b, yes, no);
}

/* A condition that is a comparison is made again, which costs no more than testing its truth. */
static lam_ref where(lam_scalar_code *code, lam_ref condition, lam_ref a, lam_ref b)
{
    const lam_scalar_node test = code->nodes[condition];
    if (test.op == LAM_S_SELECT && lam_s_is_constant(code, test.args[2]) &&
        lam_s_is_constant(code, test.args[3]))
        return lam_s_select(code, test.detail, test.args[0], test.args[1],
                            lam_s_is(code, test.args[2], 0) ? b : a,
                            lam_s_is(code, test.args[3], 0) ? b : a);
    return lam_s_select(code, LAM_IS_UNEQUAL, condition, lam_s_constant(code, 0), a, b);
}

static lam_ref extreme(lam_scalar_code *code, lam_scalar_op op, lam_ref a, lam_ref b)
{
    return lam_s_select(code, LAM_IS_UNORDERED, a, a, a, binary(code, op, a, b));
}

static lam_ref sign(lam_scalar_code *code, lam_ref x)
{
    const lam_ref zero = lam_s_constant(code, 0), minus_one = lam_s_constant(code, -1);
    const lam_ref rest = lam_s_select(code, LAM_IS_LESS, x, zero, minus_one, magnitude(code, x));
    return lam_s_select(code, LAM_IS_LESS, zero, x, lam_s_constant(code, 1), rest);
}

lam_ref lam_s_apply(lam_scalar_code *code, lam_function function, lam_ref a, lam_ref b, lam_ref c)
{
    const lam_ref zero = lam_s_constant(code, 0), one = lam_s_constant(code, 1);
    const lam_ref infinity = lam_s_constant(code, INFINITY);
    switch (function) {
    case LAM_FN_COPY: return a;
    case LAM_FN_NEGATIVE: return negative(code, a);
    case LAM_FN_ABS: return magnitude(code, a);
    case LAM_FN_SIGN: return sign(code, a);
    case LAM_FN_SQRT: return binary(code, LAM_S_SQRT, a, 0);
    case LAM_FN_ADD: return lam_s_add(code, a, b);
    case LAM_FN_SUBTRACT: return lam_s_add(code, a, negative(code, b));
    case LAM_FN_MULTIPLY: return lam_s_multiply(code, a, b);
    case LAM_FN_DIVIDE: return b == one ? a : binary(code, LAM_S_DIVIDE, a, b);
    case LAM_FN_MAXIMUM: return extreme(code, LAM_S_LARGER, a, b);
    case LAM_FN_MINIMUM: return extreme(code, LAM_S_SMALLER, a, b);
    case LAM_FN_ISNAN: return truth(code, LAM_IS_UNORDERED, a, a);
    case LAM_FN_ISINF: return truth(code, LAM_IS_EQUAL, magnitude(code, a), infinity);
    case LAM_FN_ISFINITE: return truth(code, LAM_IS_LESS, magnitude(code, a), infinity);
    case LAM_FN_EQUAL: return truth(code, LAM_IS_EQUAL, a, b);
    case LAM_FN_NOT_EQUAL: return truth(code, LAM_IS_UNEQUAL, a, b);
    case LAM_FN_LESS: return truth(code, LAM_IS_LESS, a, b);
    case LAM_FN_LESS_EQUAL: return truth(code, LAM_IS_AT_MOST, a, b);
    case LAM_FN_GREATER: return truth(code, LAM_IS_LESS, b, a);
    case LAM_FN_GREATER_EQUAL: return truth(code, LAM_IS_AT_MOST, b, a);
    case LAM_FN_NOT: return where(code, a, zero, one);
    case LAM_FN_AND: return where(code, a, where(code, b, one, zero), zero);
    case LAM_FN_OR: return where(code, a, one, where(code, b, one, zero));
    case LAM_FN_WHERE: return where(code, a, b, c);
    case LAM_FN_MUL_NO_NAN:
        return lam_s_select(code, LAM_IS_EQUAL, b, zero, zero, lam_s_multiply(code, a, b));
    default: return lam_s_node(code, (lam_scalar_node){LAM_S_CALL, function, .args = {a, b}});
    }
}
