/* Huffman decoding, which is most of the cost of decoding a photograph.
 *
 * libjpeg branches on the length and the kind of every symbol. Here one lookup gives up to two
 * coefficients, so a block seldom costs more than one mispredicted branch. The standard allows only
 * one result. Anything that it does not allow is refused, and left to libjpeg.
 */
#include "huffman.h"

#include <stdlib.h>
#include <string.h>

enum { AC_BITS = 10, DC_BITS = 8, LARGEST_AC = 10, LARGEST_DC = 11, LAST = 63 };
/* The end of a block is a step so long that it cannot be mistaken for a run past the last place. */
enum { END_OF_BLOCK = 128, SIXTEEN_ZEROS = 0xF0 };
/* A unit may read this far beyond the data before that is noticed. */
enum { OVERRUN = MAX_BLOCKS * 64 * (LONGEST_CODE + LARGEST_DC) / 8 + 16 };

/* A coefficient lies `ahead` places on, and ends `bits` bits on. Its value is `bias` plus those bits
 * as a number, modulo 2^16. So a code and the bit after it, the value's sign, decide all three. */
typedef struct {
    uint8_t bits, ahead;
    uint16_t bias;
} Symbol;

/* Two symbols, both counted from the same place. A single one is there twice. */
typedef struct {
    Symbol first, last;
} Step;

typedef struct {
    const Codes *codes;
    /* For each length: the first code that is longer, aligned left, and its symbols' offset. */
    uint32_t limit[LONGEST_CODE + 1];
    int offset[LONGEST_CODE + 1];
    Step steps[1 << AC_BITS]; /* by the next bits. Zero where those are too few. */
} Table;

struct Scan {
    Unit unit;
    Table *dc[MAX_IN_SCAN], *ac[MAX_IN_SCAN], tables[2 * MAX_IN_SCAN];
    uint16_t last_dc[MAX_IN_SCAN];
    size_t position, end; /* in bits */
    uint8_t data[];       /* without stuffed bytes */
};

/* Where each coefficient goes. Those past the last go to 0, which is written after them. */
static const uint8_t ZIGZAG[256] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63,
};

/* The symbol whose code has `length` bits. `start` is that code and one bit more. */
TB_INLINE Symbol symbol_at(const Table *table, uint32_t start, int length, int is_ac) {
    int meaning = table->codes->symbols[table->offset[length] + (int)(start / 2)];
    int size = is_ac ? meaning & 15 : meaning;
    if (size > (is_ac ? LARGEST_AC : LARGEST_DC) || (!size && meaning && meaning != SIXTEEN_ZEROS))
        return (Symbol){0};
    uint32_t bias = (start % 2 ? 0 : 1 - (1u << size)) - (start / 2 << size);
    return (Symbol){length + size, meaning ? meaning / 16 + 1 : END_OF_BLOCK, (uint16_t)bias};
}

static void repeat(Step *steps, int count, Symbol first, Symbol last) {
    while (count--)
        steps[count] = (Step){first, last};
}

/* Enter each symbol that `width` bits decide. `before` and its bits, `start`, precede them. */
static void fill_steps(Table *table, int width, Symbol before, uint32_t start, int is_ac) {
    for (int length = 1; length < width; length++) {
        uint32_t end = 2 * (table->limit[length] >> (LONGEST_CODE - length));
        for (uint32_t code = end - 2 * table->codes->counts[length]; code < end; code++) {
            Symbol symbol = symbol_at(table, code, length, is_ac), last = symbol;
            uint32_t index = start << width | code << (width - length - 1);
            if (!symbol.bits)
                continue;
            last.bits += before.bits, last.ahead += before.ahead, last.bias -= start << symbol.bits;
            repeat(table->steps + index, 1 << (width - length - 1), before.bits ? before : last, last);
        }
    }
}

static void fill_table(Table *table, const Codes *codes, int is_ac) {
    const int width = is_ac ? AC_BITS : DC_BITS;
    table->codes = codes;
    for (int length = 1, code = 0, index = 0; length <= LONGEST_CODE; length++, code *= 2) {
        table->offset[length] = index - code;
        code += codes->counts[length], index += codes->counts[length];
        table->limit[length] = (uint32_t)code << (LONGEST_CODE - length);
    }
    memset(table->steps, 0, sizeof(Step) << width);
    fill_steps(table, width, (Symbol){0}, 0, is_ac);
    for (uint32_t index = 0; is_ac && index < 1u << width;) {
        Symbol first = table->steps[index].first;
        int spare = first.bits && first.bits < width ? width - first.bits : 0;
        if (first.ahead != END_OF_BLOCK)
            fill_steps(table, spare, first, index >> spare, is_ac);
        index += 1u << spare;
    }
}

static Table *table_for(Table *tables, int *count, const Codes *codes, int is_ac) {
    for (int i = 0; i < *count; i++)
        if (tables[i].codes == codes)
            return tables + i;
    fill_table(tables + *count, codes, is_ac);
    return tables + (*count)++;
}

Scan *open_scan(const Unit *unit, const uint8_t *data, size_t *size) {
    Scan *scan = malloc(sizeof *scan + *size + OVERRUN);
    if (!scan)
        return NULL;
    scan->unit = *unit;
    for (int i = 0, count = 0; i < unit->components; i++) {
        scan->dc[i] = table_for(scan->tables, &count, unit->dc[i], 0);
        scan->ac[i] = table_for(scan->tables, &count, unit->ac[i], 1);
        scan->last_dc[i] = 0;
    }
    const uint8_t *from = data, *const end = data + *size;
    uint8_t *to = scan->data;
    for (;; *to++ = 0xFF, from += 2) {
        const uint8_t *found = memchr(from, 0xFF, (size_t)(end - from));
        size_t plain = (size_t)((found ? found : end) - from);
        memcpy(to, from, plain);
        to += plain, from += plain;
        if (end - from < 2 || from[1])
            break;
    }
    memset(to, 0, OVERRUN);
    scan->position = 0, scan->end = 8 * (size_t)(to - scan->data);
    *size = (size_t)(from - data);
    return scan;
}

/* At least 57 bits from `position`, aligned left. */
TB_INLINE uint64_t peek(const uint8_t *data, size_t position) {
    uint64_t word;
    memcpy(&word, data + position / 8, sizeof word);
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    word = __builtin_bswap64(word);
#endif
    return word << position % 8;
}

/* The step for a code that is too long for a table of `width` bits. */
TB_INLINE Step long_step(const Table *table, uint64_t ahead, int width, int is_ac) {
    Symbol symbol = {0};
    int length = width - 1; /* A shorter code is missing from the table only if it is not allowed. */
    while (length <= LONGEST_CODE && ahead >> (64 - LONGEST_CODE) >= table->limit[length])
        length++;
    if (length >= width && length <= LONGEST_CODE)
        symbol = symbol_at(table, (uint32_t)(ahead >> (63 - length)), length, is_ac);
    return (Step){symbol, symbol};
}

TB_INLINE int16_t value_of(Symbol symbol, uint64_t ahead) {
    return (int16_t)(symbol.bias + (ahead >> (64 - symbol.bits)));
}

TB_INLINE int read_block(Scan *scan, int component, int16_t *block) {
    const Table *dc = scan->dc[component], *ac = scan->ac[component];
    size_t position = scan->position, place = 0;
    uint64_t ahead = peek(scan->data, position);
    Step step = dc->steps[ahead >> (64 - DC_BITS)];
    if (!step.last.bits && !(step = long_step(dc, ahead, DC_BITS, 0)).last.bits)
        return 1;
    scan->last_dc[component] += (uint16_t)value_of(step.last, ahead);
    position += step.last.bits, ahead <<= step.last.bits;
    do {
        /* The lookup uses the bits that were left over, so that it need not wait for more. */
        step = ac->steps[ahead >> (64 - AC_BITS)];
        ahead = peek(scan->data, position);
        if (__builtin_expect(!step.last.bits, 0) &&
            !(step = long_step(ac, ahead, AC_BITS, 1)).last.bits)
            return 1;
        size_t near = place + step.first.ahead;
        if (block)
            block[ZIGZAG[near]] = value_of(step.first, ahead);
        if (near >= LAST) { /* What follows belongs to the next block. */
            position += step.first.bits, place = near;
            break;
        }
        place += step.last.ahead;
        if (block)
            block[ZIGZAG[place]] = value_of(step.last, ahead);
        position += step.last.bits, ahead <<= step.last.bits;
    } while (place < LAST);
    scan->position = position;
    if (block)
        block[0] = (int16_t)scan->last_dc[component];
    return place > LAST && place < END_OF_BLOCK;
}

int read_unit(Scan *scan, int16_t *const *blocks) {
    for (int i = 0; i < scan->unit.blocks; i++) {
        int component = scan->unit.component_of[i];
        if (blocks ? read_block(scan, component, blocks[i]) : read_block(scan, component, NULL))
            return 1;
    }
    return scan->position > scan->end;
}

int is_used_up(const Scan *scan) { return scan->end - scan->position < 8; }
