/* A general machine's energies in float64, and the passage between rows of states and groups.
 * The first three kernels cover the units from `first` to `stop`. */
#pragma once

#include "../graph.h"

typedef struct {
    /* Adds those units' share to each of GROUP energies. */
    void (*add_energies)(const Adjacency *graph, const Group *group, isize first, isize stop,
                         double *energies);
    /* Into out[lane][unit]: the energy with the unit off, less that with it on. */
    void (*gaps)(const Adjacency *graph, const Group *group, isize first, isize stop, double *out);
    /* Flips each unit in turn if that lowers the energy. Returns whether any flipped. */
    bool (*descend)(const Adjacency *graph, const Group *group, isize first, isize stop);
    /* Sets a lane where the row is positive and clears it where negative. Where it is zero the
     * lane stays. Unless `given` is NULL, the lane is set there wherever the row is not zero. */
    void (*put_row)(const int8_t *row, isize n, int lane, uint32_t *bits, uint32_t *given);
    void (*get_row)(const uint32_t *bits, isize n, int lane, int8_t low, int8_t *row);
    void (*copy_lanes)(const uint32_t *from, isize n, uint32_t lanes, uint32_t *to);
    void (*swap_lanes)(uint32_t *a, uint32_t *b, isize n, uint32_t lanes);
    /* out[k] += weight * the number of lanes with units left[k] and right[k] both on. */
    void (*count_pairs)(const uint32_t *bits, const int32_t *left, const int32_t *right, isize n,
                        double weight, double *out);
} LandscapeKernels;

DECLARE_TABLES(LandscapeKernels, landscape);
