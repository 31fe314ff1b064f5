#include "core/format.h"

#include <stdlib.h>
#include <string.h>

lam_format_piece lam_read_format(lam_format_reader *r)
{
    const char first = *r->rest;
    if (!first) return (lam_format_piece){.kind = LAM_FORMAT_END};
    const int is_brace = first == '{' || first == '}';
    if (!is_brace || r->rest[1] == first) {
        r->rest += 1 + is_brace;
        return (lam_format_piece){LAM_FORMAT_CHARACTER, .character = first};
    }

    const char *number = r->rest + 1, *end = number + strspn(number, "0123456789");
    const size_t value = end > number ? strtoul(number, NULL, 10) : r->n_unnumbered++;
    if (*end == ':' || *end == '!') end += strcspn(end, "{}");
    if (first != '{' || *end != '}') return (lam_format_piece){.kind = LAM_FORMAT_MALFORMED};
    r->rest = end + 1;
    return (lam_format_piece){LAM_FORMAT_FIELD, .value = value};
}
