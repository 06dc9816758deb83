/* Resampling, table lookup, colour sums, partial decoding and compression, for 8-bit images. */
#ifndef TENSORBAKE_KERNELS_H
#define TENSORBAKE_KERNELS_H

#include <stddef.h>
#include <stdint.h>

/* Raise it, and INTERFACE in __init__.py, when a signature or a result changes. */
#define TB_INTERFACE 6
#define TB_PRIVATE __attribute__((visibility("hidden")))

enum { TB_NEAREST, TB_BOX, TB_BILINEAR, TB_HAMMING, TB_BICUBIC, TB_LANCZOS };

int tb_interface(void);

/* "avx2", "neon" or "scalar": what this processor runs. */
const char *tb_instructions(void);

/* Write a window of the source as Pillow would resize it. Nonzero: out of memory. */
int tb_resample(uint8_t *result, const uint8_t *source, ptrdiff_t source_stride,
                ptrdiff_t source_height, ptrdiff_t source_width, ptrdiff_t channels,
                ptrdiff_t height, ptrdiff_t width, ptrdiff_t top, ptrdiff_t left,
                ptrdiff_t window_height, ptrdiff_t window_width, ptrdiff_t filter,
                ptrdiff_t height_first);

/* Like tb_resample, for OpenCV's INTER_AREA and up to 4 channels. Neither side may grow. */
int tb_shrink_area(uint8_t *result, const uint8_t *source, ptrdiff_t source_stride,
                   ptrdiff_t source_height, ptrdiff_t source_width, ptrdiff_t channels,
                   ptrdiff_t height, ptrdiff_t width, ptrdiff_t top, ptrdiff_t left,
                   ptrdiff_t window_height, ptrdiff_t window_width);

/* Add a 3-channel image to `totals`, and channel i times channel j <= i to products[3 * i + j]. */
void tb_add_colors(uint32_t *totals, uint64_t *products, const uint8_t *source,
                   ptrdiff_t source_stride, ptrdiff_t height, ptrdiff_t width);

/* result[y, x, c] = tables[c][source[y, x, c]], for items of 1, 2 or 4 bytes. Strides are bytes,
 * and the source's pixels are `source_step` apart. */
void tb_look_up(void *result, const uint8_t *source, const void *tables, ptrdiff_t source_stride,
                ptrdiff_t source_step, ptrdiff_t height, ptrdiff_t width, ptrdiff_t channels,
                ptrdiff_t row_stride, ptrdiff_t column_stride, ptrdiff_t channel_stride,
                ptrdiff_t item_size);

/* Compress a packed image of 1 or 3 channels, and return the size. Negative: out of memory.
 * `result` needs 17 bytes for every 16 that a row has or starts, and 8 more. */
ptrdiff_t tb_compress(uint8_t *result, const uint8_t *pixels, ptrdiff_t height, ptrdiff_t width,
                      ptrdiff_t channels);

/* Undo tb_compress. Negative: out of memory. Positive: the data is no image of that size. */
int tb_decompress(uint8_t *pixels, const uint8_t *data, ptrdiff_t size, ptrdiff_t height,
                  ptrdiff_t width, ptrdiff_t channels);

/* libjpeg-turbo's functions, which the caller has looked up. */
typedef struct Libjpeg Libjpeg;
enum { TB_GRAY, TB_RGB, TB_BGR };

/* Call it once for each Libjpeg. Nonzero: that library cannot be used. */
int tb_jpeg_prepare(Libjpeg *jpeg);

/* Fill in at least the rows and columns from (top, left) up to (bottom, right) of a packed image.
 * Nonzero: the file is not a plain one of that size, or libjpeg had a complaint. */
int tb_jpeg_region(const Libjpeg *jpeg, uint8_t *result, const uint8_t *data, ptrdiff_t size,
                   ptrdiff_t height, ptrdiff_t width, ptrdiff_t colors, ptrdiff_t top,
                   ptrdiff_t left, ptrdiff_t bottom, ptrdiff_t right);

/* The rest is shared between the library's files. */

enum { WEIGHT_BITS = 22, LOW_BITS = 11, TILE_ROWS = 16 };

/* The source pixels that make one resized pixel, along one axis. */
typedef struct {
    ptrdiff_t first, count;
    const int32_t *weights;
    /* For 16-bit multipliers: for every two weights, their low LOW_BITS bits, then the rest. */
    const int16_t *halves;
} Taps;

/* Taps for resized pixels [start, start + count), in one block for free(). NULL: out of memory. */
TB_PRIVATE Taps *plan_taps(int filter, ptrdiff_t source_size, ptrdiff_t size, ptrdiff_t start,
                           ptrdiff_t count);

/* result[i] = the weighted sum over k of rows[k * stride + i], for i below length. */
typedef void Blend(uint8_t *result, const uint8_t *rows, ptrdiff_t stride, ptrdiff_t length,
                   const Taps *taps);

/* Transpose TILE_ROWS rows of `tile_columns` bytes. */
typedef void TransposeTile(uint8_t *result, ptrdiff_t result_stride, const uint8_t *source,
                           ptrdiff_t source_stride);

/* All that differs between processors. */
typedef struct {
    const char *name;
    Blend *blend;
    ptrdiff_t shortest_blend;
    TransposeTile *transpose_tile;
    ptrdiff_t tile_columns;
} Instructions;

/* NULL where this processor has neither AVX2 nor NEON. */
TB_PRIVATE const Instructions *vector_instructions(void);

/* Look up every third byte of the source's rows, into packed rows of 4-byte items. */
typedef void LookUpPlane(char *result, ptrdiff_t result_stride, const uint8_t *source,
                         ptrdiff_t source_stride, const uint8_t *table, ptrdiff_t height,
                         ptrdiff_t width);

/* NULL where this processor has nothing faster than a plain loop for rows of that width. */
TB_PRIVATE LookUpPlane *plane_lookup(ptrdiff_t width);

#if !defined(TB_SCALAR) && defined(__x86_64__)
#define TB_AVX2
#elif !defined(TB_SCALAR) && defined(__aarch64__)
#define TB_NEON
#endif

/* Plain loops are TB_INLINE, and compiled a second time inside a TB_WIDE function, which may be
 * called only if there are vector_instructions(). */
#define TB_INLINE static inline __attribute__((always_inline))
#ifdef TB_AVX2
#define TB_WIDE __attribute__((target("avx2")))
#else
#define TB_WIDE
#endif

#endif
