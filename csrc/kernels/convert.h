/* Between rows as users store them and the engine's bits and panels. */
#pragma once

#include "../isa.h"

enum { UINT8, FLOAT32, FLOAT64 };

/* What reading found. */
enum {
    FOUND_REAL = 1,     /* a value other than 0 and 1, in a Bernoulli unit */
    FOUND_OUTSIDE = 2,  /* a value outside [0, 1] by more than RANGE_TOLERANCE */
    FOUND_MISSING = 4,  /* NaN */
    FOUND_INVALID = 8,  /* infinity, a magnitude from HUGE_VALUE up, or no such category */
};

#define RANGE_TOLERANCE 1e-4f /* far above a scaler's rounding, far below a mistake */
#define HUGE_VALUE 1e18f      /* its square still fits float32 */

typedef struct {
    /* Packs n values into words `stride` apart. False if any is neither 0 nor 1. */
    bool (*pack)(const void *row, int type, isize n, uint64_t *bits, isize stride);
    /* Fills one row of successive panels with (row - shift) * scale, in double precision. */
    void (*encode)(const void *row, int type, isize n, const double *shift, const double *scale,
                   float *values, isize stride);
    /* Marks a panel's nonzero and missing entries, and zeroes the missing. Returns FOUND_*. */
    int (*classify)(float *panel, isize n_rows, uint64_t *bits, uint64_t *missing);
    /* row = values / scale + shift, for up to one panel; a copy if shift is NULL. */
    void (*decode)(const float *values, isize n, const double *shift, const double *scale,
                   void *row, int type);
} ConvertKernels;

DECLARE_TABLES(ConvertKernels, convert);
