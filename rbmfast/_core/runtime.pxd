from .native cimport (
    ConvertKernels, LinearKernels, Member, NoiseKernels, OptimizerKernels, ProductKernels,
    convert_tables, isize, linear_tables, noise_tables, optimizer_tables, product_tables,
)

# The instruction set in use, which indexes every table of kernels.
cdef int isa

# out += left @ right, row-major, on the calling thread. Strides are in floats.
cdef void sgemm(bint left_transposed, bint right_transposed, isize n_rows, isize n_columns,
                isize n_terms, const float* left, isize left_stride, const float* right,
                isize right_stride, float* out, isize out_stride) noexcept nogil


cdef inline const LinearKernels* linear() noexcept nogil:
    return linear_tables[isa]


cdef inline const ProductKernels* product() noexcept nogil:
    return product_tables[isa]


cdef inline const OptimizerKernels* optimizer() noexcept nogil:
    return optimizer_tables[isa]


cdef inline const ConvertKernels* convert() noexcept nogil:
    return convert_tables[isa]


cdef inline const NoiseKernels* noise() noexcept nogil:
    return noise_tables[isa]


cdef class Arena:
    cdef void** allocations
    cdef list borrowed
    cdef void* take(self, isize count, isize item_size) except NULL
    cdef void* borrow(self, array, isize count, isize item_size) except? NULL


cdef class Task(Arena):
    cdef object interruption
    cdef void work(self, const Member* member) noexcept nogil
    cdef void work_alone(self) noexcept nogil
    cdef int launch(self, int n_threads) except -1
