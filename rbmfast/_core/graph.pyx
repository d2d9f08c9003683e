"""A general machine as the kernels read it: neighbour lists, in float64 and in fixed point."""
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from .graph_native cimport sweep16_tables, sweep32_tables, sweep64_tables
from .native cimport ceil_div

import numpy as np

cdef enum:
    DENSE_SHARE = 8  # from one entry in this many, whole rows are added faster than lists
    CYCLES_PER_THREAD = 400_000  # less work than this does not repay starting one


cdef class Graph(Arena):
    """Edge k joins two different units, left[k] and right[k]. No pair may be listed twice."""

    def __init__(self, linear, left, right, couplings, bint spin):
        cdef isize i, j, k, n = len(linear), n_edges = len(couplings)
        cdef Adjacency* g = &self.adjacency
        cdef const int32_t* lefts = <int32_t*>self.borrow(left, n_edges, sizeof(int32_t))
        cdef const int32_t* rights = <int32_t*>self.borrow(right, n_edges, sizeof(int32_t))
        cdef const double* values = <double*>self.borrow(couplings, n_edges, sizeof(double))
        self.n_entries = 2 * n_edges
        g.n_units, g.low = n, -1 if spin else 0
        g.starts = <int64_t*>self.take(n + 2, sizeof(int64_t))
        g.neighbours = <int32_t*>self.take(self.n_entries, sizeof(int32_t))
        g.couplings = <double*>self.take(self.n_entries, sizeof(double))
        g.linear = <double*>self.take(n, sizeof(double))
        g.bounds = <double*>self.take(n, sizeof(double))
        memcpy(g.linear, self.borrow(linear, n, sizeof(double)), n * sizeof(double))

        # A counting sort. Each unit's cursor ends where the next unit starts.
        cdef int64_t* cursors = g.starts + 1
        for k in range(n_edges):
            i, j = lefts[k], rights[k]
            if not (0 <= i < n and 0 <= j < n) or i == j:
                raise ValueError(f"an edge cannot join units {i} and {j} of {n}")
            cursors[i + 1] += 1
            cursors[j + 1] += 1
        with nogil:
            for i in range(n):
                cursors[i + 1] += cursors[i]
            for k in range(n_edges):
                i, j = lefts[k], rights[k]
                g.neighbours[cursors[i]], g.couplings[cursors[i]] = <int32_t>j, values[k]
                g.neighbours[cursors[j]], g.couplings[cursors[j]] = <int32_t>i, values[k]
                cursors[i] += 1
                cursors[j] += 1
            self.measure()

    cdef void measure(self) noexcept nogil:
        cdef Adjacency* g = &self.adjacency
        cdef isize i, k
        cdef double bound
        for i in range(g.n_units):
            bound = fabs(g.linear[i])
            for k in range(g.starts[i], g.starts[i + 1]):
                bound += fabs(g.couplings[k])
            g.bounds[i] = bound

    def largest_gaps(self):
        """Per unit, a bound on the size of its energy gap."""
        out = np.empty(self.adjacency.n_units)
        cdef double[::1] view = out
        cdef isize i
        for i in range(self.adjacency.n_units):
            view[i] = (1 - self.adjacency.low) * self.adjacency.bounds[i]
        return out


cdef class FixedGraph(Arena):
    """A graph in integers of 16, 32 or 64 bits, for the instruction set in use."""

    def __init__(self, Graph graph not None, int bits):
        cdef FixedPoint* fixed = &self.fixed
        cdef isize n = graph.adjacency.n_units
        self.graph = graph
        self.kernels = sweep64_tables[isa]
        if bits < 64:
            self.kernels = sweep16_tables[isa] if bits == 16 else sweep32_tables[isa]
        fixed.graph, fixed.stride = &graph.adjacency, 32 * ceil_div(n, 32)
        fixed.weights = self.take(graph.n_entries, max(4, self.kernels.field_size))
        fixed.biases = self.take(fixed.stride, self.kernels.field_size)
        if graph.n_entries * DENSE_SHARE >= n * fixed.stride:
            fixed.square = self.take(n * fixed.stride, self.kernels.field_size)
        with nogil:
            self.kernels.quantise(fixed)


cdef Pattern read_pattern(Arena owner, rows, isize n_units) except *:
    """Its values are NULL for None."""
    if rows is None or not len(rows):
        return Pattern(NULL, 0, n_units)
    return Pattern(<int8_t*>owner.borrow(rows, len(rows) * n_units, 1), len(rows), n_units)


cdef int useful_threads(int n_threads, isize n_parts, double n_cycles) noexcept nogil:
    return <int>max(1., min(<double>n_threads, <double>n_parts, n_cycles / CYCLES_PER_THREAD))
