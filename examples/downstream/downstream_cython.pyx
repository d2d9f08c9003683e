"""A package that runs its own training loop on rbmfast, without the GIL."""
from libc.stdint cimport uint64_t

from rbmfast.capi cimport RBMFAST_OK, RbmfastAPI, RbmfastRBM, rbmfast_import

import numpy as np

cdef const RbmfastAPI* api = rbmfast_import()


cdef int check(int code) except -1 nogil:
    if code != RBMFAST_OK:
        with gil:
            raise ValueError(f"rbmfast returned error {code}")
    return 0


cdef class Model:
    cdef RbmfastRBM* rbm
    cdef Py_ssize_t n_visible, n_hidden

    def __cinit__(self, const float[:, ::1] weights, uint64_t seed):
        self.n_visible, self.n_hidden = weights.shape[0], weights.shape[1]
        cdef float[::1] zeros = np.zeros(max(self.n_visible, self.n_hidden), np.float32)
        check(api.rbm_new(self.n_visible, self.n_hidden, &weights[0, 0], &zeros[0], &zeros[0], 20,
                          seed, &self.rbm))

    def __dealloc__(self):
        api.rbm_free(self.rbm)

    def train(self, const float[:, ::1] X, int n_epochs):
        cdef Py_ssize_t first, n_rows
        assert X.shape[1] == self.n_visible
        with nogil:
            for _ in range(n_epochs):
                for first in range(0, X.shape[0], 20):
                    n_rows = min(20, X.shape[0] - first)
                    check(api.cd_update(self.rbm, &X[first, 0], n_rows, 2, 0.2))

    def reconstruct(self, const float[:, ::1] X):
        cdef float[:, ::1] hidden = np.empty((len(X), self.n_hidden), np.float32)
        cdef float[:, ::1] out = np.empty((len(X), self.n_visible), np.float32)
        assert X.shape[1] == self.n_visible
        with nogil:
            check(api.hidden_means(self.rbm, &X[0, 0], X.shape[0], &hidden[0, 0]))
            check(api.visible_means(self.rbm, &hidden[0, 0], X.shape[0], &out[0, 0]))
        return np.asarray(out)

    def dream(self, Py_ssize_t n_rows, Py_ssize_t n_steps):
        cdef float[:, ::1] states = np.zeros((n_rows, self.n_visible), np.float32)
        with nogil:
            check(api.gibbs(self.rbm, &states[0, 0], n_rows, n_steps))
        return np.asarray(states)

    def parameters(self):
        cdef float[:, ::1] weights = np.empty((self.n_visible, self.n_hidden), np.float32)
        cdef float[::1] a = np.empty(self.n_visible, np.float32)
        cdef float[::1] b = np.empty(self.n_hidden, np.float32)
        check(api.rbm_parameters(self.rbm, &weights[0, 0], &a[0], &b[0]))
        return np.asarray(weights), np.asarray(a), np.asarray(b)
