"""Rows of a general machine's states, in float64: energies, gaps, and descent to a minimum."""
from libc.stdint cimport int8_t, uint32_t
from libc.string cimport memcpy, memset

from .graph cimport Graph, Pattern, landscape, pattern_row, read_pattern, useful_threads
from .graph_native cimport GROUP, MOST_VISITS, Adjacency, Group
from .native cimport Member, ceil_div, isize, team_claim, team_poll
from .runtime cimport Task


cdef class Evaluation(Task):
    cdef const Adjacency* graph
    cdef int8_t* states
    cdef isize n_rows
    cdef Pattern clamp
    cdef bint settle
    cdef double* energies
    cdef double* gaps
    cdef uint32_t** words  # per thread: a group's bits, then its frozen lanes

    cdef void work(self, const Member* member) noexcept nogil:
        cdef isize row
        while not team_poll(member):
            row = team_claim(member) * GROUP
            if row >= self.n_rows:
                return
            self.evaluate(member, row)

    cdef void evaluate(self, const Member* member, isize row) noexcept nogil:
        cdef isize block, first, stop, n = self.graph.n_units
        cdef int8_t* states = self.states + row * n
        cdef uint32_t* bits = self.words[member.rank]
        cdef Group group = Group(bits, NULL, <int>min(<isize>GROUP, self.n_rows - row), NULL, NULL)
        cdef double energies[GROUP]
        cdef int lane
        memset(bits, 0, 2 * n * sizeof(uint32_t))
        for lane in range(group.n_lanes):
            landscape().put_row(states + lane * n, n, lane, bits, NULL)
            if self.clamp.values:
                group.frozen = bits + n
                landscape().put_row(pattern_row(&self.clamp, row + lane), n, lane, bits, bits + n)
        if self.settle:
            self.descend(member, &group)
            for lane in range(group.n_lanes):
                landscape().get_row(bits, n, lane, <int8_t>self.graph.low, states + lane * n)

        memset(energies, 0, sizeof(energies))
        for block in range(ceil_div(n, MOST_VISITS)):
            first, stop = block * MOST_VISITS, min(n, (block + 1) * MOST_VISITS)
            if team_poll(member):
                return
            if self.energies:
                landscape().add_energies(self.graph, &group, first, stop, energies)
            if self.gaps:
                landscape().gaps(self.graph, &group, first, stop, self.gaps + row * n)
        if self.energies:
            memcpy(self.energies + row, energies, group.n_lanes * sizeof(double))

    cdef void descend(self, const Member* member, const Group* group) noexcept nogil:
        cdef isize block, n = self.graph.n_units
        cdef bint moving = True
        while moving:
            moving = False
            for block in range(ceil_div(n, MOST_VISITS)):
                if team_poll(member):
                    return
                moving |= landscape().descend(
                    self.graph, group, block * MOST_VISITS, min(n, (block + 1) * MOST_VISITS)
                )


def evaluate(Graph graph not None, states, int n_threads, bint settle=False, clamp=None,
             energies=None, gaps=None):
    """Fills `energies` and `gaps`. With `settle`, the int8 rows first descend, in place."""
    cdef Evaluation task = Evaluation()
    cdef isize rank, n = graph.adjacency.n_units, n_rows = len(states)
    cdef isize n_groups = ceil_div(n_rows, GROUP)
    task.graph, task.n_rows, task.settle = &graph.adjacency, n_rows, settle
    task.states = <int8_t*>task.borrow(states, n_rows * n, 1)
    task.clamp = read_pattern(task, clamp, n)
    task.energies = <double*>task.borrow(energies, n_rows, sizeof(double))
    task.gaps = <double*>task.borrow(gaps, n_rows * n, sizeof(double))
    n_threads = useful_threads(
        n_threads, n_groups, (1. + 4 * settle) * n_groups * (4 * graph.n_entries + 20 * n)
    )
    task.words = <uint32_t**>task.take(n_threads, sizeof(uint32_t*))
    for rank in range(n_threads):
        task.words[rank] = <uint32_t*>task.take(2 * n, sizeof(uint32_t))
    task.launch(n_threads)
