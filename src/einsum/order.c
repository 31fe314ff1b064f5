#include "einsum/order.h"

#include <math.h>
#include <string.h>

#include "core/arith.h"
#include "core/error.h"

/* A network on its way to a single tensor. Sizes are doubles: a bad order's overflow any integer.
 */
typedef struct state {
    const lam_network *network;
    int32_t n_operands, n_tensors;
    lam_term *terms;  /* by tensor */
    double *sizes;    /* by tensor; 0 once it has been consumed */
    int32_t *holders; /* by label: how many live tensors have it, counting the output as one */
    lam_pair *pairs;
    double cost; /* multiplications so far; infinite once a result is past the rank limit */
} state;

static void restart(state *s, const lam_term *indices)
{
    s->n_tensors = s->n_operands;
    s->cost = 0;
    memset(s->holders, 0, s->network->n_labels * sizeof *s->holders);
    for (int i = 0; i < s->network->output.rank; i++) s->holders[s->network->output.label[i]]++;
    for (int32_t t = 0; t < s->n_operands; t++) {
        s->terms[t] = indices[t];
        s->sizes[t] = 1;
        for (int i = 0; i < indices[t].rank; i++) {
            s->holders[indices[t].label[i]]++;
            s->sizes[t] *= (double)s->network->extents[indices[t].label[i]];
        }
    }
}

/* Contracts two live tensors, and returns the number of the result. */
static int32_t contract(state *s, int32_t a, int32_t b)
{
    const lam_term *first = &s->terms[a], *second = &s->terms[b];
    const struct {
        const lam_term *from, *other;
        bool shared;
    } groups[] = {{first, second, true}, {first, second, false}, {second, first, false}};

    lam_term result = {0};
    double size = 1, work = 1;
    for (size_t g = 0; g < LAM_COUNT(groups); g++) {
        for (int i = 0; i < groups[g].from->rank; i++) {
            int32_t label = groups[g].from->label[i];
            if ((lam_term_find(groups[g].other, label) >= 0) != groups[g].shared) continue;
            work *= (double)s->network->extents[label];
            s->holders[label] -= groups[g].shared ? 2 : 1;
            if (s->holders[label] == 0) continue;
            s->holders[label]++;
            size *= (double)s->network->extents[label];
            if (result.rank < LAM_MAX_RANK)
                result.label[result.rank++] = label;
            else
                work = INFINITY;
        }
    }
    s->cost += work;
    s->sizes[a] = s->sizes[b] = 0;
    s->sizes[s->n_tensors] = size;
    s->terms[s->n_tensors] = result;
    s->pairs[s->n_tensors - s->n_operands] = (lam_pair){{a, b}, result};
    return s->n_tensors++;
}

/* The exact order, by dynamic programming over the subsets of the operands. */

typedef struct subset {
    double size;   /* of the tensor that it contracts to */
    double cost;   /* of the best way there */
    uint32_t half; /* one half of that way's last pair */
} subset;

static int32_t contract_subset(state *s, const subset *subsets, uint32_t set)
{
    if ((set & (set - 1)) == 0) return __builtin_ctz(set);
    int32_t first = contract_subset(s, subsets, subsets[set].half);
    return contract(s, first, contract_subset(s, subsets, set ^ subsets[set].half));
}

static lam_status order_exactly(lam_arena *arena, state *s)
{
    /* Each label as the set of operands that have it, with one more bit for the output. */
    struct edge {
        uint32_t set;
        double extent;
    } *edges = lam_arena_take(arena, s->network->n_labels, sizeof *edges);
    uint32_t all = (1U << s->n_operands) - 1;
    subset *subsets = lam_arena_take(arena, all + 1, sizeof *subsets);
    if (!edges || !subsets) return LAM_ERR_NOMEM;

    int32_t n_edges = 0;
    for (int32_t label = 0; label < s->network->n_labels; label++) {
        if (!s->holders[label]) continue;
        uint32_t set = lam_term_find(&s->network->output, label) >= 0 ? all + 1 : 0;
        for (int32_t t = 0; t < s->n_operands; t++)
            if (lam_term_find(&s->terms[t], label) >= 0) set |= 1U << t;
        edges[n_edges++] = (struct edge){set, (double)s->network->extents[label]};
    }

    for (uint32_t set = 1; set <= all; set++) {
        subset *whole = &subsets[set];
        whole->size = 1;
        for (int32_t e = 0; e < n_edges; e++)
            if ((edges[e].set & set) && (edges[e].set & ~set)) whole->size *= edges[e].extent;

        /* Each partition once: the first half is the one without the highest operand. */
        uint32_t lower = set ^ (1U << (31 - __builtin_clz(set)));
        for (uint32_t half = lower; half; half = (half - 1) & lower) {
            double work = whole->size;
            for (int32_t e = 0; e < n_edges; e++)
                if (!(edges[e].set & ~set) && (edges[e].set & half) && (edges[e].set & ~half))
                    work *= edges[e].extent;
            double cost = subsets[half].cost + subsets[set ^ half].cost + work;
            if (!whole->half || cost < whole->cost) *whole = (subset){whole->size, cost, half};
        }
    }
    contract_subset(s, subsets, all);
    return LAM_OK;
}

/* The greedy order: always take the pair with the lowest score. */

typedef struct candidate {
    int32_t partner; /* an earlier tensor, or -1 */
    bool connected;  /* any pair that shares a label comes before an outer product */
    double score;
} candidate;

static bool is_better(candidate a, candidate b)
{
    if (a.partner < 0 || b.partner < 0) return a.partner >= 0;
    return a.connected != b.connected ? a.connected : a.score < b.score;
}

/* The score is the result's size, less `relief` times the sizes that it replaces. `marks` is all
 * false, before and after. */
static candidate best_partner(const state *s, int32_t tensor, double relief, bool *marks)
{
    const lam_term *own = &s->terms[tensor];
    for (int i = 0; i < own->rank; i++) marks[own->label[i]] = true;

    candidate best = {.partner = -1};
    for (int32_t other = 0; other < tensor; other++) {
        if (s->sizes[other] == 0) continue;
        candidate next = {.partner = other};
        double size = s->sizes[tensor] * s->sizes[other];
        for (int i = 0; i < s->terms[other].rank; i++) {
            int32_t label = s->terms[other].label[i];
            if (!marks[label]) continue;
            double extent = (double)s->network->extents[label];
            size /= s->holders[label] == 2 ? extent * extent : extent;
            next.connected = true;
        }
        next.score = size - relief * (s->sizes[tensor] + s->sizes[other]);
        if (is_better(next, best)) best = next;
    }
    for (int i = 0; i < own->rank; i++) marks[own->label[i]] = false;
    return best;
}

/* Contracting one pair changes no other pair's score, so each tensor's best partner stands until
 * it is consumed; then its score is still a lower bound, and it is renewed only on winning. */
static void run_greedily(state *s, double relief, candidate *best, bool *marks)
{
    for (int32_t t = 0; t < s->n_operands; t++) best[t] = best_partner(s, t, relief, marks);
    while (s->n_tensors < 2 * s->n_operands - 1 && !isinf(s->cost)) {
        int32_t winner = s->n_tensors - 1;
        for (int32_t t = winner - 1; t >= 0; t--)
            if (s->sizes[t] != 0 && !is_better(best[winner], best[t])) winner = t;
        if (s->sizes[best[winner].partner] != 0) winner = contract(s, best[winner].partner, winner);
        best[winner] = best_partner(s, winner, relief, marks);
    }
}

static lam_status order_greedily(lam_arena *arena, state *s, const lam_term *indices)
{
    /* No one weight suits chains, trees and lattices alike. */
    static const double reliefs[] = {1, 0, 0.5, 4};
    lam_pair *chosen = s->pairs;
    s->pairs = lam_arena_take(arena, s->n_operands, sizeof *s->pairs);
    candidate *best = lam_arena_take(arena, 2 * (size_t)s->n_operands, sizeof *best);
    bool *marks = lam_arena_take(arena, s->network->n_labels, sizeof *marks);
    if (!s->pairs || !best || !marks) return LAM_ERR_NOMEM;

    double lowest = INFINITY;
    for (size_t i = 0; i < LAM_COUNT(reliefs); i++) {
        restart(s, indices);
        run_greedily(s, reliefs[i], best, marks);
        if (s->cost >= lowest) continue;
        lowest = s->cost;
        memcpy(chosen, s->pairs, (s->n_operands - 1) * sizeof *chosen);
    }
    s->cost = lowest;
    return LAM_OK;
}

lam_status lam_order_pairs(lam_arena *arena, const lam_network *network, const lam_term *indices,
                           size_t n, lam_pair *pairs)
{
    state s = {
        .network = network,
        .n_operands = (int32_t)n,
        .terms = lam_arena_take(arena, 2 * n, sizeof *s.terms),
        .sizes = lam_arena_take(arena, 2 * n, sizeof *s.sizes),
        .holders = lam_arena_take(arena, network->n_labels, sizeof *s.holders),
        .pairs = pairs,
    };
    if (!s.terms || !s.sizes || !s.holders) return LAM_ERR_NOMEM;
    restart(&s, indices);
    lam_status status =
        n <= LAM_EXACT_ORDER_LIMIT ? order_exactly(arena, &s) : order_greedily(arena, &s, indices);
    if (status == LAM_OK && isinf(s.cost))
        return lam_fail(arena->ctx, LAM_ERR_LIMIT,
                        "found no order that keeps every intermediate within rank %d",
                        LAM_MAX_RANK);
    return status;
}
