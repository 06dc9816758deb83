/* Filter weights. Every rounding affects the bytes, so the order of operations is Pillow's. */
#include <math.h>
#include <stdlib.h>

#include "kernels.h"

static const double PI = 3.14159265358979323846;
static const double RADIUS[] = {
    [TB_NEAREST] = 0, [TB_BOX] = 0.5,   [TB_BILINEAR] = 1,
    [TB_HAMMING] = 1, [TB_BICUBIC] = 2, [TB_LANCZOS] = 3,
};

static double sinc(double x) { return x == 0 ? 1 : sin(x * PI) / (x * PI); }

static inline double response(int filter, double x) {
    double d = fabs(x);
    switch (filter) {
    case TB_BOX:
        return -0.5 < x && x <= 0.5;
    case TB_BILINEAR:
        return d < 1 ? 1 - d : 0;
    case TB_HAMMING: /* Its two constants are single precision. */
        return d == 0 ? 1 : d < 1 ? sinc(d) * (0.54f + 0.46f * cos(d * PI)) : 0;
    case TB_BICUBIC:
        return d < 1 ? (1.5 * d - 2.5) * d * d + 1 : d < 2 ? (((d - 5) * d + 8) * d - 4) * -0.5 : 0;
    default:
        return -3 <= x && x < 3 ? sinc(x) * sinc(x / 3) : 0;
    }
}

static void pick_nearest(Taps *taps, double scale, ptrdiff_t source_size, ptrdiff_t start,
                         ptrdiff_t count) {
    static const int32_t whole[2] = {1 << WEIGHT_BITS};
    static const int16_t halves[4] = {0, 0, 1 << (WEIGHT_BITS - LOW_BITS), 0};
    /* Pillow keeps the position as a running sum. A product would round differently. */
    double position = scale * 0.5;
    for (ptrdiff_t i = 0; i < start + count; i++, position += scale) {
        ptrdiff_t index = (ptrdiff_t)position;
        if (i >= start)
            taps[i - start] = (Taps){index < source_size ? index : source_size - 1, 1, whole, halves};
    }
}

Taps *plan_taps(int filter, ptrdiff_t source_size, ptrdiff_t size, ptrdiff_t start,
                ptrdiff_t count) {
    double scale = (double)(float)source_size / (double)size;
    double stretch = scale > 1 ? scale : 1, shrink = 1 / stretch;
    double reach = RADIUS[filter] * stretch;
    ptrdiff_t room = 2 * (ptrdiff_t)ceil(reach) + 2; /* Even, for whole pairs of halves. */

    size_t each = sizeof(Taps) + (size_t)room * (sizeof(int32_t) + 2 * sizeof(int16_t));
    Taps *taps = calloc(1, (size_t)count * each + (size_t)room * sizeof(double));
    if (!taps)
        return NULL;
    if (filter == TB_NEAREST) {
        pick_nearest(taps, scale, source_size, start, count);
        return taps;
    }
    double *exact = (double *)(taps + count);
    int32_t *weights = (int32_t *)(exact + room);
    int16_t *halves = (int16_t *)(weights + count * room);

    for (ptrdiff_t i = 0; i < count; i++, weights += room, halves += 2 * room) {
        double centre = ((double)(start + i) + 0.5) * scale, total = 0;
        ptrdiff_t first = (ptrdiff_t)(centre - reach + 0.5), end = (ptrdiff_t)(centre + reach + 0.5);
        end = end < source_size ? end : source_size;
        first = first < 0 ? 0 : first < end ? first : end;
        for (ptrdiff_t k = 0; k < end - first; k++)
            total += exact[k] = response(filter, ((double)(first + k) - centre + 0.5) * shrink);
        for (ptrdiff_t k = 0; k < end - first; k++) {
            double scaled = (total != 0 ? exact[k] / total : exact[k]) * (1 << WEIGHT_BITS);
            weights[k] = (int32_t)(scaled + copysign(0.5, scaled));
            int16_t *pair = halves + k / 2 * 4 + k % 2;
            pair[0] = (int16_t)(weights[k] & ((1 << LOW_BITS) - 1));
            pair[2] = (int16_t)(weights[k] >> LOW_BITS);
        }
        taps[i] = (Taps){first, end - first, weights, halves};
    }
    return taps;
}
