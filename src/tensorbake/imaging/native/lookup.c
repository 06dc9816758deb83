/* Table lookup into any layout. Vector gathers are no faster than these loops, and often slower. */
#include <string.h>

#include "kernels.h"

/* Inlined with constant sizes, so that each memcpy becomes one load and one store. */
TB_INLINE void look_up_row(char *restrict result, const uint8_t *restrict source,
                           const char *restrict table, ptrdiff_t width, ptrdiff_t source_step,
                           ptrdiff_t column_stride, ptrdiff_t size) {
#pragma GCC unroll 8
    for (ptrdiff_t x = 0; x < width; x++)
        memcpy(result + x * column_stride, table + source[x * source_step] * size, (size_t)size);
}

void tb_look_up(void *result, const uint8_t *source, const void *tables, ptrdiff_t source_stride,
                ptrdiff_t source_step, ptrdiff_t height, ptrdiff_t width, ptrdiff_t channels,
                ptrdiff_t row_stride, ptrdiff_t column_stride, ptrdiff_t channel_stride,
                ptrdiff_t item_size) {
    int is_planar_color = item_size == 4 && source_step == 3 && column_stride == 4;
    LookUpPlane *vector = is_planar_color ? plane_lookup(width) : NULL;
    for (ptrdiff_t c = 0; vector && c < channels; c++)
        vector((char *)result + c * channel_stride, row_stride, source + c, source_stride,
               (const uint8_t *)tables + c * 256 * item_size, height, width);
    for (ptrdiff_t y = 0; !vector && y < height; y++)
        for (ptrdiff_t c = 0; c < channels; c++) {
            char *to = (char *)result + y * row_stride + c * channel_stride;
            const uint8_t *from = source + y * source_stride + c;
            const char *table = (const char *)tables + c * 256 * item_size;
            if (is_planar_color)
                look_up_row(to, from, table, width, 3, 4, 4);
            else if (item_size == 4)
                look_up_row(to, from, table, width, source_step, column_stride, 4);
            else if (item_size == 2)
                look_up_row(to, from, table, width, source_step, column_stride, 2);
            else
                look_up_row(to, from, table, width, source_step, column_stride, 1);
        }
}
