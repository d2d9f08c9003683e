# `from rbmfast.capi cimport ...`, with rbmfast.get_include() among the include directories.
# rbmfast.h documents it.
from libc.stdint cimport int8_t, int64_t, uint64_t


cdef extern from "rbmfast.h":
    enum:
        RBMFAST_API_VERSION
    enum:
        RBMFAST_OK, RBMFAST_BAD_ARGUMENT, RBMFAST_BAD_DATA, RBMFAST_NO_MEMORY, RBMFAST_INTERRUPTED

    ctypedef struct RbmfastRBM

    ctypedef struct RbmfastAPI:
        int version
        int (*rbm_new)(Py_ssize_t n_visible, Py_ssize_t n_hidden, const float* weights,
                       const float* visible_bias, const float* hidden_bias,
                       Py_ssize_t largest_batch, uint64_t seed, RbmfastRBM** out) noexcept nogil
        void (*rbm_free)(RbmfastRBM* rbm) noexcept nogil
        int (*rbm_parameters)(RbmfastRBM* rbm, float* weights, float* visible_bias,
                              float* hidden_bias) noexcept nogil
        int (*hidden_means)(RbmfastRBM* rbm, const float* visible, Py_ssize_t n_rows,
                            float* out) noexcept nogil
        int (*visible_means)(RbmfastRBM* rbm, const float* hidden, Py_ssize_t n_rows,
                             float* out) noexcept nogil
        int (*gibbs)(RbmfastRBM* rbm, float* visible, Py_ssize_t n_rows,
                     Py_ssize_t n_steps) noexcept nogil
        int (*cd_update)(RbmfastRBM* rbm, const float* visible, Py_ssize_t n_rows, Py_ssize_t k,
                         double learning_rate) noexcept nogil
        int (*anneal)(Py_ssize_t n_spins, const double* fields, Py_ssize_t n_edges,
                      const int64_t* first, const int64_t* second, const double* couplings,
                      Py_ssize_t n_reads, Py_ssize_t n_sweeps, uint64_t seed, int8_t* states,
                      double* energies) noexcept nogil

    const RbmfastAPI* rbmfast_import() except NULL
