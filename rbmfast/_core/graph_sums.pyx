"""Exact sums over every state of a small general machine."""
from libc.math cimport exp, fabs, log1p

from .graph cimport state_table, useful_threads
from .graph_native cimport LEAST_TABLE
from .native cimport Member, ceil_div, isize, team_claim, team_poll
from .runtime cimport Task

import numpy as np

cdef enum:
    TABLE_UNITS = 12  # their table fills the first-level cache
    PART_UNITS = 8  # more, summed one table at a time within a part
    MOST_UNITS = 40


cdef class Enumeration(Task):
    """A part is one row with one setting of the units past those of its tables."""

    cdef const double* weights
    cdef const double* biases
    cdef double* out
    cdef double** tables
    cdef int n, n_low, n_middle
    cdef isize n_parts, parts_per_row, parts_per_claim

    cdef void work(self, const Member* member) noexcept nogil:
        cdef isize part, first
        while not team_poll(member):
            first = team_claim(member) * self.parts_per_claim
            if first >= self.n_parts:
                return
            for part in range(first, min(first + self.parts_per_claim, self.n_parts)):
                self.out[part] = self.sum_part(part, self.tables[member.rank])

    cdef double sum_part(self, isize part, double* table) noexcept nogil:
        cdef const double* biases = self.biases + part // self.parts_per_row * self.n
        cdef isize middle, high = part % self.parts_per_row << self.n_middle
        cdef double term, total = 0
        for middle in range(1 << self.n_middle):
            term = self.sum_table(biases, (high | middle) << self.n_low, table)
            total = add_logs(total, term) if middle else term
        return total

    cdef double sum_table(self, const double* biases, isize state, double* table) noexcept nogil:
        cdef double shifted[MOST_UNITS]
        cdef double constant = 0
        cdef int i, j
        for i in range(self.n):
            shifted[i] = biases[i]
        for i in range(self.n - 1, self.n_low - 1, -1):
            if state >> i & 1:
                constant += shifted[i]
                for j in range(i):
                    shifted[j] += self.weights[i * self.n + j]
        return constant + state_table().tabulate(self.weights, self.n, shifted, self.n_low, table)


cdef inline double add_logs(double a, double b) noexcept nogil:
    return max(a, b) + log1p(exp(-fabs(a - b)))


def log_sums(weights, biases, int n_threads):
    """Per row of biases b: the log of the sum over 0/1 states x of exp(b.x + x'Wx/2)."""
    cdef Enumeration task = Enumeration()
    cdef isize rank, n_rows = len(biases), n = len(weights)
    if n > MOST_UNITS:
        raise ValueError(f"cannot enumerate {n} units")
    task.n, task.n_low = n, min(n, TABLE_UNITS)
    task.n_middle = min(n - task.n_low, PART_UNITS)
    task.parts_per_row = <isize>1 << (n - task.n_low - task.n_middle)
    task.n_parts = n_rows * task.parts_per_row
    task.parts_per_claim = ceil_div(1 << TABLE_UNITS, <isize>1 << n)
    out = np.empty((n_rows, task.parts_per_row))
    task.weights = <double*>task.borrow(weights, n * n, sizeof(double))
    task.biases = <double*>task.borrow(biases, n_rows * n, sizeof(double))
    task.out = <double*>task.borrow(out, task.n_parts, sizeof(double))
    n_threads = useful_threads(n_threads, task.n_parts, n_rows * (100 + 3 * 2.**n))
    task.tables = <double**>task.take(n_threads, sizeof(double*))
    for rank in range(n_threads):
        task.tables[rank] = <double*>task.take(LEAST_TABLE + (1 << task.n_low), sizeof(double))
    task.launch(n_threads)
    return np.logaddexp.reduce(out, axis=1)
