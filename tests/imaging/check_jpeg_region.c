/* Decodes regions of the JPEGs on standard input, with the libjpeg and its functions that the
 * arguments name. For each it writes whether that failed, and if not, the region's pixels. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

/* libjpeg is not instrumented, so its writes past an edge show only in a margin. */
enum { MARGIN = 256, UNTOUCHED = 0xA5 };

int main(int count, char **arguments) {
    void *library = dlopen(arguments[1], RTLD_NOW);
    void **functions = calloc((size_t)count, sizeof *functions); /* and Libjpeg's two numbers */
    for (int i = 2; library && i < count; i++)
        functions[i - 2] = dlsym(library, arguments[i]);
    if (!library || tb_jpeg_prepare((Libjpeg *)functions))
        return 1;
    int64_t n[8]; /* size, height, width, colors, top, left, bottom, right */
    while (fread(n, sizeof n, 1, stdin) == 1) {
        size_t channels = n[3] == TB_GRAY ? 1 : 3, size = (size_t)(n[1] * n[2]) * channels;
        uint8_t *data = malloc((size_t)n[0]), *frame = malloc(size + 2 * MARGIN);
        uint8_t *pixels = (uint8_t *)memset(frame, UNTOUCHED, size + 2 * MARGIN) + MARGIN;
        if (fread(data, 1, (size_t)n[0], stdin) != (size_t)n[0])
            return 1;
        int failed = tb_jpeg_region((Libjpeg *)functions, pixels, data, n[0], n[1], n[2], n[3], n[4],
                                    n[5], n[6], n[7]);
        for (size_t i = 0; i < MARGIN; i++)
            if (frame[i] != UNTOUCHED || pixels[size + i] != UNTOUCHED)
                return 2;
        putchar(failed != 0);
        for (int64_t y = n[4]; !failed && y < n[6]; y++)
            fwrite(pixels + (size_t)(y * n[2] + n[5]) * channels, channels, (size_t)(n[7] - n[5]), stdout);
        free(data), free(frame);
    }
    free(functions);
    return 0;
}
