/* Lossless compression of cached pixels. cache/compression.py describes the format. */
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a word's first byte is its lowest");

/* Differences of 0, -1, 1, -2, ... become 0, 1, 2, 3, ..., so small ones have no high bits. */
TB_INLINE uint8_t fold(uint8_t value) { return (uint8_t)(value + value) ^ (value > 127 ? 255 : 0); }
TB_INLINE uint8_t unfold(uint8_t code) { return (uint8_t)(code >> 1) ^ (code & 1 ? 255 : 0); }

/* Swap bit j of byte i with bit i of byte j, in each word. */
TB_INLINE void transpose_bits(uint64_t *words, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) {
        uint64_t word = words[i], swapped;
        swapped = (word ^ word >> 7) & 0x00AA00AA00AA00AA, word ^= swapped ^ swapped << 7;
        swapped = (word ^ word >> 14) & 0x0000CCCC0000CCCC, word ^= swapped ^ swapped << 14;
        swapped = (word ^ word >> 28) & 0x00000000F0F0F0F0, word ^= swapped ^ swapped << 28;
        words[i] = word;
    }
}

/* Both are inlined with a constant number of channels, so that the compiler vectorises them. */
TB_INLINE void subtract_row(uint8_t *restrict codes, const uint8_t *restrict row,
                            const uint8_t *restrict above, ptrdiff_t width, int channels) {
    for (ptrdiff_t x = 0; x < width; x++) {
        uint8_t before = 0;
        for (int c = 0; c < channels; c++) {
            uint8_t change = (uint8_t)(row[channels * x + c] - above[channels * x + c]);
            codes[c * width + x] = fold((uint8_t)(change - before));
            before = change;
        }
    }
}

TB_INLINE void restore_row(uint8_t *restrict row, const uint8_t *restrict codes,
                           const uint8_t *restrict above, ptrdiff_t width, int channels) {
    for (ptrdiff_t x = 0; x < width; x++) {
        uint8_t change = 0;
        for (int c = 0; c < channels; c++) {
            change = (uint8_t)(change + unfold(codes[c * width + x]));
            row[channels * x + c] = (uint8_t)(above[channels * x + c] + change);
        }
    }
}

/* Writes all 8 bytes, which is quicker than writing the ones that count. */
TB_INLINE unsigned put_word(uint8_t **to, uint64_t word) {
    unsigned length = (unsigned)(71 - __builtin_clzll(word | 1)) / 8 - !word;
    memcpy(*to, &word, 8);
    *to += length;
    return length;
}

TB_INLINE uint64_t take_word(const uint8_t **from, unsigned length) {
    static const uint64_t masks[16] = {
        0, ~0ull >> 56, ~0ull >> 48, ~0ull >> 40, ~0ull >> 32, ~0ull >> 24, ~0ull >> 16, ~0ull >> 8,
        ~0ull};
    uint64_t word;
    memcpy(&word, *from, 8);
    *from += length;
    return word & masks[length];
}

TB_INLINE ptrdiff_t compress(uint8_t *result, const uint8_t *pixels, ptrdiff_t height,
                             ptrdiff_t width, ptrdiff_t channels) {
    ptrdiff_t stride = width * channels, pairs = (stride + 15) / 16;
    uint64_t *words = calloc((size_t)(4 * pairs), 8);
    if (!words)
        return -1;
    const uint8_t *above = (const uint8_t *)(words + 2 * pairs); /* Zeros, for the first row. */
    uint8_t *lengths = result, *to = result + height * pairs;
    for (ptrdiff_t y = 0; y < height; y++, above = pixels, pixels += stride) {
        words[2 * pairs - 2] = words[2 * pairs - 1] = 0;
        if (channels == 3)
            subtract_row((uint8_t *)words, pixels, above, width, 3);
        else
            subtract_row((uint8_t *)words, pixels, above, width, 1);
        transpose_bits(words, 2 * pairs);
        for (ptrdiff_t i = 0; i < pairs; i++) {
            unsigned first = put_word(&to, words[2 * i]);
            *lengths++ = (uint8_t)(first | put_word(&to, words[2 * i + 1]) << 4);
        }
    }
    free(words);
    memset(to, 0, 8);
    return to + 8 - result;
}

TB_INLINE int decompress(uint8_t *pixels, const uint8_t *data, ptrdiff_t size, ptrdiff_t height,
                         ptrdiff_t width, ptrdiff_t channels) {
    ptrdiff_t stride = width * channels, pairs = (stride + 15) / 16, expected = height * pairs + 8;
    for (ptrdiff_t i = 0; i < height * pairs && i < size; i++)
        expected += (data[i] & 15) + (data[i] >> 4);
    if (size != expected)
        return 1;
    uint64_t *words = calloc((size_t)(4 * pairs), 8);
    if (!words)
        return -1;
    const uint8_t *above = (const uint8_t *)(words + 2 * pairs);
    const uint8_t *lengths = data, *from = data + height * pairs;
    for (ptrdiff_t y = 0; y < height; y++, above = pixels, pixels += stride) {
        for (ptrdiff_t i = 0; i < pairs; i++) {
            unsigned both = *lengths++;
            words[2 * i] = take_word(&from, both & 15);
            words[2 * i + 1] = take_word(&from, both >> 4);
        }
        transpose_bits(words, 2 * pairs);
        if (channels == 3)
            restore_row(pixels, (const uint8_t *)words, above, width, 3);
        else
            restore_row(pixels, (const uint8_t *)words, above, width, 1);
    }
    free(words);
    return 0;
}

TB_WIDE static ptrdiff_t compress_wide(uint8_t *result, const uint8_t *pixels, ptrdiff_t height,
                                       ptrdiff_t width, ptrdiff_t channels) {
    return compress(result, pixels, height, width, channels);
}

TB_WIDE static int decompress_wide(uint8_t *pixels, const uint8_t *data, ptrdiff_t size,
                                   ptrdiff_t height, ptrdiff_t width, ptrdiff_t channels) {
    return decompress(pixels, data, size, height, width, channels);
}

ptrdiff_t tb_compress(uint8_t *result, const uint8_t *pixels, ptrdiff_t height, ptrdiff_t width,
                      ptrdiff_t channels) {
    return vector_instructions() ? compress_wide(result, pixels, height, width, channels)
                                 : compress(result, pixels, height, width, channels);
}

int tb_decompress(uint8_t *pixels, const uint8_t *data, ptrdiff_t size, ptrdiff_t height,
                  ptrdiff_t width, ptrdiff_t channels) {
    return vector_instructions() ? decompress_wide(pixels, data, size, height, width, channels)
                                 : decompress(pixels, data, size, height, width, channels);
}
