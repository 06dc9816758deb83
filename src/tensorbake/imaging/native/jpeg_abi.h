/* The few parts of libjpeg's interface that are needed, since its headers may not be installed. */
#ifndef TENSORBAKE_JPEG_ABI_H
#define TENSORBAKE_JPEG_ABI_H

#include <setjmp.h>

#include "huffman.h"

enum { MAX_STATE_BYTES = 4096 };
enum { HEADER_OK = 1, JCS_GRAYSCALE = 1, JCS_RGB = 2, JCS_EXT_BGR = 8 };

typedef struct State State;

/* The start of `jpeg_error_mgr`, room for the rest of it, and the buffer for longjmp. */
typedef struct {
    void (*error_exit)(State *);
    void (*emit_message)(State *, int level);
    void (*other_handlers[3])(void);
    int code;
    int parameters[20];
    void *rest[32];
    jmp_buf escape;
} Errors;

/* The starts of `jpeg_source_mgr`, `jpeg_component_info` and `jpeg_entropy_decoder`. */
typedef struct {
    const uint8_t *next;
    size_t left;
} Source;

typedef struct {
    int id, index, sampling[2], quantization, dc_codes, ac_codes;
} Component;

typedef struct {
    void (*start_pass)(State *);
    int (*decode_mcu)(State *, int16_t *const *blocks);
} Entropy;

/* `jpeg_decompress_struct`. Up to `options`, ABI versions 6b, 7 and 8 agree. The rest is 6b's. */
struct State {
    Errors *errors;
    void *memory, *progress;
    Scan *scan; /* `client_data` */
    int is_decompressor, global_state;
    Source *source;
    unsigned width, height;
    int components, stored_colors, output_colors;
    int options[31];
    void *coefficient_bits, *quantization[4];
    const Codes *dc_codes[4], *ac_codes[4];
    int precision;
    Component *all_components;
    int is_progressive, is_arithmetic;
    uint8_t conditioning[48];
    unsigned restart_interval;
    int markers[6];
    void *saved_markers;
    int sampling[4];
    void *range_limit;
    int scan_components;
    Component *in_scan[MAX_IN_SCAN];
    unsigned units_across, units_down;
    int blocks, component_of[MAX_BLOCKS], first_place, last_place, approximation[2], unread_marker;
    void *earlier_modules[6];
    Entropy *entropy;
    void *later_modules[4];
    char beyond_6b[MAX_STATE_BYTES];
};

/* The first members are in the order of FUNCTIONS in libjpeg.py. */
struct Libjpeg {
    Errors *(*std_error)(Errors *);
    void (*create)(State *, int version, size_t size);
    void (*destroy)(State *);
    void (*mem_src)(State *, const uint8_t *, unsigned long size);
    int (*read_header)(State *, int require_image);
    int (*has_multiple_scans)(State *);
    int (*start)(State *);
    void (*crop_scanline)(State *, unsigned *left, unsigned *width);
    unsigned (*skip_scanlines)(State *, unsigned count);
    unsigned (*read_scanlines)(State *, uint8_t **rows, unsigned count);
    int (*finish)(State *);
    ptrdiff_t version, state_bytes;
};

#endif
