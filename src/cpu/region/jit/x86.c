/* Encodes x86-64 instructions, for the System V calling convention. */
#include "cpu/region/jit/x86.h"

#include <stddef.h>
#include <string.h>

#include "cpu/region/jit/jit.h"

/* A routine keeps its arguments in registers that calls preserve. */
enum { RAX = 0, RBX = 3, RBP = 5, RDI = 7, R13 = 13, R14 = 14, R15 = 15 };
enum { TILE = RBX, COMMON = RBP, FRAME = R13, CONSTANTS = R14, SPILLS = R15 };
enum { MASK_OF_AVX2 = LAM_SPARE_REGISTER, MASK_OF_AVX512 = 1 };

/* The opcode maps, and the prefixes that VEX and EVEX imply. */
enum { MAP_0F = 1, MAP_0F38, MAP_0F3A };
enum { NO_PREFIX, PREFIX_66, PREFIX_F3, PREFIX_F2 };
enum { LOAD = 0x10, STORE = 0x11 };
enum { CHUNK = 16 };

typedef struct opcode {
    int map, prefix, byte;
    bool is_wide; /* the W bit */
    bool is_masked;
    bool is_short; /* on 16 bytes of a register, at most */
} opcode;

/* A vector register, or `offset` bytes from a general one. */
typedef struct operand {
    bool in_memory;
    int reg;
    int32_t offset;
} operand;

static bool grow(lam_assembler *as)
{
    const int32_t room = 2 * as->room + 4096;
    uint8_t *bytes = as->failed ? NULL : lam_arena_take(as->arena, room, 1);
    as->failed = !bytes;
    if (!bytes) return false;
    if (as->size) memcpy(bytes, as->bytes, as->size);
    as->bytes = bytes;
    as->room = room;
    return true;
}

static void put(lam_assembler *as, int byte)
{
    if (as->size < as->room || grow(as)) as->bytes[as->size++] = (uint8_t)byte;
}

static void put_number(lam_assembler *as, uint64_t number, int bytes)
{
    for (int i = 0; i < bytes; i++) put(as, (int)(number >> 8 * i & 0xff));
}

static void put_all(lam_assembler *as, const char *bytes)
{
    for (; *bytes; bytes++) put(as, *bytes);
}

static int inverted_bit(int reg, int bit)
{
    return ~reg >> bit & 1;
}

/* An offset of one byte counts `unit`s. No base is rsp or r12, which would need another byte. */
static void put_operands(lam_assembler *as, int reg, operand last, int unit)
{
    const int32_t units = last.offset / unit;
    const bool is_short = last.offset % unit == 0 && units >= INT8_MIN && units <= INT8_MAX;
    const int mode = !last.in_memory ? 3 : is_short ? 1 : 2;
    put(as, mode << 6 | (reg & 7) << 3 | (last.reg & 7));
    if (last.in_memory) put_number(as, is_short ? units : last.offset, is_short ? 1 : 4);
}

static void put_vex(lam_assembler *as, opcode op, int reg, int second, operand last)
{
    const int tail = (~second & 15) << 3 | !op.is_short << 2 | op.prefix;
    if (op.map == MAP_0F && last.reg < 8) { /* none of that map reads W */
        put(as, 0xc5);
        put(as, inverted_bit(reg, 3) << 7 | tail);
    } else {
        put(as, 0xc4);
        put(as, inverted_bit(reg, 3) << 7 | 1 << 6 | inverted_bit(last.reg, 3) << 5 | op.map);
        put(as, op.is_wide << 7 | tail);
    }
    put(as, op.byte);
    put_operands(as, reg, last, 1);
}

static void put_evex(lam_assembler *as, opcode op, int reg, int second, operand last, int unit)
{
    put(as, 0x62);
    put(as, inverted_bit(reg, 3) << 7 | inverted_bit(last.reg, 4) << 6 |
                inverted_bit(last.reg, 3) << 5 | inverted_bit(reg, 4) << 4 | op.map);
    put(as, op.is_wide << 7 | (~second & 15) << 3 | 1 << 2 | op.prefix);
    put(as, 2 << 5 | inverted_bit(second, 4) << 3 | (op.is_masked ? MASK_OF_AVX512 : 0));
    put(as, op.byte);
    put_operands(as, reg, last, unit);
}

static bool has_avx512(const lam_assembler *as)
{
    return as->lane_bytes == 64;
}

/* For a whole lane. What it has in memory takes `unit` bytes. */
static void put_for_lane(lam_assembler *as, opcode op, int reg, int second, operand last, int unit)
{
    op.is_short = lam_x86_is_scalar(as);
    if (has_avx512(as))
        put_evex(as, op, reg, second, last, unit);
    else
        put_vex(as, op, reg, second, last);
}

static void put_instruction(lam_assembler *as, opcode op, int reg, int second, lam_location last)
{
    static const int bases[] = {[LAM_IN_TILE] = TILE,
                                [LAM_IN_COMMON] = COMMON,
                                [LAM_IN_SPILLS] = SPILLS,
                                [LAM_IN_CONSTANTS] = CONSTANTS};
    const operand where = last.space == LAM_IN_REGISTER
                              ? (operand){false, last.index, 0}
                              : (operand){true, bases[last.space], last.index * as->lane_bytes};
    put_for_lane(as, op, reg, second, where, as->lane_bytes);
}

/* The ps or the pd form. */
static opcode packed(const lam_assembler *as, int byte)
{
    return (opcode){MAP_0F, as->is_double ? PREFIX_66 : NO_PREFIX, byte, .is_wide = as->is_double};
}

/* That, or for scalar lanes the ss or the sd form. */
static opcode on_numbers(const lam_assembler *as, int byte)
{
    const opcode scalar = {MAP_0F, as->is_double ? PREFIX_F2 : PREFIX_F3, .byte = byte};
    return lam_x86_is_scalar(as) ? scalar : packed(as, byte);
}

/* Of rax, and the word at an offset in the frame. */
static void put_on_frame(lam_assembler *as, const char *instruction, size_t offset)
{
    put_all(as, instruction);
    put_operands(as, RAX, (operand){true, FRAME, (int32_t)offset}, 1);
}

static void fetch_from_frame(lam_assembler *as, size_t offset)
{
    put_on_frame(as, "\x49\x8b", offset); /* mov */
    as->cursor_at_hand = LAM_NONE;
}

static size_t offset_of_cursor(int32_t cursor)
{
    return offsetof(lam_frame, cursors) + cursor * sizeof(lam_cursor);
}

int32_t lam_x86_begin(lam_assembler *as)
{
    put_all(as, "\xf3\x0f\x1e\xfa"                         /* endbr64 */
                "\x53\x55\x41\x54\x41\x55\x41\x56\x41\x57" /* push rbx, rbp, r12 to r15 */
                "\x50"                                     /* push rax, to align the stack */
                "\x48\x89\xfb\x48\x89\xfd"                 /* rbx = rbp = tiles */
                "\x49\x89\xf4"                             /* r12 = n_trips */
                "\x49\x89\xd5"                             /* r13 = frame */
                "\x49\x89\xce"                             /* r14 = constants */
                "\x4d\x89\xc7");                           /* r15 = spills */
    as->cursor_at_hand = LAM_NONE;
    return as->size;
}

void lam_x86_advance(lam_assembler *as, int32_t cursor)
{
    fetch_from_frame(as, offset_of_cursor(cursor) + offsetof(lam_cursor, step));
    put_on_frame(as, "\x49\x01", offset_of_cursor(cursor)); /* add to memory */
}

void lam_x86_end(lam_assembler *as, int32_t loop)
{
    fetch_from_frame(as, offsetof(lam_frame, tile_step));
    put_all(as, "\x48\x01\xc3");         /* add rbx, rax */
    put_all(as, "\x49\xff\xcc\x0f\x8f"); /* dec r12, jg */
    put_number(as, loop - (as->size + 4), 4);
    put_all(as, "\xc5\xf8\x77"                                 /* vzeroupper */
                "\x58\x41\x5f\x41\x5e\x41\x5d\x41\x5c\x5d\x5b" /* pop them all */
                "\xc3");
}

void lam_x86_load(lam_assembler *as, int to, lam_location from)
{
    if (from.space != LAM_IN_REGISTER)
        put_instruction(as, on_numbers(as, LOAD), to, 0, from);
    else if (from.index != to)
        put_instruction(as, packed(as, LOAD), to, 0, from);
}

void lam_x86_store(lam_assembler *as, lam_location to, int from)
{
    put_instruction(as, on_numbers(as, STORE), from, 0, to);
}

static void put_broadcast(lam_assembler *as, bool is_double, int to, operand from)
{
    const opcode broadcast = {MAP_0F38, PREFIX_66, is_double ? 0x19 : 0x18,
                              .is_wide = is_double && has_avx512(as)};
    const opcode move = {MAP_0F, PREFIX_F2, .byte = LOAD};
    put_for_lane(as, lam_x86_is_scalar(as) && is_double ? move : broadcast, to, 0, from,
                 is_double ? sizeof(double) : sizeof(float));
}

void lam_x86_load_scalar(lam_assembler *as, int to, int32_t index)
{
    const opcode narrow = {MAP_0F, PREFIX_66, 0x5a, .is_wide = true};
    fetch_from_frame(as, offsetof(lam_frame, scalars));
    put_broadcast(as, true, to, (operand){true, RAX, index * (int)sizeof(double)});
    if (as->is_double) return;
    put_instruction(as, narrow, to, 0, (lam_location){LAM_IN_REGISTER, to});
    put_broadcast(as, false, to, (operand){false, to, 0});
}

/* ---- Operands in memory ---- */

/* It also does the access's prefetches. */
static operand reach(lam_assembler *as, const lam_access *access)
{
    if (as->cursor_at_hand != access->cursor)
        fetch_from_frame(as, offset_of_cursor(access->cursor));
    as->cursor_at_hand = access->cursor;
    const lam_prefetches lines = access->prefetches;
    for (int32_t i = 0; i < lines.count; i++) {
        put_all(as, "\x0f\x18"); /* prefetcht0 */
        put_operands(as, 1, (operand){true, RAX, lines.first + i * lines.step}, 1);
    }
    return (operand){true, RAX, access->offset};
}

/* Loads or stores the first 4, 8, 12 or 16 bytes of one of the first 16 registers. */
static void move_part_of_chunk(lam_assembler *as, int direction, int reg, operand memory, int bytes)
{
    const int prefix = bytes == 4 ? PREFIX_F3 : bytes == CHUNK ? NO_PREFIX : PREFIX_F2;
    put_vex(as, (opcode){MAP_0F, prefix, direction, .is_short = true}, reg, 0, memory);
    if (bytes != 12) return;
    const bool loads = direction == LOAD;
    const opcode third_float = {MAP_0F3A, PREFIX_66, loads ? 0x21 : 0x17, .is_short = true};
    memory.offset += 8;
    put_vex(as, third_float, reg, loads ? reg : 0, memory);
    put(as, loads ? 2 << 4 : 2);
}

static void load_chunks(lam_assembler *as, int to, const lam_access *from)
{
    const opcode broadcast = {MAP_0F38, PREFIX_66, .byte = 0x1a};
    const opcode insert = {MAP_0F3A, PREFIX_66, .byte = 0x18};
    operand memory = reach(as, from);
    for (int c = 0; c < as->lane_bytes / CHUNK; c++, memory.offset += from->chunk_step) {
        const bool is_whole =
            from->chunk_bytes == CHUNK || memory.offset + CHUNK <= from->readable_until;
        if (is_whole && c == 0) {
            put_for_lane(as, broadcast, to, 0, memory, CHUNK);
            continue;
        }
        const operand spare = {false, LAM_SPARE_REGISTER, 0};
        if (!is_whole) move_part_of_chunk(as, LOAD, spare.reg, memory, from->chunk_bytes);
        put_for_lane(as, insert, to, c ? to : spare.reg, is_whole ? memory : spare, CHUNK);
        put(as, c);
    }
}

static void store_chunks(lam_assembler *as, const lam_access *to, int from)
{
    const opcode extract = {MAP_0F3A, PREFIX_66, .byte = 0x19};
    const operand spare = {false, LAM_SPARE_REGISTER, 0};
    operand memory = reach(as, to);
    for (int c = 0; c < as->lane_bytes / CHUNK; c++, memory.offset += to->chunk_step) {
        if (c == 0 && from < 16) {
            move_part_of_chunk(as, STORE, from, memory, to->chunk_bytes);
            continue;
        }
        const bool is_whole = to->chunk_bytes == CHUNK;
        put_for_lane(as, extract, from, 0, is_whole ? memory : spare, CHUNK);
        put(as, c);
        if (!is_whole) move_part_of_chunk(as, STORE, spare.reg, memory, to->chunk_bytes);
    }
}

void lam_x86_load_operand(lam_assembler *as, int to, const lam_access *from)
{
    if (from->kind == LAM_CHUNKS)
        load_chunks(as, to, from);
    else if (from->kind == LAM_ONE_FOR_ALL)
        put_broadcast(as, as->is_double, to, reach(as, from));
    else
        put_for_lane(as, on_numbers(as, LOAD), to, 0, reach(as, from), as->lane_bytes);
}

void lam_x86_store_operand(lam_assembler *as, const lam_access *to, int from)
{
    if (to->kind == LAM_CHUNKS)
        store_chunks(as, to, from);
    else
        put_for_lane(as, on_numbers(as, STORE), from, 0, reach(as, to), as->lane_bytes);
}

/* ---- Arithmetic ---- */

static opcode opcode_of(const lam_assembler *as, lam_scalar_op op)
{
    static const uint8_t bytes[] = {
        [LAM_S_ADD] = 0x58,    [LAM_S_SUBTRACT] = 0x5c, [LAM_S_MULTIPLY] = 0x59,
        [LAM_S_DIVIDE] = 0x5e, [LAM_S_LARGER] = 0x5f,   [LAM_S_SMALLER] = 0x5d,
        [LAM_S_CLEAR] = 0x55,  [LAM_S_FLIP] = 0x57,     [LAM_S_SQRT] = 0x51,
        [LAM_S_FMA] = 0xb8,    [LAM_S_FNMA] = 0xbc,     [LAM_S_EVENS] = 0xc6,
        [LAM_S_ODDS] = 0xc6};
    if (op == LAM_S_ESTIMATE) return (opcode){MAP_0F38, PREFIX_66, 0x4e, .is_wide = as->is_double};
    if (op == LAM_S_FMA || op == LAM_S_FNMA)
        return (opcode){MAP_0F38, PREFIX_66, bytes[op] + lam_x86_is_scalar(as),
                        .is_wide = as->is_double};
    return (op == LAM_S_CLEAR || op == LAM_S_FLIP ? packed : on_numbers)(as, bytes[op]);
}

void lam_x86_operate(lam_assembler *as, lam_scalar_op op, int to, int a, lam_location b)
{
    const bool reads_a = (op != LAM_S_SQRT && op != LAM_S_ESTIMATE) || lam_x86_is_scalar(as);
    put_instruction(as, opcode_of(as, op), to, reads_a ? a : 0, b);
    if (op == LAM_S_EVENS) put(as, as->is_double ? 0x00 : 0x88);
    if (op == LAM_S_ODDS) put(as, as->is_double ? 0xff : 0xdd);
}

void lam_x86_compare(lam_assembler *as, lam_comparison relation, int a, lam_location b)
{
    put_instruction(as, on_numbers(as, 0xc2), has_avx512(as) ? MASK_OF_AVX512 : MASK_OF_AVX2, a, b);
    put(as, relation);
}

void lam_x86_blend(lam_assembler *as, int to, lam_location if_set, int otherwise)
{
    const opcode by_mask = {MAP_0F38, PREFIX_66, 0x65, as->is_double, .is_masked = true};
    const opcode by_signs = {MAP_0F3A, PREFIX_66, .byte = as->is_double ? 0x4b : 0x4a};
    put_instruction(as, has_avx512(as) ? by_mask : by_signs, to, otherwise, if_set);
    if (!has_avx512(as)) put(as, MASK_OF_AVX2 << 4);
}

void lam_x86_pass_spill(lam_assembler *as, int32_t lane)
{
    put_all(as, "\x49\x8d"); /* lea */
    put_operands(as, RDI, (operand){true, SPILLS, lane * as->lane_bytes}, 1);
}

void lam_x86_call(lam_assembler *as, void (*function)(void))
{
    put_all(as, "\x48\xb8"); /* mov rax */
    put_number(as, (uintptr_t)function, 8);
    put_all(as, "\xff\xd0"); /* call rax */
    as->cursor_at_hand = LAM_NONE;
}
