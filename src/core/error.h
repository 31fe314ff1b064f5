/* Error messages. */
#ifndef LAM_CORE_ERROR_H
#define LAM_CORE_ERROR_H

#include "lamina/context.h"

enum { LAM_MESSAGE_SIZE = 1024 };

/* Sets the context's message, after the name of the running operation. */
void lam_set_message(lam_context *ctx, const char *format, ...)
    __attribute__((cold, format(printf, 2, 3)));

/* Sets the message and gives `status`. As a macro, it lets compilers see which status that is. */
#define lam_fail(ctx, status, ...) (lam_set_message(ctx, __VA_ARGS__), (status))

/* A phrase for a message, returned by value so that a call can stand in an argument list. */
typedef struct lam_phrase {
    char text[200];
} lam_phrase;

/* "(5, 3)", "(5,)" or "()"; cut short with "..." if need be. */
lam_phrase lam_shape_phrase(int rank, const int64_t *shape);
/* "cpu" or "cuda:0". */
lam_phrase lam_device_phrase(lam_device device);

/* For anything with a rank and a shape. */
#define LAM_SHAPE_TEXT(x) lam_shape_phrase((x)->rank, (x)->shape).text

#endif
