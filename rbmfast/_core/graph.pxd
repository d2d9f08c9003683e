from libc.stdint cimport int8_t

from .graph_native cimport (
    Adjacency, FixedPoint, LandscapeKernels, StateTableKernels, SweepKernels, landscape_tables,
    state_table_tables,
)
from .native cimport isize
from .runtime cimport Arena, isa


cdef class Graph(Arena):
    cdef Adjacency adjacency
    cdef isize n_entries
    cdef void measure(self) noexcept nogil


cdef class FixedGraph(Arena):
    cdef Graph graph
    cdef FixedPoint fixed
    cdef const SweepKernels* kernels


# Rows of int8 in which positive is on, negative is off and zero is not given.
# Too few rows are repeated.
cdef struct Pattern:
    const int8_t* values
    isize n_rows, n_units


cdef Pattern read_pattern(Arena owner, rows, isize n_units) except *
cdef int useful_threads(int n_threads, isize n_parts, double n_cycles) noexcept nogil


cdef inline const int8_t* pattern_row(const Pattern* pattern, isize row) noexcept nogil:
    return pattern.values + row % pattern.n_rows * pattern.n_units


cdef inline const LandscapeKernels* landscape() noexcept nogil:
    return landscape_tables[isa]


cdef inline const StateTableKernels* state_table() noexcept nogil:
    return state_table_tables[isa]
