/* A general Boltzmann machine, and replicas of its state. */
#pragma once

#include "isa.h"

/* Replicas that are updated together. One word holds a unit's state in them all. */
enum { GROUP = 32 };

/* E = sum of linear[i] s[i], plus J s[i] s[j] once for each edge. States are `low` or 1. */
typedef struct {
    isize n_units;
    double low;
    int64_t *starts; /* unit i has the entries from starts[i] to starts[i + 1] */
    int32_t *neighbours;
    double *couplings; /* J, per entry */
    double *linear;
    double *bounds; /* per unit: |linear| + sum of |J| */
} Adjacency;

/* The same machine over states 0 and 1, in integers of 16, 32 or 64 bits: a unit's energy gap is
 * its bias plus the weights of the neighbours that are on. Integer sums are exact, so running
 * totals never drift, and no result depends on the order of the additions. */
typedef struct {
    const Adjacency *graph;
    double scale; /* integers per unit of energy */
    void *weights; /* per entry, of at least four bytes */
    void *biases;
    void *square; /* the weights again as a matrix if the graph is dense, else NULL */
    isize stride; /* of the rows of `square` and of a group's `gaps`: whole cache lines */
} FixedPoint;

typedef struct {
    uint32_t *bits;         /* per unit */
    const uint32_t *frozen; /* per unit, the lanes that may not flip; or NULL */
    int n_lanes;
    int64_t *energies; /* per lane, in fixed point, above that of the state with all units off */
    void *gaps;        /* [lane][unit] if they are being kept up to date, else NULL */
} Group;
