/* Encodes x86-64 instructions, for the System V calling convention. */
#include "cpu/region/jit/x86.h"

/* A routine keeps its arguments in registers that calls preserve. */
enum { RBX = 3, RBP = 5, R13 = 13, R14 = 14, R15 = 15 };
enum { TILE = RBX, COMMON = RBP, SCALARS = R13, CONSTANTS = R14, SPILLS = R15 };
enum { MASK_OF_AVX2 = 15, MASK_OF_AVX512 = 1 };

/* The opcode maps, and the prefixes that VEX and EVEX imply. */
enum { MAP_0F = 1, MAP_0F38, MAP_0F3A };
enum { NO_PREFIX, PREFIX_66, PREFIX_F3, PREFIX_F2 };

typedef struct opcode {
    int map, prefix, byte;
    bool is_wide; /* the W bit */
    bool is_masked;
} opcode;

/* A vector register, or `offset` bytes from a general one. */
typedef struct operand {
    bool in_memory;
    int reg;
    int32_t offset;
} operand;

static void put(lam_assembler *as, int byte)
{
    uint8_t *bytes = as->failed ? NULL : lam_arena_grow(as->arena, as->bytes, as->size, 1);
    as->failed = !bytes;
    if (bytes) (as->bytes = bytes)[as->size++] = (uint8_t)byte;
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
    const int tail = (~second & 15) << 3 | 1 << 2 | op.prefix;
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

static void put_instruction(lam_assembler *as, opcode op, int reg, int second, lam_location last)
{
    static const int bases[] = {[LAM_IN_TILE] = TILE,
                                [LAM_IN_COMMON] = COMMON,
                                [LAM_IN_SPILLS] = SPILLS,
                                [LAM_IN_CONSTANTS] = CONSTANTS};
    const operand where = last.space == LAM_IN_REGISTER
                              ? (operand){false, last.index, 0}
                              : (operand){true, bases[last.space], last.index * as->lane_bytes};
    if (has_avx512(as))
        put_evex(as, op, reg, second, where, as->lane_bytes);
    else
        put_vex(as, op, reg, second, where);
}

/* The ps or the pd form. */
static opcode packed(const lam_assembler *as, int byte)
{
    return (opcode){MAP_0F, as->is_double ? PREFIX_66 : NO_PREFIX, byte, as->is_double, false};
}

int32_t lam_x86_begin(lam_assembler *as)
{
    put_all(as, "\xf3\x0f\x1e\xfa"                         /* endbr64 */
                "\x53\x55\x41\x54\x41\x55\x41\x56\x41\x57" /* push rbx, rbp, r12 to r15 */
                "\x50"                                     /* push rax, to align the stack */
                "\x48\x89\xfb\x48\x89\xfd"                 /* rbx = rbp = tiles */
                "\x49\x89\xf4"                             /* r12 = n_tiles */
                "\x49\x89\xd5"                             /* r13 = scalars */
                "\x49\x89\xce"                             /* r14 = constants */
                "\x4d\x89\xc7");                           /* r15 = spills */
    return as->size;
}

void lam_x86_end(lam_assembler *as, int32_t loop, int32_t tile_step)
{
    put_all(as, "\x48\x81\xc3"); /* add rbx */
    put_number(as, (int64_t)tile_step * as->lane_bytes, 4);
    put_all(as, "\x49\xff\xcc\x0f\x8f"); /* dec r12, jg */
    put_number(as, loop - (as->size + 4), 4);
    put_all(as, "\xc5\xf8\x77"                                 /* vzeroupper */
                "\x58\x41\x5f\x41\x5e\x41\x5d\x41\x5c\x5d\x5b" /* pop them all */
                "\xc3");
}

void lam_x86_load(lam_assembler *as, int to, lam_location from)
{
    if (from.space != LAM_IN_REGISTER || from.index != to)
        put_instruction(as, packed(as, 0x10), to, 0, from);
}

void lam_x86_store(lam_assembler *as, lam_location to, int from)
{
    put_instruction(as, packed(as, 0x11), from, 0, to);
}

void lam_x86_load_scalar(lam_assembler *as, int to, int32_t index)
{
    const opcode broadcast_double = {MAP_0F38, PREFIX_66, 0x19, has_avx512(as), false};
    const opcode broadcast_float = {MAP_0F38, PREFIX_66, 0x18, false, false};
    const opcode narrow = {MAP_0F, PREFIX_66, 0x5a, true, false};
    const operand scalar = {true, SCALARS, index * (int)sizeof(double)};
    const lam_location itself = {LAM_IN_REGISTER, to};
    if (has_avx512(as))
        put_evex(as, broadcast_double, to, 0, scalar, sizeof(double));
    else
        put_vex(as, broadcast_double, to, 0, scalar);
    if (as->is_double) return;
    put_instruction(as, narrow, to, 0, itself);
    put_instruction(as, broadcast_float, to, 0, itself);
}

void lam_x86_operate(lam_assembler *as, lam_scalar_op op, int to, int a, lam_location b)
{
    static const uint8_t bytes[] = {
        [LAM_S_ADD] = 0x58,    [LAM_S_SUBTRACT] = 0x5c, [LAM_S_MULTIPLY] = 0x59,
        [LAM_S_DIVIDE] = 0x5e, [LAM_S_LARGER] = 0x5f,   [LAM_S_SMALLER] = 0x5d,
        [LAM_S_CLEAR] = 0x55,  [LAM_S_FLIP] = 0x57,     [LAM_S_SQRT] = 0x51,
        [LAM_S_FMA] = 0xb8,    [LAM_S_FNMA] = 0xbc};
    const opcode fused = {MAP_0F38, PREFIX_66, bytes[op], as->is_double, false};
    put_instruction(as, op >= LAM_S_FMA ? fused : packed(as, bytes[op]), to,
                    op == LAM_S_SQRT ? 0 : a, b);
}

void lam_x86_compare(lam_assembler *as, lam_comparison relation, int a, lam_location b)
{
    put_instruction(as, packed(as, 0xc2), has_avx512(as) ? MASK_OF_AVX512 : MASK_OF_AVX2, a, b);
    put(as, relation);
}

void lam_x86_blend(lam_assembler *as, int to, lam_location if_set, int otherwise)
{
    const opcode by_mask = {MAP_0F38, PREFIX_66, 0x65, as->is_double, true};
    const opcode by_signs = {MAP_0F3A, PREFIX_66, as->is_double ? 0x4b : 0x4a, false, false};
    put_instruction(as, has_avx512(as) ? by_mask : by_signs, to, otherwise, if_set);
    if (!has_avx512(as)) put(as, MASK_OF_AVX2 << 4);
}

void lam_x86_call(lam_assembler *as, void (*function)(void))
{
    put_all(as, "\x48\xb8"); /* mov rax */
    put_number(as, (uintptr_t)function, 8);
    put_all(as, "\xff\xd0"); /* call rax */
}
