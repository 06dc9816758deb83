/* The integer sums behind a mean image and a colour covariance. */
#include "kernels.h"

/* This many products of two bytes fit in 32 bits. */
enum { RUN = 1 << 16 };

TB_INLINE void add_run(uint32_t *restrict totals, uint64_t *restrict products,
                       const uint8_t *restrict pixels, ptrdiff_t count) {
    uint32_t rr = 0, gr = 0, gg = 0, br = 0, bg = 0, bb = 0;
    for (ptrdiff_t i = 0; i < 3 * count; i++)
        totals[i] += pixels[i];
    for (ptrdiff_t x = 0; x < count; x++) {
        uint16_t r = pixels[3 * x], g = pixels[3 * x + 1], b = pixels[3 * x + 2];
        /* The casts lose nothing, and let the compiler multiply in 16-bit lanes. */
        rr += (uint16_t)(r * r), gr += (uint16_t)(g * r), gg += (uint16_t)(g * g);
        br += (uint16_t)(b * r), bg += (uint16_t)(b * g), bb += (uint16_t)(b * b);
    }
    products[0] += rr;
    products[3] += gr, products[4] += gg;
    products[6] += br, products[7] += bg, products[8] += bb;
}

TB_WIDE static void add_run_wide(uint32_t *totals, uint64_t *products, const uint8_t *pixels,
                                 ptrdiff_t count) {
    add_run(totals, products, pixels, count);
}

void tb_add_colors(uint32_t *totals, uint64_t *products, const uint8_t *source,
                   ptrdiff_t source_stride, ptrdiff_t height, ptrdiff_t width) {
    const Instructions *vector = vector_instructions();
    for (ptrdiff_t y = 0; y < height; y++)
        for (ptrdiff_t x = 0; x < width; x += RUN) {
            uint32_t *to = totals + 3 * (y * width + x);
            const uint8_t *from = source + y * source_stride + 3 * x;
            ptrdiff_t count = width - x < RUN ? width - x : RUN;
            if (vector)
                add_run_wide(to, products, from, count);
            else
                add_run(to, products, from, count);
        }
}
