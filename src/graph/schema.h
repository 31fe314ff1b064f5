/* The schema of an operation: the name and the type of each attribute of its nodes. Code that
 * compares or prints nodes reads it, and so needs to know no operation.
 *
 * A public operation's attributes are its parameters, each in a lam_attr. Any other row may keep
 * them in a struct of its own, and then lists that struct's members as fields. */
#ifndef LAM_GRAPH_SCHEMA_H
#define LAM_GRAPH_SCHEMA_H

#include <stddef.h>

#include "core/arith.h"
#include "graph/graph.h"

typedef enum lam_field_kind {
    LAM_FIELD_INTEGER, /* of 1, 4 or 8 bytes: read it with lam_field_integer */
    LAM_FIELD_DOUBLE,
    LAM_FIELD_SCALAR,  /* a lam_scalar */
    LAM_FIELD_TEXT,    /* a const char * */
    LAM_FIELD_LIST,    /* a lam_list */
    LAM_FIELD_TYPE,    /* a lam_type */
    LAM_FIELD_BODY,    /* a const lam_graph *, which may be NULL */
    LAM_FIELD_POINTER, /* to anything else; two are equal if their addresses are */
} lam_field_kind;

/* The value that an array has one item for each axis of. */
typedef enum lam_axes_of {
    LAM_NOT_BY_AXIS,
    LAM_AXES_OF_RESULT,
    LAM_AXES_OF_FIRST_INPUT,
    LAM_AXES_OF_SECOND_INPUT,
} lam_axes_of;

/* One attribute: `count` items of `size` bytes, `stride` bytes apart. */
typedef struct lam_field {
    const char *name;
    lam_field_kind kind;
    int count;
    size_t offset, size, stride;
    lam_axes_of axes_of;                   /* if set, the items past that value's rank are 0 */
    const char *(*name_of)(int64_t value); /* for an enumeration; or NULL */
} lam_field;

/* Every member of the struct must be a field, or nodes that differ in it are taken to be equal.
 * tests/python/test_schemas.py holds each schema to that. */
typedef struct lam_schema {
    size_t size;
    const lam_field *fields;
    size_t n_fields;
} lam_schema;

/* Of a row whose one attribute is a lam_type. */
extern const lam_schema lam_type_schema;

/* How many bytes a node's attributes take. */
size_t lam_attrs_size(const lam_rules *op);

size_t lam_field_count(const lam_rules *op);
lam_field lam_field_at(const lam_rules *op, size_t index);

/* How many of a field's items mean something in this node. */
int lam_field_length(const lam_graph *g, const lam_node *node, const lam_field *field);

static inline const void *lam_field_item(const lam_node *node, const lam_field *field, int item)
{
    return (const char *)node->attrs + field->offset + item * field->stride;
}

int64_t lam_field_integer(const lam_node *node, const lam_field *field, int item);

/* ---- For writing schemas. A field's kind follows from its member's C type. ---- */

/* clang-format off */
#define LAM_KIND_OF(member) _Generic((member),                                                     \
    bool: LAM_FIELD_INTEGER, int32_t: LAM_FIELD_INTEGER,                                           \
    uint32_t: LAM_FIELD_INTEGER, int64_t: LAM_FIELD_INTEGER,                                       \
    double: LAM_FIELD_DOUBLE, lam_scalar: LAM_FIELD_SCALAR, lam_type: LAM_FIELD_TYPE,              \
    lam_list: LAM_FIELD_LIST,                                                                      \
    const char *: LAM_FIELD_TEXT, const lam_graph *: LAM_FIELD_BODY, default: LAM_FIELD_POINTER)
/* clang-format on */

/* `count_` items of a struct `type`, of which `first` is the first. */
#define LAM_ITEMS(name_, type, first, count_, stride_)                                             \
    .name = (name_), .kind = LAM_KIND_OF(((type *)0)->first), .offset = offsetof(type, first),     \
    .size = sizeof(__typeof__(((type *)0)->first)), .count = (count_), .stride = (stride_)
#define LAM_FIELD(name, type, member) LAM_ITEMS(name, type, member, 1, 0)
#define LAM_BY_AXIS(name, type, first, value)                                                      \
    LAM_ITEMS(name, type, first, LAM_MAX_RANK, sizeof((type *)0)->first), .axes_of = (value)
/* A member that follows from the node's inputs or its other members. It has no items to read. */
#define LAM_IMPLIED(type, member)                                                                  \
    .name = #member, .kind = LAM_FIELD_POINTER, .offset = offsetof(type, member), .count = 0

/* In a row. */
#define LAM_SCHEMA(type, fields)                                                                   \
    .schema = (&(const lam_schema){sizeof(type), fields, LAM_COUNT(fields)})

#endif
