# The C side, as Cython sees it. The headers in csrc/ document it.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t


cdef extern from "isa.h" nogil:
    ctypedef Py_ssize_t isize
    ctypedef bint cbool "bool"
    enum:
        PANEL
    int best_isa()
    isize ceil_div(isize a, isize b)
    uint64_t low_bits(isize n)
    int count_trailing_zeros "__builtin_ctzll"(uint64_t bits)

cdef extern from "stream.h" nogil:
    ctypedef struct Stream:
        uint32_t key[4]
        uint32_t step, row

cdef extern from "team.h" nogil:
    ctypedef struct Member:
        int rank, size
    enum:
        CARRY_ON, FINISH_SOON, ABANDON
    void team_run(void (*task)(void*, const Member*) noexcept nogil, void* job, int n_threads,
                  cbool (*interrupted)(void*) noexcept nogil, void* context)
    int team_poll(const Member* member)
    isize team_claim(const Member* member)
    int team_wait(const Member* member)
    double monotonic_seconds()

cdef extern from "kernels/noise.h" nogil:
    ctypedef struct NoiseKernels:
        void (*words)(const uint32_t* key, const uint32_t* counter, isize n_blocks,
                      uint32_t* out) noexcept nogil
        void (*uniforms)(const Stream* stream, isize panel, isize n, float* out) noexcept nogil
        void (*normals)(const Stream* stream, isize panel, isize n, float* out) noexcept nogil
    const NoiseKernels** noise_tables

cdef extern from "kernels/linear.h" nogil:
    ctypedef struct Block:
        const uint64_t* bits
        const float* values
        isize n_rows, n_columns
        cbool transposed
    ctypedef struct Strip:
        float* data
        isize stride
    ctypedef struct LinearKernels:
        void (*transpose_bits)(const uint64_t* rows, isize n_rows, uint64_t* columns) noexcept nogil
        void (*transpose)(const float* panel, isize n_rows, isize width, float* out) noexcept nogil
        void (*column_sums)(const Block* block, const float* weights, float* sums,
                            float* squares) noexcept nogil
        void (*row_dots)(const Block* block, const float* other, isize other_step,
                         double* out) noexcept nogil
        void (*scale_rows)(float* panel, isize n_rows, isize width, const float* scales,
                           const float* before, const float* after) noexcept nogil
        void (*expand_bits)(const uint64_t* bits, const uint64_t* where, isize n_rows,
                            float* panel) noexcept nogil
    const LinearKernels** linear_tables

cdef extern from "kernels/product.h" nogil:
    ctypedef struct Entry:
        isize column
        int32_t row
        float value
    ctypedef struct ProductKernels:
        void (*row_sums)(const Block* left, Strip right, const float* start, Strip out,
                         isize width, cbool cold) noexcept nogil
        void (*add_entries)(const Entry* entries, isize n, Strip right, Strip out,
                            isize width) noexcept nogil
        isize (*count_bits)(const uint64_t* bits, isize n) noexcept nogil
    const ProductKernels** product_tables

cdef extern from "kernels/optimizer.h" nogil:
    ctypedef struct Rule:
        float rate, momentum, second_momentum, epsilon, decay, l1_decay
    ctypedef struct Parameters:
        float* values
        float* first
        float* second
    ctypedef struct Centring:
        const float* row_offsets
        const float* column_offsets
        const float* column_factors
        float* row_shifts
        float* column_shifts
    ctypedef struct OptimizerKernels:
        void (*step)(const Rule* rule, Parameters parameters, const float* gradient, isize n_rows,
                     isize width, const Centring* centring) noexcept nogil
        float (*largest)(const float* values, isize n) noexcept nogil
    const OptimizerKernels** optimizer_tables

cdef extern from "matrix.h" nogil:
    enum:
        UINT8, INT32, INT64, FLOAT32, FLOAT64
    enum:
        DENSE, PACKED, SPARSE
    ctypedef struct Matrix:
        int type
        char* data
        isize n_rows, n_columns, stride, step
        int form
        const int64_t* order
        const void* starts
        const void* columns
        int index_type
    isize size_of(int type)
    double number_at(const void* array, int type, isize i)
    isize index_at(const void* array, int type, isize i)
    void put_number(void* array, int type, isize i, double x)
    isize stored_row(const Matrix* matrix, isize row)
    char* entry_at(const Matrix* matrix, isize row, isize column)
    const char* fetch(const Matrix* matrix, isize row, isize column, isize n)

cdef extern from "kernels/convert.h" nogil:
    enum:
        FOUND_REAL, FOUND_OUTSIDE, FOUND_MISSING, FOUND_INVALID
    const float RANGE_TOLERANCE, HUGE_VALUE
    ctypedef struct Transfer:
        const Matrix* matrix
        isize row, column, n_rows, n_units
        uint64_t* bits
        float* values
        isize capacity
        const double* shift
        const double* scale
    ctypedef struct ConvertKernels:
        cbool (*pack)(const Transfer* transfer) noexcept nogil
        void (*encode)(const Transfer* transfer) noexcept nogil
        int (*classify)(float* panel, isize n_rows, uint64_t* bits,
                        uint64_t* missing) noexcept nogil
        void (*decode)(const Transfer* transfer, const uint8_t* real) noexcept nogil
    const ConvertKernels** convert_tables

cdef extern from "kernels/units.h" nogil:
    enum:
        BERNOULLI, GAUSSIAN, RELU, CATEGORICAL
    ctypedef struct Units:
        float* fields
        float* values
        uint64_t* bits
        const uint64_t* free
        isize capacity, n_rows, n_units, panel
        const int32_t* sizes
        isize n_groups
        float* scratch
    ctypedef struct UnitKernels:
        void (*mean)(const Units* units) noexcept nogil
        void (*sample)(const Units* units, const Stream* stream) noexcept nogil
        void (*log_normaliser)(const Units* units, const float* offsets, const float* scales,
                               double* out) noexcept nogil
    const UnitKernels* unit_kernels(int kind, int isa)
