/* The NEON kernels. Every 64-bit Arm processor has these instructions. */
#include "kernels.h"

#ifdef TB_NEON
#include <arm_neon.h>

static inline int32x4_t widen(uint16x4_t values) { return vreinterpretq_s32_u32(vmovl_u16(values)); }

static inline uint8x8_t narrow(int32x4_t front, int32x4_t back) {
    return vqmovun_s16(vcombine_s16(vmovn_s32(vshrq_n_s32(front, WEIGHT_BITS)),
                                    vmovn_s32(vshrq_n_s32(back, WEIGHT_BITS))));
}

static void blend(uint8_t *result, const uint8_t *rows, ptrdiff_t stride, ptrdiff_t length,
                  const Taps *taps) {
    const int32x4_t half = vdupq_n_s32(1 << (WEIGHT_BITS - 1));
    for (ptrdiff_t start = 0; start < length; start += 16) {
        ptrdiff_t x = start + 16 <= length ? start : length - 16;
        int32x4_t sums[4] = {half, half, half, half};
        for (ptrdiff_t k = 0; k < taps->count; k++) {
            uint8x16_t row = vld1q_u8(rows + k * stride + x);
            uint16x8_t front = vmovl_u8(vget_low_u8(row)), back = vmovl_high_u8(row);
            int32_t weight = taps->weights[k];
            sums[0] = vmlaq_n_s32(sums[0], widen(vget_low_u16(front)), weight);
            sums[1] = vmlaq_n_s32(sums[1], widen(vget_high_u16(front)), weight);
            sums[2] = vmlaq_n_s32(sums[2], widen(vget_low_u16(back)), weight);
            sums[3] = vmlaq_n_s32(sums[3], widen(vget_high_u16(back)), weight);
        }
        vst1q_u8(result + x, vcombine_u8(narrow(sums[0], sums[1]), narrow(sums[2], sums[3])));
    }
}

/* Four perfect shuffles transpose 16 by 16 bytes. */
static void transpose_tile(uint8_t *result, ptrdiff_t result_stride, const uint8_t *source,
                           ptrdiff_t source_stride) {
    uint8x16_t rows[16], mixed[16];
    for (int i = 0; i < 16; i++)
        rows[i] = vld1q_u8(source + i * source_stride);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 8; i++) {
            mixed[2 * i] = vzip1q_u8(rows[i], rows[i + 8]);
            mixed[2 * i + 1] = vzip2q_u8(rows[i], rows[i + 8]);
        }
        for (int i = 0; i < 8; i++) {
            rows[2 * i] = vzip1q_u8(mixed[i], mixed[i + 8]);
            rows[2 * i + 1] = vzip2q_u8(mixed[i], mixed[i + 8]);
        }
    }
    for (int i = 0; i < 16; i++)
        vst1q_u8(result + i * result_stride, rows[i]);
}

const Instructions *vector_instructions(void) {
    static const Instructions neon = {"neon", blend, 16, transpose_tile, 16};
    return &neon;
}
#endif
