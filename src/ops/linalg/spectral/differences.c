/* Carries divided differences through the nodes of a scalar function. */
#include "ops/linalg/spectral/differences.h"

#include "ops/algebra.h"

/* The pairs among three points. Two points have only the first. */
enum { FIRST_TWO, LAST_TWO, OUTER_TWO };

static int start_of(int pair)
{
    return pair == LAST_TWO ? 1 : 0;
}

static int end_of(int pair)
{
    return pair == FIRST_TWO ? 1 : 2;
}

/* A step of the function at each point, and its divided differences. LAM_NO_VALUE is zero. */
typedef struct table {
    lam_value at[3], pair[3], triple;
} table;

static const table flat = {.pair = {LAM_NO_VALUE, LAM_NO_VALUE, LAM_NO_VALUE},
                           .triple = LAM_NO_VALUE};

typedef struct grid {
    lam_graph *g;
    int n_points;
    lam_value x[3];
    lam_value bends; /* of the first two */
} grid;

static int count_pairs(const grid *on)
{
    return on->n_points == 3 ? 3 : on->n_points == 2;
}

static bool is_flat(const table *t)
{
    return t->pair[FIRST_TWO] == LAM_NO_VALUE;
}

static lam_value or_zero(const grid *on, lam_value x)
{
    return x == LAM_NO_VALUE ? number(on->g, on->x[0], 0) : x;
}

static lam_value chosen(const grid *on, lam_value condition, lam_value a, lam_value b)
{
    if (a == LAM_NO_VALUE && b == LAM_NO_VALUE) return a;
    return where(on->g, condition, or_zero(on, a), or_zero(on, b));
}

static lam_value either(lam_graph *g, lam_value a, lam_value b)
{
    return a == LAM_NO_VALUE ? b : b == LAM_NO_VALUE ? a : combine(g, LAM_FN_OR, a, b);
}

/* The definition: (high - low) / gap. */
typedef struct quotient {
    lam_value high, low, gap;
} quotient;

static lam_value value_of(const grid *on, quotient q)
{
    return mul_no_nan(on->g, reciprocal(on->g, q.gap), minus(on->g, q.high, q.low));
}

static lam_value gap_of(const grid *on, int pair)
{
    return minus(on->g, on->x[end_of(pair)], on->x[start_of(pair)]);
}

static quotient first_quotient(const grid *on, const table *t, int pair)
{
    return (quotient){t->at[end_of(pair)], t->at[start_of(pair)], gap_of(on, pair)};
}

/* Any two pairs give it, over the gap between the points that they do not share. The widest is
 * taken. */
static quotient second_quotient(const grid *on, const table *t)
{
    static const int others[3][2] = {
        {LAST_TWO, OUTER_TWO}, {OUTER_TWO, FIRST_TWO}, {LAST_TWO, FIRST_TWO}};
    lam_graph *g = on->g;
    quotient best = {0};
    for (int pair = 0; pair < 3; pair++) {
        const quotient q = {or_zero(on, t->pair[others[pair][0]]),
                            or_zero(on, t->pair[others[pair][1]]), gap_of(on, pair)};
        if (pair == 0) best = q;
        const lam_value wins =
            combine(g, LAM_FN_GREATER, magnitude(g, q.gap), magnitude(g, best.gap));
        if (pair > 0)
            best = (quotient){where(g, wins, q.high, best.high), where(g, wins, q.low, best.low),
                              where(g, wins, q.gap, best.gap)};
    }
    return best;
}

/* The sum of a rule's terms. Between points that are far apart, those may cancel where the
 * definition does not, as for exp(w) exp(-w); and then the definition is taken. */
static lam_value sum_of(const grid *on, const lam_value *terms, int count, quotient q)
{
    lam_graph *g = on->g;
    lam_value sum = LAM_NO_VALUE, size = LAM_NO_VALUE;
    int n_terms = 0;
    for (int i = 0; i < count; i++) {
        n_terms += terms[i] != LAM_NO_VALUE;
        sum = plus(g, sum, terms[i]);
        size = plus(g, size, magnitude(g, terms[i]));
    }
    if (n_terms < 2) return sum;
    const lam_value own =
        over(g, plus(g, magnitude(g, q.high), magnitude(g, q.low)), magnitude(g, q.gap));
    const lam_value larger = combine(g, LAM_FN_MAXIMUM, own, magnitude(g, sum));
    return where(g, combine(g, LAM_FN_LESS, scaled(g, 16, larger), size), value_of(on, q), sum);
}

static void add(const grid *on, bool subtracts, const table *a, const table *b, table *y)
{
    lam_value (*const op)(lam_graph *, lam_value, lam_value) = subtracts ? minus : plus;
    for (int p = 0; p < count_pairs(on); p++) y->pair[p] = op(on->g, a->pair[p], b->pair[p]);
    y->triple = op(on->g, a->triple, b->triple);
}

/* Leibniz's rule. */
static void multiply(const grid *on, const table *a, const table *b, table *y)
{
    lam_graph *g = on->g;
    for (int p = 0; p < count_pairs(on); p++) {
        const lam_value terms[] = {times(g, a->at[start_of(p)], b->pair[p]),
                                   times(g, a->pair[p], b->at[end_of(p)])};
        y->pair[p] = sum_of(on, terms, 2, first_quotient(on, y, p));
    }
    if (on->n_points < 3) return;
    const lam_value terms[] = {times(g, a->at[0], b->triple),
                               times(g, a->pair[FIRST_TWO], b->pair[LAST_TWO]),
                               times(g, a->triple, b->at[2])};
    y->triple = sum_of(on, terms, 3, second_quotient(on, y));
}

/* The same rule for a = y b, solved for y. */
static void divide(const grid *on, const table *a, const table *b, table *y)
{
    lam_graph *g = on->g;
    for (int p = 0; p < count_pairs(on); p++) {
        const lam_value share = reciprocal(g, b->at[end_of(p)]);
        const lam_value terms[] = {
            times(g, a->pair[p], share),
            times(g, negated(g, y->at[start_of(p)]), times(g, b->pair[p], share))};
        y->pair[p] = sum_of(on, terms, 2, first_quotient(on, y, p));
    }
    if (on->n_points < 3) return;
    const lam_value share = reciprocal(g, b->at[2]);
    const lam_value terms[] = {
        times(g, a->triple, share),
        times(g, negated(g, y->pair[FIRST_TWO]), times(g, b->pair[LAST_TWO], share)),
        times(g, negated(g, y->at[0]), times(g, b->triple, share))};
    y->triple = sum_of(on, terms, 3, second_quotient(on, y));
}

/* The chain rule. Where u stands still, so does the result, however steep the function is. */
static void compose(const grid *on, lam_function function, const table *u, lam_value other,
                    table *y)
{
    lam_graph *g = on->g;
    lam_value outer = LAM_NO_VALUE;
    for (int p = 0; p < count_pairs(on); p++) {
        outer = lam_secant(g, function, (lam_value[]){u->at[start_of(p)], u->at[end_of(p)]}, other);
        y->pair[p] = mul_no_nan(g, outer, u->pair[p]);
    }
    if (on->n_points < 3) return;
    const lam_value terms[] = {mul_no_nan(g, lam_second_secant(g, function, u->at, other),
                                          times(g, u->pair[FIRST_TWO], u->pair[LAST_TWO])),
                               mul_no_nan(g, outer, u->triple)};
    y->triple = sum_of(on, terms, 2, second_quotient(on, y));
}

static table values_of(const grid *on, lam_function function, const table *const *args)
{
    const int arity = lam_functions[function].arity;
    table y = flat;
    for (int i = 0; i < on->n_points; i++) {
        lam_value inputs[LAM_REGION_MAX_ARGS];
        for (int arg = 0; arg < arity && arg < LAM_REGION_MAX_ARGS; arg++)
            inputs[arg] = args[arg]->at[i];
        y.at[i] = lam_node_of(on->g, &lam_elementwise_ops[function], inputs, arity, NULL);
    }
    return y;
}

static table step(grid *on, lam_function function, const table *const *args);

/* u^p is exp(p log u), if p moves too. */
static void power(grid *on, const table *u, const table *p, table *y)
{
    if (is_flat(p)) {
        compose(on, LAM_FN_POWER, u, p->at[0], y);
        return;
    }
    const table logarithm = step(on, LAM_FN_LOG, &u);
    const table exponent = step(on, LAM_FN_MULTIPLY, (const table *[]){p, &logarithm});
    compose(on, LAM_FN_EXP, &exponent, LAM_NO_VALUE, y);
}

/* b + logaddexp(a - b, 0) */
static void log_of_sum(grid *on, const table *const *args, table *y)
{
    const table gap = step(on, LAM_FN_SUBTRACT, args);
    table zero = flat;
    for (int i = 0; i < on->n_points; i++) zero.at[i] = or_zero(on, LAM_NO_VALUE);
    table excess = values_of(on, LAM_FN_LOGADDEXP, (const table *[]){&gap, &zero});
    compose(on, LAM_FN_LOGADDEXP, &gap, zero.at[0], &excess);
    add(on, false, args[1], &excess, y);
}

/* Leibniz's rule for y^2 = a^2 + b^2, solved for y without forming a square. */
static void length(const grid *on, const table *const *args, table *y)
{
    lam_graph *g = on->g;
    lam_value bend = LAM_NO_VALUE;
    for (int arg = 0; arg < 2; arg++) {
        const table *a = args[arg];
        lam_value share = LAM_NO_VALUE;
        for (int p = 0; p < count_pairs(on); p++) {
            const int i = start_of(p), j = end_of(p);
            share = over(g, plus(g, a->at[i], a->at[j]), plus(g, y->at[i], y->at[j]));
            y->pair[p] = plus(g, y->pair[p], times(g, share, a->pair[p]));
        }
        y->triple = plus(g, y->triple, times(g, share, a->triple));
        bend = plus(g, bend, times(g, a->pair[FIRST_TWO], a->pair[LAST_TWO]));
    }
    if (on->n_points < 3) return;
    bend = minus(g, bend, times(g, y->pair[FIRST_TWO], y->pair[LAST_TWO]));
    y->triple = plus(g, y->triple, over(g, bend, plus(g, y->at[0], y->at[2])));
}

/* x, brought between two bounds. One that is NaN does not bind. */
static lam_value between(lam_graph *g, lam_value x, lam_value a, lam_value b)
{
    const lam_value low = combine(g, LAM_FN_MINIMUM, a, b), high = combine(g, LAM_FN_MAXIMUM, a, b);
    return where(g, combine(g, LAM_FN_LESS, x, low), low,
                 where(g, combine(g, LAM_FN_GREATER, x, high), high, x));
}

/* y is a where a > b, and else b; or the other way round, for `beats` = LAM_FN_LESS. Across the
 * corner, its slope lies between the two sides'. A tie is shared, unless a second difference needs
 * one side to hold throughout. */
static void extreme(grid *on, lam_function beats, const table *a, const table *b, table *y)
{
    lam_graph *g = on->g;
    lam_value any_wins = LAM_NO_VALUE, any_loses = LAM_NO_VALUE;
    for (int p = 0; p < count_pairs(on); p++) {
        const int i = start_of(p), j = end_of(p);
        const lam_value wins =
            either(g, combine(g, beats, a->at[i], b->at[i]), combine(g, beats, a->at[j], b->at[j]));
        const lam_value loses =
            either(g, combine(g, beats, b->at[i], a->at[i]), combine(g, beats, b->at[j], a->at[j]));
        const lam_value of_a = or_zero(on, a->pair[p]), of_b = or_zero(on, b->pair[p]);
        const lam_value across = between(g, value_of(on, first_quotient(on, y, p)), of_a, of_b);
        const lam_value tied = on->n_points == 3 ? of_a : scaled(g, 0.5, plus(g, of_a, of_b));
        y->pair[p] = where(g, wins, where(g, loses, across, of_a), where(g, loses, of_b, tied));
        if (p == FIRST_TWO) on->bends = either(g, on->bends, combine(g, LAM_FN_AND, wins, loses));
        any_wins = either(g, any_wins, wins), any_loses = either(g, any_loses, loses);
    }
    if (on->n_points < 3) return;
    const lam_value beyond = chosen(on, any_wins, value_of(on, second_quotient(on, y)), b->triple);
    y->triple = chosen(on, any_loses, beyond, a->triple);
}

static table step(grid *on, lam_function function, const table *const *args)
{
    table y = values_of(on, function, args);
    bool moves = false;
    for (int arg = function == LAM_FN_WHERE; arg < lam_functions[function].arity; arg++)
        moves |= !is_flat(args[arg]);
    if (!moves) return y;

    switch (function) {
    case LAM_FN_NEGATIVE: add(on, true, &flat, args[0], &y); break;
    case LAM_FN_ADD:
    case LAM_FN_SUBTRACT: add(on, function == LAM_FN_SUBTRACT, args[0], args[1], &y); break;
    case LAM_FN_MULTIPLY:
    case LAM_FN_MUL_NO_NAN: multiply(on, args[0], args[1], &y); break;
    case LAM_FN_DIVIDE: divide(on, args[0], args[1], &y); break;
    case LAM_FN_POWER: power(on, args[0], args[1], &y); break;
    case LAM_FN_HYPOT: length(on, args, &y); break;
    case LAM_FN_LOGADDEXP: log_of_sum(on, args, &y); break;
    case LAM_FN_XLOGY: {
        const table logarithm = step(on, LAM_FN_LOG, args + 1);
        multiply(on, args[0], &logarithm, &y);
        break;
    }
    case LAM_FN_MAXIMUM: extreme(on, LAM_FN_GREATER, args[0], args[1], &y); break;
    case LAM_FN_MINIMUM: extreme(on, LAM_FN_LESS, args[0], args[1], &y); break;
    case LAM_FN_ABS: {
        const table negative = step(on, LAM_FN_NEGATIVE, args);
        extreme(on, LAM_FN_GREATER, args[0], &negative, &y);
        break;
    }
    case LAM_FN_WHERE:
        for (int p = 0; p < count_pairs(on); p++)
            y.pair[p] = chosen(on, args[0]->at[start_of(p)], args[1]->pair[p], args[2]->pair[p]);
        y.triple = chosen(on, args[0]->at[0], args[1]->triple, args[2]->triple);
        break;
    default: compose(on, function, args[0], LAM_NO_VALUE, &y);
    }
    return y;
}

/* x's last axis, as that one of `count` last axes. */
static lam_value along(lam_graph *g, lam_value x, int axis, int count)
{
    for (int other = 0; other < count; other++)
        if (other != axis) x = other < axis ? as_row(g, x) : as_column(g, x);
    return x;
}

/* The function on the grid, as if each point's piece held throughout. With `n_axes` of 1 the points
 * share an axis, and otherwise each has its own. */
static table evaluate(grid *on, lam_weighting f, int n_axes)
{
    lam_graph *g = on->g;
    const lam_graph *body = f.body;
    table *tables = lam_graph_take(g, body->n_values, sizeof *tables);
    if (!tables) return flat;
    for (int32_t input = 0; input < body->n_inputs; input++) {
        table *t = &tables[body->inputs[input]];
        *t = flat;
        for (int i = 0; i < on->n_points; i++)
            t->at[i] = input ? along(g, f.operands[input - 1], i % n_axes, n_axes) : on->x[i];
        for (int p = 0; p < count_pairs(on) && !input; p++) t->pair[p] = number(g, on->x[0], 1);
    }
    for (const lam_node *node = body->nodes; node < LAM_END(body->nodes, body->n_nodes); node++) {
        const table *args[LAM_REGION_MAX_ARGS] = {&flat, &flat, &flat};
        for (size_t i = 0; i < node->n_inputs; i++) args[i] = &tables[node->inputs[i]];
        tables[node->output] = step(on, ((const lam_map_attrs *)node->attrs)->function, args);
    }
    return tables[body->outputs[0]];
}

static grid grid_of(lam_graph *g, lam_value w, int n_points)
{
    grid on = {g, n_points, .bends = LAM_NO_VALUE};
    for (int i = 0; i < n_points; i++) on.x[i] = along(g, w, i, n_points);
    return on;
}

/* Two NaN, which a `where` may leave out, are the same. */
static lam_value differ(lam_graph *g, lam_value a, lam_value b)
{
    const lam_value has_number =
        either(g, combine(g, LAM_FN_EQUAL, a, a), combine(g, LAM_FN_EQUAL, b, b));
    return combine(g, LAM_FN_AND, has_number, combine(g, LAM_FN_NOT_EQUAL, a, b));
}

/* Between two pieces there is nothing but the definition. Gives where the first two points jump. */
static lam_value join_pieces(const grid *on, lam_weighting f, table *y)
{
    lam_graph *g = on->g;
    lam_value jumps[3] = {LAM_NO_VALUE, LAM_NO_VALUE, LAM_NO_VALUE};
    for (const lam_value *x = f.operands; x < f.operands + f.body->n_inputs - 1; x++) {
        const lam_type *type = lam_value_type(g, *x);
        for (int p = 0; p < count_pairs(on) && type->rank && type->shape[type->rank - 1] > 1; p++)
            jumps[p] = either(g, jumps[p],
                              differ(g, along(g, *x, start_of(p), on->n_points),
                                     along(g, *x, end_of(p), on->n_points)));
    }
    if (jumps[FIRST_TWO] == LAM_NO_VALUE) return LAM_NO_VALUE;
    for (int p = 0; p < count_pairs(on); p++)
        y->pair[p] = chosen(on, jumps[p], value_of(on, first_quotient(on, y, p)), y->pair[p]);
    if (on->n_points == 3)
        y->triple = chosen(on, either(g, jumps[FIRST_TWO], jumps[LAST_TWO]),
                           value_of(on, second_quotient(on, y)), y->triple);
    return jumps[FIRST_TWO];
}

lam_value lam_weights_at(lam_graph *g, lam_weighting f, lam_value w)
{
    grid on = grid_of(g, w, 1);
    return evaluate(&on, f, 1).at[0];
}

lam_differences lam_first_differences(lam_graph *g, lam_weighting f, lam_value w)
{
    grid on = grid_of(g, w, 2);
    table y = evaluate(&on, f, 2);
    const lam_value jumps = join_pieces(&on, f, &y);
    return (lam_differences){y.pair[FIRST_TWO], jumps, on.bends};
}

lam_value lam_second_differences(lam_graph *g, lam_weighting f, lam_value w)
{
    grid on = grid_of(g, w, 3);
    table y = evaluate(&on, f, 3);
    join_pieces(&on, f, &y);
    return y.triple;
}

/* A function that is finite at 0 may get there by an infinite step, as exp(-1 / w) does. The rules
 * then give no number, and the definition is taken. */
lam_value lam_differences_from_zero(lam_graph *g, lam_weighting f, lam_value w)
{
    grid on = {g, 2, {lam_node_fill(g, lam_value_type(g, w), 0), w}, LAM_NO_VALUE};
    const table y = evaluate(&on, f, 1);
    if (is_flat(&y)) return LAM_NO_VALUE;
    const lam_value by_rules = y.pair[FIRST_TWO];
    return where(g, combine(g, LAM_FN_LESS, magnitude(g, by_rules), number(g, w, INFINITY)),
                 by_rules, over(g, minus(g, y.at[1], y.at[0]), w));
}
