/* The part of XLA's foreign function interface that Lamina uses, as version 0.3 lays it out. It is
 * declared here so that the build needs no jaxlib; a test compares it with jaxlib's header. */
#ifndef LAMINA_XLA_ABI_H
#define LAMINA_XLA_ABI_H

#include <stddef.h>
#include <stdint.h>

enum { XLA_MAJOR = 0, XLA_MINOR = 3 };
enum { XLA_METADATA = 1 };    /* a type of extension */
enum { XLA_STRING = 4 };      /* a type of attribute */
enum { XLA_INSTANTIATE = 0 }; /* a stage */
enum { XLA_INVALID_ARGUMENT = 3, XLA_NOT_FOUND = 5, XLA_RESOURCE_EXHAUSTED = 8, XLA_INTERNAL = 13 };
enum {
    XLA_PRED = 1,
    XLA_S8 = 2,
    XLA_S16 = 3,
    XLA_S32 = 4,
    XLA_S64 = 5,
    XLA_U8 = 6,
    XLA_U16 = 7,
    XLA_U32 = 8,
    XLA_U64 = 9,
    XLA_F16 = 10,
    XLA_F32 = 11,
    XLA_F64 = 12,
    XLA_C64 = 15,
    XLA_BF16 = 16,
    XLA_C128 = 18,
};

typedef struct xla_error xla_error; /* NULL is success */
typedef struct xla_execution xla_execution;

typedef struct xla_extension {
    size_t struct_size;
    int type;
    struct xla_extension *next;
} xla_extension;

/* Most structs begin so. */
typedef struct xla_header {
    size_t struct_size;
    xla_extension *extension_start;
} xla_header;

typedef struct xla_version {
    xla_header header;
    int major_version, minor_version;
} xla_version;

typedef struct xla_metadata {
    size_t struct_size;
    xla_version api_version;
    uint32_t traits;
} xla_metadata;

typedef struct xla_metadata_extension {
    xla_extension extension_base;
    xla_metadata *metadata;
} xla_metadata_extension;

typedef struct xla_type_info {
    xla_header header;
    void (*deleter)(void *state);
} xla_type_info;

typedef struct xla_buffer {
    xla_header header;
    int dtype;
    void *data;
    int64_t rank, *dims;
} xla_buffer;

typedef struct xla_text {
    const char *ptr;
    size_t len;
} xla_text;

/* A call's arguments, or its results. */
typedef struct xla_buffers {
    xla_header header;
    int64_t size;
    int *types;
    xla_buffer **args;
} xla_buffers;

/* They are sorted by name. */
typedef struct xla_attributes {
    xla_header header;
    int64_t size;
    int *types;
    xla_text **names;
    void **attrs;
} xla_attributes;

typedef struct xla_error_args {
    xla_header header;
    const char *message;
    int errc;
} xla_error_args;

typedef struct xla_state_args {
    xla_header header;
    xla_execution *ctx;
    int stage;
    int64_t *type_id;
    void *state;
} xla_state_args;

typedef struct xla_stream_args {
    xla_header header;
    xla_execution *ctx;
    void *stream;
} xla_stream_args;

typedef struct xla_ordinal_args {
    xla_header header;
    xla_execution *ctx;
    int32_t device_ordinal;
} xla_ordinal_args;

typedef struct xla_api {
    xla_header header;
    xla_version api_version;
    const void *internal_api;
    xla_error *(*create_error)(xla_error_args *);
    void (*unused[3])(void);
    xla_error *(*get_stream)(xla_stream_args *);
    void (*unused_too[2])(void);
    xla_error *(*set_state)(xla_state_args *);
    xla_error *(*get_state)(xla_state_args *);
    void (*unused_still[8])(void);
    xla_error *(*get_ordinal)(xla_ordinal_args *);
} xla_api;

typedef struct xla_frame {
    xla_header header;
    const xla_api *api;
    xla_execution *ctx;
    int stage;
    xla_buffers args, rets;
    xla_attributes attrs;
} xla_frame;

#endif
