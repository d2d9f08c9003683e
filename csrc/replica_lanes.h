/* Vector vocabulary for integer lanes of FIELD_BITS bits, 32 or 64, which the includer defines.
 * Each lane is one replica. A word holds a unit's state in up to GROUP of them, lane 0 lowest. */
#pragma once

#include "graph.h"
#include "vector.h"

#if FIELD_BITS == 32
typedef int32_t field;
#else
typedef int64_t field;
#endif

typedef field vfield __attribute__((vector_size(4 * LANES)));
typedef double vdouble __attribute__((vector_size(4 * LANES)));

enum { FIELD_LANES = LANES * 32 / FIELD_BITS, GROUP_VECTORS = GROUP / FIELD_LANES };

#if LANES == 16 && FIELD_BITS == 32
typedef __mmask16 __attribute__((may_alias)) lane_mask;
#define WITH_WIDTH(name) name##_epi32
#elif LANES == 16
typedef __mmask8 __attribute__((may_alias)) lane_mask;
#define WITH_WIDTH(name) name##_epi64
#endif

#if LANES == 16

/* For vector v of a group: `yes` in the lanes that are set in the word, else `no`. */
INLINE vfield pick(const uint32_t *word, int v, vfield yes, vfield no)
{
    lane_mask mask = ((const lane_mask *)word)[v];
    return (vfield)WITH_WIDTH(_mm512_mask_blend)(mask, (__m512i)no, (__m512i)yes);
}

INLINE vfield add_where(const uint32_t *word, int v, vfield sum, vfield x)
{
    lane_mask mask = ((const lane_mask *)word)[v];
    return (vfield)WITH_WIDTH(_mm512_mask_add)((__m512i)sum, mask, (__m512i)sum, (__m512i)x);
}

INLINE uint32_t below_bits(vfield a, vfield b)
{
    return JOIN(WITH_WIDTH(_mm512_cmplt), mask)((__m512i)a, (__m512i)b);
}

#else

INLINE vfield lanes_set(const uint32_t *word, int v)
{
    vuint place = 1u << (lane_index() / (FIELD_BITS / 32) + (uint32_t)v * FIELD_LANES);
    return (vfield)((place & *word) == place);
}

INLINE vfield pick(const uint32_t *word, int v, vfield yes, vfield no)
{
    return no ^ (lanes_set(word, v) & (yes ^ no));
}

INLINE vfield add_where(const uint32_t *word, int v, vfield sum, vfield x)
{
    return sum + (lanes_set(word, v) & x);
}

INLINE uint32_t below_bits(vfield a, vfield b)
{
    if (FIELD_BITS == 32) return (uint32_t)mask_bits((vint)(a < b));
    uint32_t bits = 0;
    UNROLL for (int lane = 0; lane < FIELD_LANES; lane++) bits |= (uint32_t)(a[lane] < b[lane]) << lane;
    return bits;
}

#endif

/* Calls function(..., n) with a constant n, enough vectors for the lanes, which keeps them
 * in registers. */
#define WITH_VECTORS(n_lanes, function, ...)                                 \
    ((n_lanes) <= FIELD_LANES ? function(__VA_ARGS__, 1)                     \
     : (n_lanes) <= GROUP / 2 ? function(__VA_ARGS__, GROUP_VECTORS / 2)     \
                              : function(__VA_ARGS__, GROUP_VECTORS))
