/* A mock of NVIDIA's driver, with two GPUs. It runs no kernel. It keeps the books on memory,
 * streams and graphs, so that the plug-in's use of them can be tested anywhere. */
#ifndef LAMINA_TESTS_MOCK_DRIVER_H
#define LAMINA_TESTS_MOCK_DRIVER_H

#include <stdbool.h>
#include <stddef.h>

#include "lamina/base.h"

enum { MOCK_MOST_OBJECTS = 8 };

typedef struct mock_graph {
    unsigned id;
    int n_objects;
    struct mock_object *objects[MOCK_MOST_OBJECTS];
} mock_graph;

/* Its address is a stream's handle. */
typedef struct mock_stream {
    mock_graph *capturing; /* or NULL */
    bool is_busy;          /* until it is waited for */
} mock_stream;

typedef struct mock_driver {
    int architecture;
    int modules;  /* that are loaded */
    size_t bytes; /* that are allocated */
    /* Or NULL. A copy fails while it is busy. Freeing waits for it, except for a pool's memory. */
    mock_stream *awaited;
} mock_driver;

LAM_API mock_driver *the_mock_driver(void);
LAM_API bool mock_is_allocated(const void *memory);
LAM_API void mock_destroy_graph(mock_graph *graph);

#endif
