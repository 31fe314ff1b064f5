/* The key of an eager call. It is built on every call, so it touches no more than it must. */
#include <string.h>

#include "api/eager.h"
#include "core/context.h"
#include "lamina/products.h"
#include "ops/primitives.h"

enum { MOST_LIST_ITEMS = LAM_MAX_OPERANDS * LAM_MAX_RANK };

static uint64_t class_of(double scalar)
{
    return scalar == 0 ? 0 : scalar == 1 ? 1 : lam_is_whole(scalar) ? 2 : 3;
}

lam_status lam_measure_param(lam_context *ctx, const lam_param_info *info, lam_param param,
                             size_t *bytes)
{
    *bytes = 0;
    if (info->kind == LAM_PARAM_TEXT) {
        if (!param.text) return lam_fail(ctx, LAM_ERR_ARGUMENT, "the %s is missing", info->name);
        *bytes = strnlen(param.text, LAM_MAX_EQUATION_LENGTH + 1);
        if (*bytes > LAM_MAX_EQUATION_LENGTH)
            return lam_fail(ctx, LAM_ERR_LIMIT, "the %s is longer than %d characters", info->name,
                            LAM_MAX_EQUATION_LENGTH);
    } else if (info->kind == LAM_PARAM_LIST) {
        if (!param.list.items && param.list.count)
            return lam_fail(ctx, LAM_ERR_ARGUMENT, "%s is NULL", info->name);
        if (param.list.count > MOST_LIST_ITEMS)
            return lam_fail(ctx, LAM_ERR_LIMIT, "%s has more than %d items", info->name,
                            MOST_LIST_ITEMS);
        *bytes = param.list.count * sizeof *param.list.items;
    }
    return LAM_OK;
}

static uint64_t *write_param(uint64_t *word, lam_param_kind kind, lam_param param, size_t bytes)
{
    if (kind != LAM_PARAM_TEXT && kind != LAM_PARAM_LIST) {
        *word++ = (uint64_t)param.integer; /* or the bits of a real */
        return word;
    }
    const void *data = kind == LAM_PARAM_TEXT ? (const void *)param.text : param.list.items;
    *word++ = bytes << 1 | (data != NULL);
    if (bytes == 0) return word;
    word[(bytes - 1) / sizeof *word] = 0;
    memcpy(word, data, bytes);
    return word + (bytes - 1) / sizeof *word + 1;
}

lam_status lam_request_key(lam_context *ctx, const lam_request *request, lam_key *key,
                           lam_call_room *room)
{
    enum { HEADER_WORDS = 3, TENSOR_WORDS = 1 + 2 * LAM_MAX_RANK };
    const lam_op *op = &request->op->about;
    size_t n_tensors = request->n_inputs + request->n_outputs, bytes[LAM_MAX_PARAMS],
           n_params = op->n_params;
    size_t most_words = HEADER_WORDS + n_tensors * TENSOR_WORDS;
    for (size_t p = 0; p < n_params; p++) {
        lam_status status = lam_measure_param(ctx, &op->params[p], request->params[p], &bytes[p]);
        if (status != LAM_OK) return status;
        most_words += 2 + bytes[p] / sizeof(uint64_t);
    }
    lam_status status = lam_cache_reserve(ctx, most_words, n_tensors + 1, room);
    if (status != LAM_OK) return status;

    lam_device device = request->inputs[0]->device;
    uint64_t *word = room->words;
    *word++ = (uintptr_t)op;
    *word++ = lam_settings_word(lam_refresh_settings(ctx)) | request->n_outputs << 8 |
              class_of(request->beta);
    *word++ = request->n_inputs << 40 | (uint64_t)device.kind << 32 | (uint32_t)device.index;
    for (size_t p = 0; p < n_params; p++) {
        const lam_param_kind kind = op->params[p].kind;
        if (kind == LAM_PARAM_REAL && !request->op->has_fixed_reals)
            *word++ = class_of(request->params[p].real);
        else
            word = write_param(word, kind, request->params[p], bytes[p]);
    }

    for (size_t i = 0; i < n_tensors; i++) {
        const lam_tensor *t = lam_request_tensor(request, i);
        uint64_t overlaps = 0;
        for (size_t out = 0; out < request->n_outputs && i < request->n_inputs; out++)
            overlaps = overlaps << 2 | lam_overlap_of(t, request->outputs[out]);
        *word++ = overlaps << 16 | t->dtype << 8 | t->rank;
        for (int axis = 0; axis < t->rank; axis++) {
            *word++ = t->shape[axis];
            if (request->n_outputs) *word++ = t->strides[axis];
        }
    }

    *key = lam_key_of(room->words, word - room->words);
    return LAM_OK;
}
