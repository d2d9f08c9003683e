# The general machine's C side, as Cython sees it. The headers in csrc/ document it.
from libc.stdint cimport int8_t, int32_t, int64_t, uint32_t

from .native cimport Stream, cbool, isize


cdef extern from "graph.h" nogil:
    enum:
        GROUP
    ctypedef struct Adjacency:
        isize n_units
        double low
        int64_t* starts
        int32_t* neighbours
        double* couplings
        double* linear
        double* bounds
    ctypedef struct FixedPoint:
        const Adjacency* graph
        double scale
        void* weights
        void* biases
        void* square
        isize stride
    ctypedef struct Group:
        uint32_t* bits
        const uint32_t* frozen
        int n_lanes
        int64_t* energies
        void* gaps
    int count_lanes "__builtin_popcount"(uint32_t lanes)

cdef extern from "kernels/sweep.h" nogil:
    enum:
        MOST_VISITS
    ctypedef struct Visits:
        isize first, count
        const int32_t* units
        const void* allowances
        isize step
    ctypedef struct SweepKernels:
        isize field_size
        void (*quantise)(FixedPoint* fixed) noexcept nogil
        void (*draw)(const Stream* stream, isize panel, isize n, double temperature,
                     cbool heat_bath, void* out) noexcept nogil
        void (*allow_all)(void* out) noexcept nogil
        isize (*visit)(const FixedPoint* fixed, const Group* group,
                       const Visits* visits) noexcept nogil
    const SweepKernels** sweep16_tables
    const SweepKernels** sweep32_tables
    const SweepKernels** sweep64_tables

cdef extern from "kernels/landscape.h" nogil:
    ctypedef struct LandscapeKernels:
        void (*add_energies)(const Adjacency* graph, const Group* group, isize first, isize stop,
                             double* energies) noexcept nogil
        void (*gaps)(const Adjacency* graph, const Group* group, isize first, isize stop,
                     double* out) noexcept nogil
        cbool (*descend)(const Adjacency* graph, const Group* group, isize first,
                         isize stop) noexcept nogil
        void (*put_row)(const int8_t* row, isize n, int lane, uint32_t* bits,
                        uint32_t* given) noexcept nogil
        void (*get_row)(const uint32_t* bits, isize n, int lane, int8_t low,
                        int8_t* row) noexcept nogil
        void (*copy_lanes)(const uint32_t* source, isize n, uint32_t lanes,
                           uint32_t* to) noexcept nogil
        void (*swap_lanes)(uint32_t* a, uint32_t* b, isize n, uint32_t lanes) noexcept nogil
        void (*count_pairs)(const uint32_t* bits, const int32_t* left, const int32_t* right,
                            isize n, double weight, double* out) noexcept nogil
    const LandscapeKernels** landscape_tables

cdef extern from "kernels/state_table.h" nogil:
    enum:
        LEAST_TABLE
    ctypedef struct StateTableKernels:
        double (*tabulate)(const double* weights, isize stride, const double* biases, int n,
                           double* table) noexcept nogil
        void (*sum_pairs)(double* table, int n) noexcept nogil
    const StateTableKernels** state_table_tables
