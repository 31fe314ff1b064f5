/* A context's settings, by name. */
#include <string.h>

#include "core/context.h"
#include "core/error.h"
#include "core/platform.h"

/* In the order of their enums. */
static const char *const engines[] = {"auto", "own", "blas", NULL};
static const char *const isas[] = {"portable", "neon", "avx2", "avx512", NULL};
static const char *const precisions[] = {"exact", "tf32", "split", NULL};
static const char *const strategies[] = {"auto", "gemm", "permute", "tiles", "strided", NULL};
static const char *const switches[] = {"off", "on", NULL};
static const char *const treatments[] = {"keep", "flush", NULL};
static const char *const checkpointings[] = {"auto", "always", "never", NULL};

static int index_of(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (strcmp(names[i], name) == 0) return i;
    return -1;
}

static lam_status refuse_value(lam_context *ctx, const char *name, const char *value,
                               const char *choices)
{
    return lam_fail(ctx, LAM_ERR_ARGUMENT, "%s must be %s, not '%.40s'", name, choices, value);
}

static lam_status set_engine(lam_context *ctx, const char *value)
{
    int engine = index_of(engines, value);
    if (engine < 0) return refuse_value(ctx, "engine", value, "auto, own or blas");
    if (engine == LAM_ENGINE_BLAS && !lam_cpu_has_blas())
        return lam_fail(ctx, LAM_ERR_UNAVAILABLE, "engine blas: this build of Lamina has no BLAS");
    ctx->settings.engine = engine;
    return LAM_OK;
}

static lam_status set_isa(lam_context *ctx, const char *value)
{
    int isa = index_of(isas, value);
    if (strcmp(value, "auto") == 0)
        for (isa = LAM_ISA_AVX512; isa > LAM_ISA_PORTABLE && !lam_cpu_has_isa(isa);) isa--;
    if (isa < 0) return refuse_value(ctx, "isa", value, "auto, portable, avx2, avx512 or neon");
    if (!lam_cpu_has_isa(isa))
        return lam_fail(ctx, LAM_ERR_UNAVAILABLE, "isa %s is not available on this processor",
                        value);
    ctx->settings.isa = isa;
    return LAM_OK;
}

static lam_status set_precision(lam_context *ctx, const char *value)
{
    int precision = index_of(precisions, value);
    if (precision < 0) return refuse_value(ctx, "precision", value, "exact, tf32 or split");
    ctx->settings.precision = precision;
    return LAM_OK;
}

static lam_status set_strategy(lam_context *ctx, const char *value)
{
    int strategy = index_of(strategies, value);
    if (strategy < 0)
        return refuse_value(ctx, "strategy", value, "auto, gemm, permute, tiles or strided");
    ctx->settings.strategy = strategy;
    return LAM_OK;
}

static lam_status set_switch(lam_context *ctx, const char *name, const char *value, bool *setting)
{
    int on = index_of(switches, value);
    if (on < 0) return refuse_value(ctx, name, value, "on or off");
    *setting = on;
    return LAM_OK;
}

static lam_status set_subnormals(lam_context *ctx, const char *value)
{
    int flushes = index_of(treatments, value);
    if (flushes < 0) return refuse_value(ctx, "subnormals", value, "keep or flush");
    ctx->settings.flushes_subnormals = flushes;
    return LAM_OK;
}

static lam_status set_checkpointing(lam_context *ctx, const char *value)
{
    int checkpointing = index_of(checkpointings, value);
    if (checkpointing < 0) return refuse_value(ctx, "checkpoint", value, "auto, always or never");
    ctx->settings.checkpointing = checkpointing;
    return LAM_OK;
}

static lam_status set_nan_search(lam_context *ctx, const char *value)
{
    bool is_on = false;
    const lam_status status = set_switch(ctx, "debug_nans", value, &is_on);
    if (status == LAM_OK) ctx->settings.nan_search = is_on ? LAM_NANS_IN_RESULTS : LAM_NANS_NOWHERE;
    return status;
}

lam_status lam_set_option(lam_context *ctx, const char *name, const char *value)
{
    if (!ctx) return LAM_ERR_ARGUMENT;
    if (!name || !value)
        return lam_fail(ctx, LAM_ERR_ARGUMENT, "an option's name or value is NULL");
    if (strcmp(name, "engine") == 0) return set_engine(ctx, value);
    if (strcmp(name, "isa") == 0) return set_isa(ctx, value);
    if (strcmp(name, "precision") == 0) return set_precision(ctx, value);
    if (strcmp(name, "strategy") == 0) return set_strategy(ctx, value);
    if (strcmp(name, "rewrites") == 0) return set_switch(ctx, name, value, &ctx->settings.rewrites);
    if (strcmp(name, "fusion") == 0) return set_switch(ctx, name, value, &ctx->settings.fusion);
    if (strcmp(name, "subnormals") == 0) return set_subnormals(ctx, value);
    if (strcmp(name, "checkpoint") == 0) return set_checkpointing(ctx, value);
    if (strcmp(name, "debug_nans") == 0) return set_nan_search(ctx, value);
    return refuse_value(
        ctx, "an option", name,
        "engine, isa, precision, strategy, rewrites, fusion, subnormals, checkpoint or debug_nans");
}

const char *lam_get_option(const lam_context *ctx, const char *name)
{
    if (!ctx || !name) return NULL;
    if (strcmp(name, "engine") == 0) return engines[ctx->settings.engine];
    if (strcmp(name, "isa") == 0) return isas[ctx->settings.isa];
    if (strcmp(name, "precision") == 0) return precisions[ctx->settings.precision];
    if (strcmp(name, "strategy") == 0) return strategies[ctx->settings.strategy];
    if (strcmp(name, "rewrites") == 0) return switches[ctx->settings.rewrites];
    if (strcmp(name, "fusion") == 0) return switches[ctx->settings.fusion];
    if (strcmp(name, "subnormals") == 0) return treatments[ctx->settings.flushes_subnormals];
    if (strcmp(name, "checkpoint") == 0) return checkpointings[ctx->settings.checkpointing];
    if (strcmp(name, "debug_nans") == 0)
        return switches[ctx->settings.nan_search != LAM_NANS_NOWHERE];
    return NULL;
}

lam_status lam_set_threads(lam_context *ctx, int threads)
{
    if (!ctx) return LAM_ERR_ARGUMENT;
    if (threads < 0 || threads > LAM_MAX_THREADS)
        return lam_fail(ctx, LAM_ERR_ARGUMENT,
                        "threads must be from 1 to %d, or 0 for the default, not %d",
                        LAM_MAX_THREADS, threads);
    ctx->wanted_threads = threads;
    lam_refresh_settings(ctx);
    return LAM_OK;
}

int lam_get_threads(const lam_context *ctx)
{
    return ctx ? (int)lam_min(lam_cpu_usable_threads(ctx->wanted_threads), LAM_MAX_THREADS) : 0;
}

const lam_settings *lam_refresh_settings(lam_context *ctx)
{
    ctx->settings.threads = lam_get_threads(ctx);
    return &ctx->settings;
}
