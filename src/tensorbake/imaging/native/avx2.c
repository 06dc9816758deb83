/* The AVX2 kernels. Only these functions use AVX2, so the library loads on any x86-64. */
#include "kernels.h"

#ifdef TB_AVX2
#include <immintrin.h>
#include <string.h>

#define AVX2 __attribute__((target("avx2")))

AVX2 static inline __m256i load(const uint8_t *bytes) {
    return _mm256_loadu_si256((const __m256i *)bytes);
}

AVX2 static inline __m256i repeat_pair(const int16_t *pair) {
    int32_t both;
    memcpy(&both, pair, sizeof both);
    return _mm256_set1_epi32(both);
}

/* A weight has 22 bits and the fast multiplier takes 16, so each half gets its own exact sum. */
AVX2 static void blend(uint8_t *result, const uint8_t *rows, ptrdiff_t stride, ptrdiff_t length,
                       const Taps *taps) {
    const __m256i zero = _mm256_setzero_si256(), half = _mm256_set1_epi32(1 << (WEIGHT_BITS - 1));
    const ptrdiff_t count = taps->count;
    for (ptrdiff_t start = 0; start < length; start += 32) {
        ptrdiff_t x = start + 32 <= length ? start : length - 32;
        __m256i low[4] = {half, half, half, half}, high[4] = {zero, zero, zero, zero};
        for (ptrdiff_t k = 0; k < count; k += 2) {
            /* An odd last row is paired with itself, and the copy has a weight of zero. */
            const uint8_t *row = rows + k * stride + x;
            __m256i a = load(row), b = load(k + 1 < count ? row + stride : row);
            __m256i front = _mm256_unpacklo_epi8(a, b), back = _mm256_unpackhi_epi8(a, b);
            __m256i pairs[4] = {_mm256_unpacklo_epi8(front, zero), _mm256_unpackhi_epi8(front, zero),
                                _mm256_unpacklo_epi8(back, zero), _mm256_unpackhi_epi8(back, zero)};
            __m256i lows = repeat_pair(taps->halves + 2 * k);
            __m256i highs = repeat_pair(taps->halves + 2 * k + 2);
            for (int i = 0; i < 4; i++) {
                low[i] = _mm256_add_epi32(low[i], _mm256_madd_epi16(pairs[i], lows));
                high[i] = _mm256_add_epi32(high[i], _mm256_madd_epi16(pairs[i], highs));
            }
        }
        for (int i = 0; i < 4; i++) {
            __m256i sum = _mm256_add_epi32(low[i], _mm256_slli_epi32(high[i], LOW_BITS));
            low[i] = _mm256_srai_epi32(sum, WEIGHT_BITS);
        }
        __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(low[0], low[1]),
                                            _mm256_packs_epi32(low[2], low[3]));
        _mm256_storeu_si256((__m256i *)(result + x), bytes);
    }
}

/* Four perfect shuffles transpose 16 by 16 bytes, here once in each 128-bit lane. */
AVX2 static void transpose_tile(uint8_t *result, ptrdiff_t result_stride, const uint8_t *source,
                                ptrdiff_t source_stride) {
    __m256i rows[16], mixed[16];
    for (int i = 0; i < 16; i++)
        rows[i] = load(source + i * source_stride);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 8; i++) {
            mixed[2 * i] = _mm256_unpacklo_epi8(rows[i], rows[i + 8]);
            mixed[2 * i + 1] = _mm256_unpackhi_epi8(rows[i], rows[i + 8]);
        }
        for (int i = 0; i < 8; i++) {
            rows[2 * i] = _mm256_unpacklo_epi8(mixed[i], mixed[i + 8]);
            rows[2 * i + 1] = _mm256_unpackhi_epi8(mixed[i], mixed[i + 8]);
        }
    }
    for (int i = 0; i < 16; i++) {
        _mm_storeu_si128((__m128i *)(result + i * result_stride), _mm256_castsi256_si128(rows[i]));
        _mm_storeu_si128((__m128i *)(result + (i + 16) * result_stride),
                         _mm256_extracti128_si256(rows[i], 1));
    }
}

const Instructions *vector_instructions(void) {
    static const Instructions avx2 = {"avx2", blend, 32, transpose_tile, 32};
    return __builtin_cpu_supports("avx2") ? &avx2 : NULL;
}
#endif
