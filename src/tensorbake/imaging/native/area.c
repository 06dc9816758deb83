/* Shrinking by area, with the bytes of OpenCV's INTER_AREA for ratios that are not both whole.
 *
 * OpenCV sums in float32, so the order affects the bytes: across each row from the left, then down
 * from the top, every product rounded before it is added. No sum is split across vector lanes.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

/* One pixel. Lanes past its channels hold values that the next pixel overwrites. */
enum { LANES = 4 };
typedef float Pixel __attribute__((vector_size(LANES * sizeof(float))));

/* The source pixels under one resized pixel, along one axis. The end pixels may weigh less. */
typedef struct {
    ptrdiff_t first, count;
    float head, body, tail;
} Cell;

static Cell cell_at(ptrdiff_t index, ptrdiff_t source_size, ptrdiff_t size) {
    const double sliver = 1e-3; /* A smaller share of a pixel is left out. */
    /* Not source_size / size, which may differ in its last bit. */
    double step = 1 / ((double)size / (double)source_size);
    double from = (double)index * step, to = from + step;
    double extent = fmin(step, (double)source_size - from);
    ptrdiff_t end = (ptrdiff_t)to < source_size ? (ptrdiff_t)to : source_size - 1;
    ptrdiff_t start = (ptrdiff_t)ceil(from) < end ? (ptrdiff_t)ceil(from) : end;
    double before = (double)start - from, after = to - (double)end;
    float whole = (float)(1 / extent);
    Cell cell = {start, end - start, whole, whole, whole};
    if (after > sliver) {
        cell.tail = (float)(fmin(after, fmin(extent, 1)) / extent);
        if (!cell.count++)
            cell.head = cell.tail;
    }
    if (before > sliver) {
        cell.head = (float)(before / extent);
        cell.first--, cell.count++;
    }
    return cell;
}

static float weight_in(const Cell *cell, ptrdiff_t k) {
    return k >= cell->count ? 0 : k == 0 ? cell->head : k == cell->count - 1 ? cell->tail : cell->body;
}

/* The width pass. Every pixel has `taps` weights: adding a product with zero changes nothing. */
typedef struct {
    ptrdiff_t width, channels, taps, span;
    ptrdiff_t *offsets;
    float *weights, *wide, *narrow;
} Across;

TB_INLINE void blend_across(const Across *across, ptrdiff_t taps) {
    const ptrdiff_t width = across->width, channels = across->channels, *offsets = across->offsets;
    const float *weights = across->weights, *wide = across->wide;
    float *narrow = across->narrow;
    for (ptrdiff_t x = 0; x < width; x++, weights += taps) {
        Pixel pixel, sum;
        memcpy(&pixel, wide + offsets[x], sizeof pixel);
        sum = pixel * weights[0];
        for (ptrdiff_t k = 1; k < taps; k++) {
            memcpy(&pixel, wide + offsets[x] + k * channels, sizeof pixel);
            sum += pixel * weights[k];
        }
        memcpy(narrow + x * channels, &sum, sizeof sum);
    }
}

TB_INLINE void narrow_row(const Across *across, const uint8_t *restrict row) {
    float *restrict wide = across->wide;
    for (ptrdiff_t i = 0, span = across->span; i < span; i++)
        wide[i] = row[i];
    /* Constant counts unroll. These cover ratios up to 3. */
    switch (across->taps) {
    case 2: blend_across(across, 2); break;
    case 3: blend_across(across, 3); break;
    case 4: blend_across(across, 4); break;
    default: blend_across(across, across->taps);
    }
}

TB_INLINE void shrink_rows(uint8_t *restrict result, const uint8_t *source, ptrdiff_t stride,
                           const Across *across, const Cell *down, ptrdiff_t rows,
                           float *restrict sums) {
    const ptrdiff_t length = across->width * across->channels;
    const float *narrow = across->narrow;
    ptrdiff_t held = -1; /* The row that is in `narrow`. Neighbouring cells share a row. */
    for (ptrdiff_t y = 0; y < rows; y++, result += length) {
        memset(sums, 0, (size_t)length * sizeof *sums);
        for (ptrdiff_t k = 0; k < down[y].count; k++) {
            if (held != down[y].first + k) {
                held = down[y].first + k;
                narrow_row(across, source + held * stride);
            }
            float weight = weight_in(down + y, k);
            for (ptrdiff_t i = 0; i < length; i++)
                sums[i] += narrow[i] * weight;
        }
        for (ptrdiff_t i = 0; i < length; i++) {
            /* Floats from 2^23 up have no fraction, so this rounds half to even. */
            int32_t level = (int32_t)(sums[i] + 0x1p23f) - (1 << 23);
            result[i] = (uint8_t)(level < 255 ? level : 255);
        }
    }
}

TB_WIDE static void shrink_rows_wide(uint8_t *result, const uint8_t *source, ptrdiff_t stride,
                                     const Across *across, const Cell *down, ptrdiff_t rows,
                                     float *sums) {
    shrink_rows(result, source, stride, across, down, rows, sums);
}

int tb_shrink_area(uint8_t *result, const uint8_t *source, ptrdiff_t source_stride,
                   ptrdiff_t source_height, ptrdiff_t source_width, ptrdiff_t channels,
                   ptrdiff_t height, ptrdiff_t width, ptrdiff_t top, ptrdiff_t left,
                   ptrdiff_t window_height, ptrdiff_t window_width) {
    Cell *down = malloc((size_t)(window_height + window_width) * sizeof *down);
    if (!down)
        return 1;
    Cell *columns = down + window_height;
    Across across = {.width = window_width, .channels = channels, .taps = 1};
    for (ptrdiff_t y = 0; y < window_height; y++)
        down[y] = cell_at(top + y, source_height, height);
    for (ptrdiff_t x = 0; x < window_width; x++) {
        columns[x] = cell_at(left + x, source_width, width);
        if (columns[x].count > across.taps)
            across.taps = columns[x].count;
    }
    const Cell *last = columns + window_width - 1;
    ptrdiff_t first = columns->first, length = window_width * channels;
    across.span = (last->first + last->count - first) * channels;
    across.offsets = malloc((size_t)window_width * sizeof(ptrdiff_t));
    across.weights = malloc((size_t)(window_width * across.taps) * sizeof(float));
    /* Zero weights read past the row's end, so that memory must hold finite numbers. */
    across.wide = calloc((size_t)(across.span + across.taps * channels + LANES), sizeof(float));
    across.narrow = malloc((size_t)(length + LANES) * sizeof(float));
    float *sums = malloc((size_t)length * sizeof(float));
    int failed = !(across.offsets && across.weights && across.wide && across.narrow && sums);
    if (!failed) {
        for (ptrdiff_t x = 0; x < window_width; x++) {
            across.offsets[x] = (columns[x].first - first) * channels;
            for (ptrdiff_t k = 0; k < across.taps; k++)
                across.weights[x * across.taps + k] = weight_in(columns + x, k);
        }
        source += first * channels;
        if (vector_instructions())
            shrink_rows_wide(result, source, source_stride, &across, down, window_height, sums);
        else
            shrink_rows(result, source, source_stride, &across, down, window_height, sums);
    }
    free(sums);
    free(across.narrow);
    free(across.wide);
    free(across.weights);
    free(across.offsets);
    free(down);
    return failed;
}
