/* Reading one sum of a graph as a formula in indices. The reader follows the index k back from the
 * sum, and stops at whatever does not depend on it. Any function here may give up, and then the sum
 * is not recognised. */
#ifndef LAM_OPS_LINALG_SPECTRAL_READER_H
#define LAM_OPS_LINALG_SPECTRAL_READER_H

#include "ops/linalg/spectral/functions.h"

enum { LAM_NO_LABEL = -1, LAM_K = 0, LAM_MOST_LABELS = LAM_MAX_RANK - 4 };

/* start + step * label */
typedef struct lam_index {
    int label;
    int64_t start, step;
} lam_index;

/* value[at[0], at[1], ...], for k from `first` up to `end`. */
typedef struct lam_entry {
    lam_value value;
    const lam_index *at;
    int64_t first, end;
} lam_entry;

typedef struct lam_reader {
    lam_graph *g;
    int steps_left;
    int n_labels;
    int64_t extents[LAM_MOST_LABELS];

    /* The one decomposition whose values k counts, and which of them it takes; or NULL. */
    const lam_node *decomposition;
    const lam_index *spectrum_at;

    /* All the weights so far, as a function of the k-th value and of the `leaves`. It has an arena
     * of its own, where the reader keeps everything. */
    lam_graph body;
    lam_type scalar;
    lam_entry *leaves; /* for the inputs after the first; LAM_NO_VALUE stands for ones */
    struct lam_known_weight *known;
} lam_reader;

/* ---- entries.c ---- */

/* LAM_NO_LABEL if there are too many. */
int lam_new_label(lam_reader *r, int64_t extent);

/* The same entry, of what lies behind any views and conversions. Its value is LAM_NO_VALUE once the
 * reader has gone too far. */
lam_entry lam_resolve_entry(lam_reader *r, lam_entry e);

/* The labels that it depends on, as bits. */
uint32_t lam_entry_labels(const lam_reader *r, lam_entry e);

static inline bool lam_depends_on_k(const lam_reader *r, lam_entry e)
{
    return lam_entry_labels(r, e) & 1 << LAM_K;
}

bool lam_same_index(lam_index a, lam_index b);
bool lam_same_entry(const lam_reader *r, lam_entry a, lam_entry b);

/* The same indices and range, of another value. */
static inline lam_entry lam_entry_of(lam_entry e, lam_value value)
{
    e.value = value;
    return e;
}

/* Whether the entry is the k-th of the one spectrum, given that of `decomposition` at these batch
 * indices and that position. */
bool lam_is_kth(lam_reader *r, const lam_node *decomposition, lam_entry e, lam_index position);

/* An entry of a contraction, or of a syrk: alpha times the sum of its factors' product, plus beta
 * times its addend. */
typedef struct lam_sum_entry {
    lam_contract_attrs attrs;
    lam_value inputs[3];
    lam_entry whole;
    lam_index indices[LAM_CONTRACT_LABELS]; /* by the attributes' labels */
    int n_summed;                           /* whose indices are the caller's to set */
    int32_t summed[LAM_CONTRACT_LABELS];
    int64_t extents[LAM_CONTRACT_LABELS];
} lam_sum_entry;

/* NULL for anything else. A label that a diagonal factor ties to k is k, and is not summed. */
lam_sum_entry *lam_sum_entry_of(lam_reader *r, lam_entry e);
lam_entry lam_factor_of(lam_reader *r, const lam_sum_entry *sum, int side);

/* What one piece of an assembly holds of the entry. The range is empty if it holds none, and the
 * value is LAM_NO_VALUE if that depends on any label but k. */
lam_entry lam_piece_of(lam_reader *r, lam_entry e, const lam_node *assembly, size_t piece);

/* diagonals.c. Whether x is plainly zero off the diagonal of two of its axes. */
bool lam_is_diagonal(const lam_graph *g, lam_value x, int rows, int cols);

/* ---- weights.c. A weight is a value of the reader's body, or LAM_NO_VALUE on giving up. ---- */

/* Of an entry that depends on k only through the k-th value and through constants. */
lam_value lam_weight_of(lam_reader *r, lam_entry e);

/* Likewise, of the real plane of a complex entry, or of its imaginary one. */
lam_value lam_weight_of_plane(lam_reader *r, lam_entry e, bool is_imaginary);

lam_value lam_weight_number(lam_reader *r, double number);
/* 1 for k in the entry's range, and 0 outside. */
lam_value lam_weight_in_range(lam_reader *r, lam_entry e);
lam_value lam_weight_map(lam_reader *r, lam_function function, const lam_value *args);

/* ---- terms.c ---- */

enum { LAM_MOST_FACTORS = 8 };

/* One entry of a k-th vector. */
typedef struct lam_vector_entry {
    bool is_right, is_conjugate;
    lam_index row;
} lam_vector_entry;

/* A product, summed over some labels. */
typedef struct lam_monomial {
    double alpha;
    lam_value weight; /* LAM_NO_VALUE for 1 */
    int n_vectors, n_factors;
    lam_vector_entry vectors[2];
    lam_entry factors[LAM_MOST_FACTORS]; /* which do not depend on k */
    uint32_t guards; /* as bits, the factors that are conditions: where one is 0, so is the term */
    uint32_t summed;
    bool is_imaginary; /* it has a factor of i */
} lam_monomial;

/* A sum of them. Without `terms`, the reader has given up. */
typedef struct lam_polynomial {
    lam_monomial *terms;
    int count;
} lam_polynomial;

/* The product of a sum's factors, with a new label for each summed index that has none. */
lam_polynomial lam_terms_of_product(lam_reader *r, lam_sum_entry *sum);

/* ---- loops.c ---- */

/* The same loop again, with a body that knows a decomposition whose vectors it shares. Gives its
 * results; or NULL if there is none. */
const lam_value *lam_loop_with_spectra(lam_graph *g, const lam_node *loop);

/* ---- stand_in.c ---- */

/* Adds the nodes for the sum of a term over k. The result has that type, and its axes have those
 * labels. LAM_NO_VALUE if it has only one vector, or would be far more work than it was. */
lam_value lam_node_term(lam_reader *r, const lam_monomial *term, const lam_type *type,
                        const lam_term *labels);

#endif
