/* Compiles a region's routines, and puts them in memory that can be run. */
#include "cpu/region/jit/jit.h"

#include <string.h>
#include <sys/mman.h>

#include "core/arith.h"
#include "core/float_mode.h"
#include "cpu/region/jit/emit.h"
#include "cpu/region/jit/grouping.h"
#include "kernel_ir/builder.h"

/* The routines for one kind of strip, by the instruction that begins each. */
typedef struct routine_table {
    lam_routine *routines;
    int32_t *starts; /* in the code */
    bool takes_moves;
} routine_table;

typedef struct compiler {
    lam_region region;
    lam_translator translator;
    lam_emitter emitter;
    routine_table in_any_strip, in_regular_strips;
    int32_t most_codes;
} compiler;

static int32_t end_of_chain(const lam_region *region, int32_t i)
{
    for (i++; i < region->n_instructions && region->instructions[i].continues_chain;) i++;
    return i;
}

/* Of the routine that begins at `first`; or `first` itself, if none does. */
static int32_t end_of_routine(const compiler *c, const routine_table *table, int32_t first,
                              int32_t last)
{
    const lam_instruction *instructions = c->region.instructions;
    const lam_translator *t = &c->translator;
    int32_t i = first;
    while (table->takes_moves && i < last && lam_can_translate_move(t, &instructions[i])) i++;
    if (i == last || !instructions[i].is_unrolled) return first;
    i = end_of_chain(&c->region, i);
    while (table->takes_moves && i < last && lam_sends_out(&instructions[i]) &&
           lam_can_translate_move(t, &instructions[i]))
        i++;
    return i;
}

static void compile_routine(compiler *c, const routine_table *table, int32_t first, int32_t end)
{
    lam_translator *t = &c->translator;
    const lam_instruction *instructions = c->region.instructions;
    lam_begin_routine(&t->unroller);
    t->n_accesses = t->n_codes = 0;
    t->accesses = NULL;
    for (const lam_instruction *in = instructions + first; in < instructions + end; in++)
        (in->is_unrolled ? lam_translate : lam_translate_move)(t, in);
    if (instructions[first].section == LAM_COMMON) return;

    int32_t n_outputs;
    const lam_scalar_output *outputs = lam_outputs_of_routine(&t->unroller, end, &n_outputs);
    table->starts[first] = c->emitter.as.size;
    table->routines[first] = (lam_routine){.n_instructions = end - first, .n_codes = t->n_codes};
    c->most_codes = (int32_t)lam_max(c->most_codes, t->n_codes);
    if (!t->unroller.code.failed) lam_emit_routine(&c->emitter, t, outputs, n_outputs);
}

/* The common section runs seldom, so it is unrolled only to learn its constants. */
static bool compile_table(compiler *c, lam_arena *arena, routine_table *table)
{
    const int32_t count = c->region.n_instructions;
    lam_unroller *u = &c->translator.unroller;
    table->routines = lam_arena_take(arena, count, sizeof *table->routines);
    table->starts = lam_arena_take(u->code.arena, count, sizeof *table->starts);
    if (!table->routines || !table->starts) return false;
    for (int32_t i = 0; i < count; i++) lam_pass_over(u, &c->region.instructions[i]);
    for (lam_section section = 0; section < LAM_SECTIONS; section++) {
        const int32_t last = c->region.section_starts[section + 1];
        lam_enter_section(u, section);
        for (int32_t i = c->region.section_starts[section], end; i < last; i = end) {
            end = end_of_routine(c, section == LAM_COMMON ? &c->in_any_strip : table, i, last);
            if (end > i)
                compile_routine(c, table, i, end);
            else
                lam_pass_over(u, &c->region.instructions[end++]);
        }
    }
    return !u->code.failed && !c->emitter.as.failed;
}

static void fill_pool(const compiler *c, char *pool)
{
    const lam_emitter *e = &c->emitter;
    const int size = lam_facts(c->region.dtype)->size;
    for (int32_t lane = 0; lane < e->n_constants; lane++) {
        const double number = c->translator.unroller.code.nodes[e->constants[lane]].number;
        const float narrow = (float)number;
        for (int at = 0; at < e->as.lane_bytes; at += size, pool += size)
            memcpy(pool, e->as.is_double ? (const void *)&number : &narrow, size);
    }
}

static void unmap(void *memory, size_t bytes)
{
    munmap(memory, bytes);
}

/* The constants, and then the code. It is never writable and executable at once. NULL if the system
 * refuses. */
static char *map_code(const compiler *c, size_t code_at, size_t bytes)
{
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return NULL;
    fill_pool(c, memory);
    memcpy(memory + code_at, c->emitter.as.bytes, c->emitter.as.size);
    if (mprotect(memory, bytes, PROT_READ | PROT_EXEC) == 0) return memory;
    unmap(memory, bytes);
    return NULL;
}

static bool finish_routine(lam_arena *arena, lam_routine *routine, const lam_instruction *first,
                           const char *code)
{
    memcpy(&routine->run, &code, sizeof code); /* as POSIX allows, and no cast does */
    int32_t *outward = NULL;
    for (int32_t i = 0; i < routine->n_instructions; i++) {
        if (first[i].is_unrolled && !lam_gives_codes(&first[i])) continue;
        outward = lam_arena_grow(arena, outward, routine->n_outward, sizeof *outward);
        if (!outward) return false;
        outward[routine->n_outward++] = i;
    }
    routine->outward = outward;
    return true;
}

static bool finish_table(lam_arena *arena, const lam_region *region, const routine_table *table,
                         const char *code)
{
    for (int32_t i = 0; table->routines && i < region->n_instructions; i++)
        if (table->routines[i].n_instructions &&
            !finish_routine(arena, &table->routines[i], &region->instructions[i],
                            code + table->starts[i]))
            return false;
    return true;
}

static lam_status install(lam_arena *arena, const compiler *c, lam_region *region,
                          lam_routines *routines)
{
    /* A sanitizer may read just before a function, so the code never starts a page. */
    const size_t code_at =
        lam_round_up((c->emitter.n_constants + 1L) * c->emitter.as.lane_bytes, LAM_CACHE_LINE);
    const size_t bytes = code_at + c->emitter.as.size;
    char *memory = map_code(c, code_at, bytes);
    if (!memory) return LAM_OK;
    if (!lam_arena_adopt(arena, memory, bytes, unmap)) return LAM_ERR_NOMEM;
    if (!finish_table(arena, &c->region, &c->in_any_strip, memory + code_at) ||
        !finish_table(arena, &c->region, &c->in_regular_strips, memory + code_at))
        return LAM_ERR_NOMEM;
    *routines = (lam_routines){c->in_any_strip.routines,
                               c->in_regular_strips.routines,
                               memory,
                               c->emitter.n_spills,
                               c->most_codes,
                               c->translator.spans_rows};
    memcpy(region->values, c->region.values, region->n_values * sizeof *region->values);
    memcpy(region->instructions, c->region.instructions,
           region->n_instructions * sizeof *region->instructions);
    for (int32_t i = 0; i < region->section_starts[LAM_BEFORE_LOOP]; i++)
        region->instructions[i].is_unrolled = false;
    region->tile_size = c->region.tile_size;
    region->common_size = c->region.common_size;
    return LAM_OK;
}

static bool is_all_regular(const lam_region *region, int width)
{
    return region->batch_rank == 1 && region->batch_shape[0] % width == 0 && !region->stops;
}

static lam_status compile(lam_arena *arena, lam_arena *scratch, const lam_lanes *lanes,
                          const lam_translator *how, lam_region *region, lam_routines *routines)
{
    compiler c = {*region, *how, .in_regular_strips.takes_moves = true};
    bool any = false;
    lam_status status = lam_region_detach(scratch, &c.region);
    if (status == LAM_OK) status = lam_group_routines(scratch, &c.region, how, &any);
    const int lane_bytes = lanes->width * lam_facts(region->dtype)->size;
    if (status != LAM_OK || !any || c.region.tile_size > INT32_MAX / lane_bytes) return status;

    c.emitter = (lam_emitter){{scratch, lane_bytes, .is_double = region->dtype == LAM_FLOAT64},
                              &c.region,
                              .functions = lanes->functions};
    if (!lam_begin_unrolling(&c.translator.unroller, scratch, &c.region) ||
        (!is_all_regular(region, lanes->width) && !compile_table(&c, arena, &c.in_any_strip)) ||
        !compile_table(&c, arena, &c.in_regular_strips))
        return LAM_ERR_NOMEM;
    return install(arena, &c, region, routines);
}

lam_status lam_compile_routines(lam_arena *arena, const lam_lanes *lanes, lam_region *region,
                                lam_routines *routines)
{
    const double trips = (double)lam_region_batch(region) * (double)lam_max(region->iterations, 1);
    const lam_translator how = {{.block_size = LAM_UNROLLED_BLOCK},
                                lanes->width,
                                trips < LAM_LONG_UNROLLED_BATCH ? lam_limits_of_short_batches
                                                                : lam_limits_of_long_batches,
                                .spans_rows = routines->spans_rows};
    if (!lanes->functions || !lam_may_have_routines(region, &how)) return LAM_OK;
    lam_arena scratch = {.ctx = arena->ctx};
    const lam_float_mode mode = lam_enter_float_mode(false); /* for folding constants */
    const lam_status status = compile(arena, &scratch, lanes, &how, region, routines);
    lam_restore_float_mode(mode);
    lam_arena_free(&scratch);
    return status;
}
