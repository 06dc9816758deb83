/* The entropy-coded data of a sequential JPEG, as ITU-T T.81 defines it in F.2.2. */
#ifndef TENSORBAKE_HUFFMAN_H
#define TENSORBAKE_HUFFMAN_H

#include "kernels.h"

enum { MAX_IN_SCAN = 4, MAX_BLOCKS = 10, LONGEST_CODE = 16 };

/* A DHT segment that libjpeg has validated. counts[n] codes have n bits. */
typedef struct {
    uint8_t counts[LONGEST_CODE + 1], symbols[256];
} Codes;

/* The blocks of a minimum coded unit, and each component's codes. */
typedef struct {
    int components, blocks;
    const int *component_of;
    const Codes *dc[MAX_IN_SCAN], *ac[MAX_IN_SCAN];
} Unit;

typedef struct Scan Scan;

/* Start on the `*size` bytes at `data`, and cut `*size` to those before the next marker.
 * The result is one block for free(). NULL: out of memory. */
TB_PRIVATE Scan *open_scan(const Unit *unit, const uint8_t *data, size_t *size);

/* Decode the next unit into zeroed blocks, or skip it if `blocks` is NULL.
 * Nonzero: the data is irregular in some way, and the scan cannot go on. */
TB_PRIVATE int read_unit(Scan *scan, int16_t *const *blocks);

/* Whether the units that were read took every byte. */
TB_PRIVATE int is_used_up(const Scan *scan);

#endif
