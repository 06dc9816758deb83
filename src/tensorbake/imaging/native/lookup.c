/* Table lookup into any layout. It is scalar: vector gathers are no faster, and often slower. */
#include <string.h>

#include "kernels.h"

/* Inlined with constant sizes, so that each memcpy becomes one load and one store. */
TB_INLINE void
look_up_row(char *restrict result, const uint8_t *restrict source, const char *restrict tables,
            ptrdiff_t width, ptrdiff_t channels, ptrdiff_t column_stride, ptrdiff_t channel_stride,
            ptrdiff_t size) {
    for (ptrdiff_t c = 0; c < channels; c++, result += channel_stride, tables += 256 * size) {
#pragma GCC unroll 8
        for (ptrdiff_t x = 0; x < width; x++)
            memcpy(result + x * column_stride, tables + source[x * channels + c] * size, (size_t)size);
    }
}

void tb_look_up(void *result, const uint8_t *source, const void *tables, ptrdiff_t source_stride,
                ptrdiff_t height, ptrdiff_t width, ptrdiff_t channels, ptrdiff_t row_stride,
                ptrdiff_t column_stride, ptrdiff_t channel_stride, ptrdiff_t item_size) {
    for (ptrdiff_t y = 0; y < height; y++) {
        char *to = (char *)result + y * row_stride;
        const uint8_t *from = source + y * source_stride;
        if (item_size == 4 && channels == 3 && column_stride == 4) /* Planar float32 colour. */
            look_up_row(to, from, tables, width, 3, 4, channel_stride, 4);
        else if (item_size == 4)
            look_up_row(to, from, tables, width, channels, column_stride, channel_stride, 4);
        else if (item_size == 2)
            look_up_row(to, from, tables, width, channels, column_stride, channel_stride, 2);
        else
            look_up_row(to, from, tables, width, channels, column_stride, channel_stride, 1);
    }
}
