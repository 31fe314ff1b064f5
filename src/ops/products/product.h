/* What all products share. Each says only how its axes are labelled; the shape rule and the
 * expansion into pairwise contractions follow from that. */
#ifndef LAM_OPS_PRODUCTS_PRODUCT_H
#define LAM_OPS_PRODUCTS_PRODUCT_H

#include "ops/primitives.h"
#include "ops/shapes.h"

typedef struct lam_product {
    lam_network network; /* a term for each of the node's inputs */
    size_t n_factors;    /* all the inputs, or all but a last one that is added */
    lam_scalar alpha, beta;
    bool conjugate_a;
    bool flattens; /* the factors are flattened first, and labelled as vectors */
} lam_product;

/* A product row's `detail`. `describe` gets a product with its types set, every input a factor and
 * every term empty. */
typedef struct lam_product_rule {
    lam_status (*describe)(lam_graph *g, const lam_node *node, lam_product *product);
} lam_product_rule;

lam_status lam_product_infer(lam_graph *g, const lam_node *node, lam_type *results);
void lam_product_relate(struct lam_relation *r);
void lam_product_expand(lam_graph *g, const lam_node *node, lam_value *results);

/* The rules of a product's row. */
#define LAM_PRODUCT_RULES(describe)                                                                \
    .infer = lam_product_infer, .relate = lam_product_relate, .expand = lam_product_expand,        \
    .sizes_integers = true, .detail = (&(const lam_product_rule){describe})

#endif
