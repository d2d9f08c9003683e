#include "convert.h"

#include "../vector.h"

typedef double vdouble __attribute__((vector_size(8 * LANES)));

/* The nonzero bits of 64 values. Sets bits of `other` if any is neither 0 nor 1. */
INLINE uint64_t pack_word(const char *values, int type, vuint *other)
{
    uint64_t bits = 0;
    if (type == UINT8) {
        UNROLL for (int i = 0; i < PANEL; i += 4 * LANES) {
            vuint bytes = (vuint)load(values + i);
            *other |= bytes & 0xfefefefeu;
            bits |= nonzero_bytes(bytes) << i;
        }
        return bits;
    }
    UNROLL for (int i = 0; i < PANEL; i += LANES) {
        vfloat x;
        if (type == FLOAT32) {
            x = load(values + 4 * i);
        } else {
            vdouble wide;
            memcpy(&wide, values + 8 * i, sizeof wide);
            x = __builtin_convertvector(wide, vfloat);
        }
        *other |= (vuint)((x != 0) & (x != 1));
        bits |= unequal_bits(x, splat(0)) << i;
    }
    return bits;
}

INLINE bool pack_as(const char *row, int type, isize size, isize n, uint64_t *bits, isize stride)
{
    vuint other = {0};
    isize whole = n / PANEL, rest = n % PANEL;
    for (isize word = 0; word < whole; word++)
        bits[word * stride] = pack_word(row + word * PANEL * size, type, &other);
    if (rest && whole) { /* the last 64 values, overlapping the word before */
        bits[whole * stride] = pack_word(row + (n - PANEL) * size, type, &other) >> (PANEL - rest);
    } else if (rest) {
        char padded[PANEL * sizeof(double)];
        memset(padded, 0, PANEL * size);
        memcpy(padded, row, rest * size);
        bits[0] = pack_word(padded, type, &other);
    }
    return !nonzero_bytes(other);
}

static bool pack(const void *row, int type, isize n, uint64_t *bits, isize stride)
{
    if (type == UINT8) return pack_as(row, UINT8, 1, n, bits, stride);
    if (type == FLOAT32) return pack_as(row, FLOAT32, 4, n, bits, stride);
    return pack_as(row, FLOAT64, 8, n, bits, stride);
}

static void encode(const void *row, int type, isize n, const double *shift, const double *scale,
                   float *restrict values, isize stride)
{
    for (isize first = 0; first < n; first += PANEL) {
        float *out = values + first / PANEL * stride;
        isize width = imin(PANEL, n - first);
        for (isize i = 0; i < width; i++) {
            isize at = first + i;
            double x = type == UINT8     ? ((const uint8_t *)row)[at]
                       : type == FLOAT32 ? ((const float *)row)[at]
                                         : ((const double *)row)[at];
            out[i] = (float)((x - shift[at]) * scale[at]);
        }
    }
}

static int classify(float *panel, isize n_rows, uint64_t *bits, uint64_t *missing)
{
    vfloat low = {0}, high = {0};
    vint real = {0};
    uint64_t any_missing = 0;
    for (isize r = 0; r < n_rows; r++) {
        uint64_t nonzero = 0, nan = 0;
        UNROLL for (int column = 0; column < PANEL; column += LANES) {
            vfloat x = load(panel + r * PANEL + column);
            nan |= unequal_bits(x, x) << column;
            x = blend(x == x, x, splat(0));
            store(panel + r * PANEL + column, x);
            nonzero |= unequal_bits(x, splat(0)) << column;
            real |= (x != 0) & (x != 1);
            low = vmin(low, x);
            high = vmax(high, x);
        }
        bits[r] = nonzero;
        any_missing |= missing[r] = nan;
    }
    return (nonzero_bytes((vuint)real) ? FOUND_REAL : 0) | (any_missing ? FOUND_MISSING : 0) |
           (less_bits(splat(RANGE_TOLERANCE), vmax(-low, high - 1)) ? FOUND_OUTSIDE : 0) |
           (less_bits(splat(HUGE_VALUE), vmax(-low, high)) ? FOUND_INVALID : 0);
}

static void decode(const float *values, isize n, const double *shift, const double *scale,
                   void *restrict row, int type)
{
    for (isize i = 0; i < n; i++) {
        double x = shift ? values[i] / scale[i] + shift[i] : values[i];
        if (type == FLOAT32)
            ((float *)row)[i] = (float)x;
        else
            ((double *)row)[i] = x;
    }
}

const ConvertKernels TABLE(convert) = {pack, encode, classify, decode};
