/* Compiles a region's routines, and puts them in memory that can be run. */
#include "cpu/region/jit/jit.h"

#include <string.h>
#include <sys/mman.h>

#include "core/arith.h"
#include "core/float_mode.h"
#include "cpu/region/jit/emit.h"
#include "cpu/region/jit/grouping.h"
#include "kernel_ir/builder.h"
#include "kernel_ir/unrolled/unroll.h"

typedef struct compiler {
    lam_region region;
    lam_unroller unroller;
    lam_emitter emitter;
    int32_t *starts, *lengths; /* by instruction: in the code, and in instructions */
} compiler;

/* Gives the instruction after the chain. */
static int32_t compile_chain(compiler *c, int32_t first)
{
    const lam_instruction *instructions = c->region.instructions, *head = instructions + first;
    lam_unroller *u = &c->unroller;
    if (head->is_unrolled) lam_begin_routine(u);
    int32_t end = first, n_outputs;
    do (head->is_unrolled ? lam_unroll_instruction : lam_pass_over)(u, &instructions[end++]);
    while (end < c->region.n_instructions && instructions[end].continues_chain);
    if (!head->is_unrolled || head->section == LAM_COMMON) return end;

    const lam_scalar_output *outputs = lam_outputs_of_routine(u, end, &n_outputs);
    c->starts[first] = c->emitter.as.size;
    c->lengths[first] = end - first;
    if (!u->code.failed) lam_emit_routine(&c->emitter, &u->code, outputs, n_outputs);
    return end;
}

/* The common section runs seldom, so it is unrolled only to learn its constants. */
static bool compile_sections(compiler *c)
{
    const int32_t *starts = c->region.section_starts;
    for (lam_section section = 0; section < LAM_SECTIONS; section++) {
        lam_enter_section(&c->unroller, section);
        for (int32_t i = starts[section]; i < starts[section + 1];) i = compile_chain(c, i);
    }
    for (int32_t i = 0; i < starts[LAM_BEFORE_LOOP]; i++)
        c->region.instructions[i].is_unrolled = false;
    return !c->unroller.code.failed && !c->emitter.as.failed;
}

static void fill_pool(const compiler *c, char *pool)
{
    const lam_emitter *e = &c->emitter;
    const int size = lam_facts(c->region.dtype)->size;
    for (int32_t lane = 0; lane < e->n_constants; lane++) {
        const double number = c->unroller.code.nodes[e->constants[lane]].number;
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

static lam_status install(lam_arena *arena, const compiler *c, lam_region *region,
                          lam_routines *routines)
{
    /* A sanitizer may read just before a function, so the code never starts a page. */
    const size_t code_at = (size_t)(c->emitter.n_constants + 1) * c->emitter.as.lane_bytes;
    const size_t bytes = code_at + c->emitter.as.size;
    char *memory = map_code(c, code_at, bytes);
    if (!memory) return LAM_OK;
    if (!lam_arena_adopt(arena, memory, bytes, unmap)) return LAM_ERR_NOMEM;
    lam_routine *table = lam_arena_take(arena, region->n_instructions, sizeof *table);
    if (!table) return LAM_ERR_NOMEM;
    for (int32_t i = 0; i < region->n_instructions; i++) {
        const char *start = memory + code_at + c->starts[i];
        memcpy(&table[i].run, &start, sizeof start); /* as POSIX allows, and no cast does */
        table[i].n_instructions = c->lengths[i];
    }
    *routines = (lam_routines){table, memory, c->emitter.n_spills};
    memcpy(region->values, c->region.values, region->n_values * sizeof *region->values);
    memcpy(region->instructions, c->region.instructions,
           region->n_instructions * sizeof *region->instructions);
    region->tile_size = c->region.tile_size;
    region->common_size = c->region.common_size;
    return LAM_OK;
}

static lam_status compile(lam_arena *arena, lam_arena *scratch, const lam_lanes *lanes,
                          lam_region *region, lam_routines *routines)
{
    compiler c = {.region = *region};
    bool any = false;
    lam_status status = lam_region_detach(scratch, &c.region);
    if (status == LAM_OK) status = lam_group_routines(scratch, &c.region, &any);
    const int lane_bytes = lanes->width * lam_facts(region->dtype)->size;
    if (status != LAM_OK || !any || c.region.tile_size > INT32_MAX / lane_bytes) return status;

    c.emitter = (lam_emitter){{scratch, lane_bytes, .is_double = region->dtype == LAM_FLOAT64},
                              &c.region,
                              .functions = lanes->functions};
    c.starts = lam_arena_take(scratch, region->n_instructions, sizeof *c.starts);
    c.lengths = lam_arena_take(scratch, region->n_instructions, sizeof *c.lengths);
    if (!c.starts || !c.lengths || !lam_begin_unrolling(&c.unroller, scratch, &c.region) ||
        !compile_sections(&c))
        return LAM_ERR_NOMEM;
    return install(arena, &c, region, routines);
}

static bool has_several_chains(const lam_region *region)
{
    int chains = 0;
    for (int32_t i = region->section_starts[LAM_BEFORE_LOOP]; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        chains += !in->continues_chain && !lam_brings_in(in) && !lam_sends_out(in);
    }
    return chains > 1;
}

lam_status lam_compile_routines(lam_arena *arena, const lam_lanes *lanes, lam_region *region,
                                lam_routines *routines)
{
    if (!lanes->functions || !has_several_chains(region)) return LAM_OK;
    lam_arena scratch = {.ctx = arena->ctx};
    const lam_float_mode mode = lam_enter_float_mode(false); /* for folding constants */
    const lam_status status = compile(arena, &scratch, lanes, region, routines);
    lam_restore_float_mode(mode);
    lam_arena_free(&scratch);
    return status;
}
