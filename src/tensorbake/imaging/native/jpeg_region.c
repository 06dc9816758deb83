/* Decode a JPEG, or part of it, with a libjpeg-turbo that the caller has loaded. */
#include <stdlib.h>

#include "jpeg_abi.h"

enum { ROWS_AT_ONCE = 16, NARROWEST = 32 };
/* Chroma is interpolated from its neighbours, which libjpeg lacks at the edges of a crop. */
enum { MARGIN = 2 };
/* For fewer bytes, filling the tables of huffman.c costs more than it saves. */
enum { SHORTEST_SCAN = 8192 };

static void give_up(State *state) { longjmp(state->errors->escape, 1); }

static void give_up_on_warning(State *state, int level) {
    if (level < 0)
        give_up(state);
}

static void catch_errors(const Libjpeg *jpeg, State *state, Errors *errors) {
    state->errors = jpeg->std_error(errors);
    state->memory = state->scan = NULL;
    errors->error_exit = give_up;
    errors->emit_message = give_up_on_warning;
}

/* libjpeg refuses a wrong version, then a wrong size, and each time names the right one. */
static int try_to_create(const Libjpeg *jpeg, State *state, int version) {
    if (setjmp(state->errors->escape))
        return state->errors->parameters[0];
    jpeg->create(state, version, 0);
    return 0;
}

int tb_jpeg_prepare(Libjpeg *jpeg) {
    State state;
    Errors errors;
    catch_errors(jpeg, &state, &errors);
    jpeg->version = try_to_create(jpeg, &state, 0);
    if (jpeg->version != 62 && jpeg->version != 70 && jpeg->version != 80)
        return 1;
    jpeg->state_bytes = try_to_create(jpeg, &state, (int)jpeg->version);
    return jpeg->state_bytes < (ptrdiff_t)offsetof(State, options) || jpeg->state_bytes > MAX_STATE_BYTES;
}

static int read_rows(const Libjpeg *jpeg, State *state, uint8_t *first, ptrdiff_t stride,
                     ptrdiff_t count) {
    while (count > 0) {
        uint8_t *rows[ROWS_AT_ONCE];
        unsigned wanted = count < ROWS_AT_ONCE ? (unsigned)count : ROWS_AT_ONCE;
        for (unsigned i = 0; i < wanted; i++)
            rows[i] = first + i * stride;
        unsigned given = jpeg->read_scanlines(state, rows, wanted);
        if (!given)
            return 1;
        first += given * stride, count -= given;
    }
    return 0;
}

static int skip_rows(const Libjpeg *jpeg, State *state, ptrdiff_t count) {
    return count > 0 && jpeg->skip_scanlines(state, (unsigned)count) != count;
}

static int decode_mcu(State *state, int16_t *const *blocks) {
    if (read_unit(state->scan, blocks))
        give_up(state);
    return 1;
}

/* Put huffman.c in place of libjpeg's entropy decoder, for a file of the most usual kind. */
static void take_over_scan(const Libjpeg *jpeg, State *state) {
    if (jpeg->version != 62 || jpeg->state_bytes != offsetof(State, beyond_6b))
        return;
    int is_lossless = state->last_place != 63;
    if (is_lossless || state->is_arithmetic || state->restart_interval ||
        state->source->left < SHORTEST_SCAN)
        return;
    Unit unit = {.components = state->scan_components, .blocks = state->blocks,
                 .component_of = state->component_of};
    for (int i = 0; i < unit.components; i++) {
        unit.dc[i] = state->dc_codes[state->in_scan[i]->dc_codes];
        unit.ac[i] = state->ac_codes[state->in_scan[i]->ac_codes];
    }
    size_t size = state->source->left;
    if ((state->scan = open_scan(&unit, state->source->next, &size))) {
        state->source->next += size, state->source->left -= size;
        state->entropy->decode_mcu = decode_mcu;
    }
}

typedef struct {
    uint8_t *result;
    const uint8_t *data;
    ptrdiff_t size, height, width, colors, top, left, bottom, right;
} Job;

static int decode(const Libjpeg *jpeg, State *state, const Job *job) {
    jpeg->create(state, (int)jpeg->version, (size_t)jpeg->state_bytes);
    jpeg->mem_src(state, job->data, (unsigned long)job->size);
    if (jpeg->read_header(state, 1) != HEADER_OK || state->height != job->height ||
        state->width != job->width)
        return 1;
    /* Refuse progressive files: little work could be saved, and their smoothing reaches further. */
    if (jpeg->has_multiple_scans(state))
        return 1;
    static const int spaces[] = {[TB_GRAY] = JCS_GRAYSCALE, [TB_RGB] = JCS_RGB, [TB_BGR] = JCS_EXT_BGR};
    state->output_colors = spaces[job->colors];
    if (!jpeg->start(state))
        return 1;
    take_over_scan(jpeg, state);

    ptrdiff_t from = job->left > MARGIN ? job->left - MARGIN : 0;
    ptrdiff_t to = job->right + MARGIN < job->width ? job->right + MARGIN : job->width;
    unsigned left = 0, width = (unsigned)job->width;
    if (to - from >= NARROWEST) { /* libjpeg does not interpolate the chroma of a narrow strip. */
        left = (unsigned)from, width = (unsigned)(to - from);
        jpeg->crop_scanline(state, &left, &width);
        if (left > from || left + width != to)
            return 1;
    }
    ptrdiff_t channels = job->colors == TB_GRAY ? 1 : 3, stride = job->width * channels;
    uint8_t *column = job->result + left * channels;
    if (skip_rows(jpeg, state, job->top) ||
        read_rows(jpeg, state, column + job->top * stride, stride, job->bottom - job->top))
        return 1;
    /* Read the last row: skipping to the very end reads no data, and would miss a truncation. */
    if (job->bottom < job->height &&
        (skip_rows(jpeg, state, job->height - 1 - job->bottom) ||
         read_rows(jpeg, state, column + (job->height - 1) * stride, stride, 1)))
        return 1;
    return (state->scan && !is_used_up(state->scan)) || !jpeg->finish(state);
}

static int try_to_decode(const Libjpeg *jpeg, State *state, const Job *job) {
    if (setjmp(state->errors->escape))
        return 1;
    return decode(jpeg, state, job);
}

int tb_jpeg_region(const Libjpeg *jpeg, uint8_t *result, const uint8_t *data, ptrdiff_t size,
                   ptrdiff_t height, ptrdiff_t width, ptrdiff_t colors, ptrdiff_t top,
                   ptrdiff_t left, ptrdiff_t bottom, ptrdiff_t right) {
    State state;
    Errors errors;
    catch_errors(jpeg, &state, &errors);
    Job job = {result, data, size, height, width, colors, top, left, bottom, right};
    int failed = try_to_decode(jpeg, &state, &job);
    jpeg->destroy(&state);
    free(state.scan);
    return failed;
}
