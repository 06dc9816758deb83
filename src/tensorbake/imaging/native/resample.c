/* The two passes of a resize.
 *
 * Blending whole rows suits vector units; blending neighbours within a row does not. So the width
 * pass transposes a band of rows, blends what are now rows, and transposes back. Both passes then
 * share one kernel, for any number of channels.
 */
#include <stdlib.h>

#include "kernels.h"

enum { BAND_ROWS = 32 };

#if !defined(TB_AVX2) && !defined(TB_NEON)
const Instructions *vector_instructions(void) { return NULL; }
#endif

int tb_interface(void) { return TB_INTERFACE; }

const char *tb_instructions(void) {
    const Instructions *vector = vector_instructions();
    return vector ? vector->name : "scalar";
}

static ptrdiff_t min(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

static void blend_scalar(uint8_t *result, const uint8_t *rows, ptrdiff_t stride, ptrdiff_t length,
                         const Taps *taps) {
    enum { CHUNK = 96 };
    for (ptrdiff_t start = 0; start < length; start += CHUNK) {
        ptrdiff_t count = min(CHUNK, length - start);
        int32_t sums[CHUNK];
        for (ptrdiff_t i = 0; i < count; i++)
            sums[i] = 1 << (WEIGHT_BITS - 1);
        for (ptrdiff_t k = 0; k < taps->count; k++)
            for (ptrdiff_t i = 0; i < count; i++)
                sums[i] += rows[k * stride + start + i] * taps->weights[k];
        for (ptrdiff_t i = 0; i < count; i++)
            result[start + i] = (uint8_t)(sums[i] < 0 ? 0 : min(sums[i] >> WEIGHT_BITS, 255));
    }
}

static Blend *choose_blend(const Instructions *vector, ptrdiff_t length) {
    return vector && length >= vector->shortest_blend ? vector->blend : blend_scalar;
}

static void transpose(const Instructions *vector, uint8_t *result, ptrdiff_t result_stride,
                      const uint8_t *source, ptrdiff_t source_stride, ptrdiff_t rows,
                      ptrdiff_t columns) {
    if (!vector || rows < TILE_ROWS || columns < vector->tile_columns) {
        for (ptrdiff_t y = 0; y < rows; y++)
            for (ptrdiff_t x = 0; x < columns; x++)
                result[x * result_stride + y] = source[y * source_stride + x];
        return;
    }
    /* A last tile overlaps the one before it, so that none reaches past the edge. */
    for (ptrdiff_t row = 0; row < rows; row += TILE_ROWS)
        for (ptrdiff_t column = 0; column < columns; column += vector->tile_columns) {
            ptrdiff_t y = min(row, rows - TILE_ROWS), x = min(column, columns - vector->tile_columns);
            vector->transpose_tile(result + x * result_stride + y, result_stride,
                                   source + y * source_stride + x, source_stride);
        }
}

/* How many source pixels `count` resized ones read. */
static ptrdiff_t span_of(const Taps *taps, ptrdiff_t count) {
    return taps[count - 1].first + taps[count - 1].count - taps->first;
}

/* In both passes, `source` starts at the first pixel that the taps read. */
static int resize_width(const Instructions *vector, uint8_t *result, const uint8_t *source,
                        ptrdiff_t stride, ptrdiff_t rows, ptrdiff_t channels, const Taps *taps,
                        ptrdiff_t width) {
    ptrdiff_t first = taps[0].first, span = span_of(taps, width);
    ptrdiff_t band = min(BAND_ROWS, rows), pixel = channels * band, length = width * channels;
    uint8_t *before = aligned_alloc(64, (size_t)((span + width) * pixel + 63) / 64 * 64);
    if (!before)
        return 1;
    uint8_t *after = before + span * pixel;
    Blend *blend = choose_blend(vector, pixel);
    for (ptrdiff_t row = 0; row < rows; row += band) {
        ptrdiff_t y = min(row, rows - band);
        transpose(vector, before, band, source + y * stride, stride, band, span * channels);
        for (ptrdiff_t x = 0; x < width; x++)
            blend(after + x * pixel, before + (taps[x].first - first) * pixel, pixel, pixel, taps + x);
        transpose(vector, result + y * length, length, after, band, length, band);
    }
    free(before);
    return 0;
}

static void resize_height(const Instructions *vector, uint8_t *result, const uint8_t *source,
                          ptrdiff_t stride, ptrdiff_t length, const Taps *taps, ptrdiff_t height) {
    Blend *blend = choose_blend(vector, length);
    for (ptrdiff_t y = 0; y < height; y++)
        blend(result + y * length, source + (taps[y].first - taps->first) * stride, stride, length,
              taps + y);
}

int tb_resample(uint8_t *result, const uint8_t *source, ptrdiff_t source_stride,
                ptrdiff_t source_height, ptrdiff_t source_width, ptrdiff_t channels,
                ptrdiff_t height, ptrdiff_t width, ptrdiff_t top, ptrdiff_t left,
                ptrdiff_t window_height, ptrdiff_t window_width, ptrdiff_t filter,
                ptrdiff_t height_first) {
    const Instructions *vector = vector_instructions();
    uint8_t *between = NULL;
    int failed = 1;
    /* An axis that keeps its size is copied, which is what the nearest filter then does. */
    Taps *down = plan_taps(height == source_height ? TB_NEAREST : (int)filter, source_height, height,
                           top, window_height);
    Taps *across = plan_taps(width == source_width ? TB_NEAREST : (int)filter, source_width, width,
                             left, window_width);
    if (!down || !across)
        goto done;

    ptrdiff_t rows = span_of(down, window_height), length = window_width * channels;
    source += down->first * source_stride + across->first * channels;
    if (width == source_width) {
        resize_height(vector, result, source, source_stride, length, down, window_height);
    } else if (height_first) {
        ptrdiff_t wide = span_of(across, window_width) * channels;
        if (!(between = malloc((size_t)(window_height * wide))))
            goto done;
        resize_height(vector, between, source, source_stride, wide, down, window_height);
        if (resize_width(vector, result, between, wide, window_height, channels, across, window_width))
            goto done;
    } else {
        between = malloc((size_t)(rows * length));
        if (!between ||
            resize_width(vector, between, source, source_stride, rows, channels, across, window_width))
            goto done;
        resize_height(vector, result, between, length, length, down, window_height);
    }
    failed = 0;
done:
    free(between);
    free(across);
    free(down);
    return failed;
}
