/* Table lookup with AVX-512's byte permutes, which hold a whole table in registers. */
#include "kernels.h"

#ifdef TB_AVX2
#include <immintrin.h>

#define VBMI __attribute__((target("avx512bw,avx512vbmi")))

enum { LANES = 64 };

VBMI static void look_up(char *result, ptrdiff_t result_stride, const uint8_t *source,
                         ptrdiff_t source_stride, const uint8_t *table, ptrdiff_t height,
                         ptrdiff_t width) {
    /* quarters[b][q] has byte b of the items from 64 q on. */
    union { uint8_t bytes[4][256]; __m512i quarters[4][4]; } split;
    for (int i = 0; i < 256; i++)
        for (int b = 0; b < 4; b++)
            split.bytes[b][i] = table[4 * i + b];
    /* Unpacking works within 16-byte lanes, so gather the pixels in the order that undoes it. */
    union { uint8_t bytes[LANES]; __m512i all; } order;
    for (int i = 0; i < LANES; i++)
        order.bytes[i] = (uint8_t)(3 * (i / 4 % 4 * 16 + i / 16 * 4 + i % 4));
    const __mmask64 in_last_third = _mm512_movepi8_mask(order.all);

    for (ptrdiff_t y = 0; y < height; y++)
        for (ptrdiff_t start = 0; start < width; start += LANES) {
            ptrdiff_t x = start + LANES <= width ? start : width - LANES;
            const uint8_t *from = source + y * source_stride + 3 * x;
            __m512i levels = _mm512_permutex2var_epi8(_mm512_loadu_si512(from), order.all,
                                                      _mm512_loadu_si512(from + LANES));
            /* The two bytes after the last pixel's level may lie outside the image. */
            __m512i last = _mm512_maskz_loadu_epi8(~0ull >> 2, from + 2 * LANES);
            levels = _mm512_mask_permutexvar_epi8(levels, in_last_third, order.all, last);
            __m512i bytes[4];
            for (int b = 0; b < 4; b++) {
                const __m512i *q = split.quarters[b];
                bytes[b] = _mm512_mask_blend_epi8(_mm512_movepi8_mask(levels),
                                                  _mm512_permutex2var_epi8(q[0], levels, q[1]),
                                                  _mm512_permutex2var_epi8(q[2], levels, q[3]));
            }
            __m512i low[2] = {_mm512_unpacklo_epi8(bytes[0], bytes[1]),
                              _mm512_unpackhi_epi8(bytes[0], bytes[1])};
            __m512i high[2] = {_mm512_unpacklo_epi8(bytes[2], bytes[3]),
                               _mm512_unpackhi_epi8(bytes[2], bytes[3])};
            char *to = result + y * result_stride + 4 * x;
            for (int i = 0; i < 2; i++, to += 2 * LANES) {
                _mm512_storeu_si512(to, _mm512_unpacklo_epi16(low[i], high[i]));
                _mm512_storeu_si512(to + LANES, _mm512_unpackhi_epi16(low[i], high[i]));
            }
        }
}

LookUpPlane *plane_lookup(ptrdiff_t width) {
    return width >= LANES && __builtin_cpu_supports("avx512vbmi") ? look_up : NULL;
}
#else
LookUpPlane *plane_lookup(ptrdiff_t width) { return (void)width, NULL; }
#endif
