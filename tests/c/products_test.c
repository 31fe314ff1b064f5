/* Random contractions against plain loops. The entries are small integers, so sums are exact. */
#include "samples.h"

enum { A, B, OUT, TENSORS, MOST_LABELS = 6, MOST_TERMS = 1 << 18 };

typedef struct contraction {
    int n_labels;
    int64_t extents[MOST_LABELS], labels[TENSORS][MOST_LABELS];
    sample tensors[TENSORS];
} contraction;

static void draw_contraction(contraction *c)
{
    static const int64_t extents[] = {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 48, 65, 130, 601};
    /* A bit for each tensor that has the label. */
    static const int roles[] = {07, 05, 05, 05, 06, 06, 06, 03, 03, 03, 01};
    static const lam_dtype dtypes[] = {LAM_FLOAT32,  LAM_FLOAT32,   LAM_FLOAT32,    LAM_FLOAT64,
                                       LAM_FLOAT64,  LAM_COMPLEX64, LAM_COMPLEX128, LAM_FLOAT16,
                                       LAM_BFLOAT16, LAM_INT8,      LAM_INT16,      LAM_INT32,
                                       LAM_INT64};
    int ranks[TENSORS] = {0};
    int64_t shapes[TENSORS][MOST_LABELS], terms = 1;
    c->n_labels = 1 + below(MOST_LABELS);
    for (int label = 0; label < c->n_labels; label++) {
        do c->extents[label] = ONE_OF(extents);
        while (terms * c->extents[label] > MOST_TERMS);
        terms *= c->extents[label];
        const int role = ONE_OF(roles);
        for (int t = 0; t < TENSORS; t++) {
            if (!(role >> t & 1)) continue;
            c->labels[t][ranks[t]] = label;
            shapes[t][ranks[t]++] = c->extents[label];
        }
    }
    const lam_dtype a = ONE_OF(dtypes), b = below(5) ? a : ONE_OF(dtypes);
    for (int t = 0; t < TENSORS; t++) {
        const lam_dtype dtype = t == A ? a : t == B ? b : lam_dtype_promote(a, b);
        const sample *s = &c->tensors[t];
        c->tensors[t] = sample_of(dtype, ranks[t], shapes[t]);
        for (int64_t i = elements_of(&s->tensor); i--;) {
            const int draw = below(15);
            set_nth(s, i, draw % 5 - 2 + (draw % 3 - 1) * I);
        }
    }
}

/* Adds alpha times the product to the row-major `sums`. */
static void add_product(const contraction *c, double alpha, double complex *sums)
{
    const lam_tensor *out = &c->tensors[OUT].tensor;
    const lam_tensor dense = lam_tensor_of(sums, LAM_COMPLEX128, out->rank, out->shape);
    const lam_tensor *tensors[] = {&c->tensors[A].tensor, &c->tensors[B].tensor, &dense};
    int64_t steps[TENSORS][MOST_LABELS] = {{0}}, index[MOST_LABELS] = {0}, at[TENSORS] = {0};
    for (int t = 0; t < TENSORS; t++)
        for (int axis = 0; axis < tensors[t]->rank; axis++)
            steps[t][c->labels[t][axis]] = tensors[t]->strides[axis];

    for (int label = 0; label < c->n_labels;) {
        sums[at[OUT]] += alpha * read_at(tensors[A], at[A]) * read_at(tensors[B], at[B]);
        for (label = 0; label < c->n_labels; label++) {
            const int64_t move = index[label] + 1 < c->extents[label] ? 1 : -index[label];
            index[label] += move;
            for (int t = 0; t < TENSORS; t++) at[t] += move * steps[t][label];
            if (move == 1) break;
        }
    }
}

static bool matches_plain_loops(lam_context *ctx)
{
    contraction c;
    draw_contraction(&c);
    const lam_tensor *a = &c.tensors[A].tensor, *b = &c.tensors[B].tensor,
                     *out = &c.tensors[OUT].tensor;
    const double alpha = below(2) ? 1 : -2, beta = below(3) - 1;
    const int64_t count = elements_of(out);
    double complex *sums = malloc(count * sizeof *sums), room;
    for (int64_t i = 0; i < count; i++) sums[i] = beta * read_at(out, offset_of(out, i));
    add_product(&c, alpha, sums);

    int64_t labels[2 * MOST_LABELS];
    memcpy(labels, c.labels[A], a->rank * sizeof *labels);
    memcpy(labels + a->rank, c.labels[B], b->rank * sizeof *labels);
    bool holds = lam_einsum_labels(ctx, alpha, labels, c.labels[OUT], 2,
                                   (const lam_tensor *[]){a, b}, beta, out, 0) == LAM_OK;
    const lam_tensor rounded = {.data = &room, .dtype = out->dtype};
    for (int64_t i = 0; holds && i < count; i++) {
        write_at(&rounded, 0, sums[i]);
        holds = read_at(out, offset_of(out, i)) == read_at(&rounded, 0);
    }
    free(sums);
    free_samples(TENSORS, c.tensors);
    return holds;
}

int main(void)
{
    return run_cases(400, matches_plain_loops);
}
