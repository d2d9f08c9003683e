from libc.stdint cimport int64_t

from .layer cimport Layout, States
from .native cimport isize
from .runtime cimport Arena


# A matrix in the user's memory. Its type is that of convert.h, or PACKED or SPARSE.
cdef struct Matrix:
    int type
    char* data
    isize n_rows, n_columns, stride
    const int64_t* order  # if set, row i is row order[i] of the data
    const int64_t* starts  # SPARSE: as in CSR
    const int64_t* columns


cdef class Rows(Arena):
    cdef Matrix matrix
    cdef readonly isize first
    cdef isize total
    cdef Matrix* checked(self, const Layout* layout) except NULL


cdef int load(const States* states, const Matrix* source, isize first) noexcept nogil
cdef void store(const States* states, const Matrix* target, isize first) noexcept nogil
