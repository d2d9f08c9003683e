from libc.math cimport pow, sqrt
from libc.stdint cimport uint64_t

from .layer cimport States
from .machine cimport Machine
from .native cimport Member, Parameters, Rule, Strip, isize
from .runtime cimport Arena


# One thread's view of a batch: data rows first, then the chains' rows.
cdef struct Batch:
    States v, h  # h.fields holds the hidden means
    isize n_data
    float* shares  # per row: its weight in its phase's average, negative for chains
    float total_share  # of the data rows: 1, unless they have weights
    Rule rule
    float* scaled_shares
    float* gradient  # two blocks
    const Member* watcher  # as in Couplings


cdef struct Side:
    Parameters bias
    float* offsets  # running means of the units, given the data
    float* gradient
    float* data  # the data's part of the gradient


cdef class Update(Arena):
    cdef Machine machine
    cdef Parameters weights
    cdef Side visible, hidden
    cdef object sums
    cdef float* total_share
    cdef float* whole_gradient
    cdef Rule rule
    cdef bint centred, in_place
    cdef float sparsity_target, sparsity_cost
    cdef isize n_words
    cdef uint64_t* rows_by_unit
    cdef float* row_shifts
    cdef const double* largest_scale
    cdef float* squares
    cdef double* field_dots
    cdef Parameters log_sigma

    cdef void gather_visible(self, const Batch* batch) noexcept nogil
    cdef void gather_hidden(self, const Batch* batch) noexcept nogil
    cdef void gradient_block(self, const Batch* batch, isize panel, isize visible_panel,
                             Strip out) noexcept nogil
    cdef void step_weights_and_hidden(self, const Batch* batch) noexcept nogil
    cdef void step_visible(self, const Batch* batch) noexcept nogil
    cdef void step_strip(self, const Batch* batch, isize panel, isize width) noexcept nogil
    cdef void add_field_dots(self, isize panel, isize visible_panel,
                             const float* gradient) noexcept nogil
    cdef void step_sigma(self, const Batch* batch, isize panel) noexcept nogil


cdef inline Parameters offset_by(Parameters p, isize offset) noexcept nogil:
    p.values += offset
    if p.first:
        p.first += offset
    if p.second:
        p.second += offset
    return p


cdef inline Rule corrected(Rule rule, bint adam, double rate, double momentum,
                           uint64_t n_done) noexcept nogil:
    """The rule for the next update, with Adam's corrections for starting from zero."""
    if adam:
        rate *= sqrt(1 - pow(rule.second_momentum, n_done + 1)) / (1 - pow(momentum, n_done + 1))
    rule.rate, rule.momentum = rate, momentum
    return rule
