/* Runs the kernels on cases from standard input, and writes their results to standard output.
 * Every buffer has its exact size, so that a sanitiser sees any access past an edge. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels.h"

enum { AREA = -1 }; /* In place of a filter. */

/* Writes the image as it is after compression and decompression, and then the compressed data. */
static int write_restored(const uint8_t *pixels, ptrdiff_t height, ptrdiff_t width,
                          ptrdiff_t channels) {
    size_t count = (size_t)(height * width * channels);
    uint8_t *data = malloc((size_t)(17 * height * ((width * channels + 15) / 16) + 8));
    uint8_t *restored = malloc(count);
    ptrdiff_t size = tb_compress(data, pixels, height, width, channels);
    data = realloc(data, (size_t)size);
    int status = tb_decompress(restored, data, size, height, width, channels);
    fwrite(restored, 1, count, stdout);
    fwrite(data, 1, (size_t)size, stdout);
    free(data), free(restored);
    return status;
}

int main(void) {
    int64_t n[12];
    fputs(tb_instructions(), stderr);
    while (fread(n, sizeof n, 1, stdin) == 1) {
        ptrdiff_t channels = n[2], height = n[7], width = n[8], item = n[10];
        size_t in = (size_t)(n[0] * n[1] * channels), out = (size_t)(height * width * channels);
        size_t entries = (size_t)(256 * channels);
        uint8_t *source = malloc(in), *resized = malloc(out);
        uint8_t *tables = malloc(entries * (size_t)item), *planes = malloc(out * (size_t)item);
        if (fread(source, 1, in, stdin) != in || fread(tables, (size_t)item, entries, stdin) != entries)
            return 1;
        if (n[9] == AREA ? tb_shrink_area(resized, source, n[1] * channels, n[0], n[1], channels,
                                          n[3], n[4], n[5], n[6], height, width)
                         : tb_resample(resized, source, n[1] * channels, n[0], n[1], channels, n[3],
                                       n[4], n[5], n[6], height, width, n[9], n[11]))
            return 1;
        tb_look_up(planes, resized, tables, width * channels, channels, height, width, channels,
                   width * item, item, height * width * item, item);
        fwrite(resized, 1, out, stdout);
        fwrite(planes, (size_t)item, out, stdout);
        if (write_restored(resized, height, width, channels))
            return 1;
        if (channels == 3) {
            uint32_t *totals = calloc(out, sizeof *totals);
            uint64_t products[9] = {0};
            tb_add_colors(totals, products, resized, width * 3, height, width);
            fwrite(totals, sizeof *totals, out, stdout);
            fwrite(products, sizeof products, 1, stdout);
            free(totals);
        }
        free(source), free(resized), free(tables), free(planes);
    }
    return 0;
}
