"""The Boltzmann machine's learning rule: clamped co-activations less free ones.

The parameters are centred. With a fixed offset m for each unit,

    -E = sum of w[i, j] (s[i] - m[i]) (s[j] - m[j]) + sum of (b[i] + prior[i]) s[i],

which is the same family of machines, but a step in a weight no longer shifts its units' means.
They lie in one vector: each unit's b, then each edge's w.
"""
from libc.math cimport pow, sqrt
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from .graph cimport FixedGraph, Graph, useful_threads
from .graph_native cimport Adjacency
from .graph_phases cimport Pairs, Phase
from .graph_sweeps cimport Sweeper, new_sweeper
from .native cimport PANEL, Member, Parameters, Rule, ceil_div, isize, team_poll, team_wait
from .runtime cimport Task, optimizer
from .streams cimport open_stream

import numpy as np

cdef enum:
    UPDATES_PER_START = 8  # the barriers of this many cost as much as starting a thread

cdef double MOMENTUM = 0.9, SECOND_MOMENTUM = 0.999, EPSILON = 1e-8


cdef class TwoPhase(Task):
    """Adam on the rule above. Without hidden units, the clamped phase is run only once."""

    cdef Graph graph
    cdef FixedGraph fixed
    cdef Phase clamped, free
    cdef Pairs pairs
    cdef int32_t* pair_of_entry
    cdef const double* offsets
    cdef const double* priors
    cdef Parameters parameters
    cdef double* constant  # the clamped means, if no unit is hidden
    cdef double* difference
    cdef float* gradient
    cdef Sweeper** sweepers
    cdef int n_threads
    cdef uint64_t seed, first_call
    cdef double decay
    cdef const double* rates
    cdef isize n_updates
    cdef readonly isize n_updates_done
    cdef readonly object values

    def __init__(self, left, right, start, offsets, priors, Phase clamped not None,
                 Phase free not None, double decay, key, int n_threads):
        cdef isize k, n = len(offsets), count = n + len(left)
        cdef isize padded = PANEL * ceil_div(count, PANEL)
        # Built with each pair's number as its coupling, the graph tells where the pairs went.
        self.graph = Graph(np.zeros(n), left, right, np.arange(n, count, dtype=np.float64), False)
        self.fixed = FixedGraph(self.graph, 32)
        self.pair_of_entry = <int32_t*>self.take(self.graph.n_entries, sizeof(int32_t))
        for k in range(self.graph.n_entries):
            self.pair_of_entry[k] = <int32_t>self.graph.adjacency.couplings[k]
        units = np.arange(n, dtype=np.int32)
        self.pairs.left = <int32_t*>self.borrow(np.append(units, left), count, sizeof(int32_t))
        self.pairs.right = <int32_t*>self.borrow(np.append(units, right), count, sizeof(int32_t))
        self.pairs.count = count
        self.offsets = <double*>self.borrow(offsets, n, sizeof(double))
        self.priors = <double*>self.borrow(priors, n, sizeof(double))

        values = np.zeros(padded, np.float32)
        values[:count] = start
        self.values = values[:count]
        self.parameters.values = <float*>self.borrow(values, padded, sizeof(float))
        self.parameters.first = <float*>self.take(padded, sizeof(float))
        self.parameters.second = <float*>self.take(padded, sizeof(float))
        self.gradient = <float*>self.take(padded, sizeof(float))
        self.difference = <double*>self.take(count, sizeof(double))
        self.decay, self.seed, self.first_call = decay, key[0], key[1]

        self.clamped, self.free = clamped, free
        clamped.attach(&self.graph.adjacency, self.pairs)
        free.attach(&self.graph.adjacency, self.pairs)
        if clamped.n_clamped == n:
            self.constant = <double*>self.take(count, sizeof(double))
        cdef isize n_parts = free.n_parts + (0 if self.constant else clamped.n_parts)
        cdef double cycles = free.cycles + (0 if self.constant else clamped.cycles)
        self.n_threads = useful_threads(n_threads, n_parts, UPDATES_PER_START * cycles)
        self.sweepers = <Sweeper**>self.take(self.n_threads, sizeof(Sweeper*))
        for k in range(self.n_threads):
            self.sweepers[k] = new_sweeper(self, self.fixed, open_stream(0, 0))
        self.publish()

    def run(self, rates):
        """One update for each learning rate."""
        self.n_updates = len(rates)
        self.rates = <double*>self.borrow(rates, self.n_updates, sizeof(double))
        self.launch(self.n_threads)

    def thresholds(self):
        cdef isize i
        cdef const Adjacency* g = &self.graph.adjacency
        return np.array([g.linear[i] for i in range(g.n_units)])

    cdef void work(self, const Member* member) noexcept nogil:
        cdef isize update, first_update = self.n_updates_done
        cdef isize n_rows = ceil_div(self.pairs.count, PANEL)
        cdef isize first = n_rows * member.rank // member.size * PANEL
        cdef isize stop = min(self.pairs.count, n_rows * (member.rank + 1) // member.size * PANEL)
        for update in range(first_update, first_update + self.n_updates):
            self.run_phases(member, update)
            self.compare_phases(member, update, first, stop)
            if team_wait(member):
                return
            self.step(update, self.rates[update - first_update], first, stop)
            team_wait(member)
            if member.rank == 0:
                self.publish()
                self.n_updates_done += 1
            team_wait(member)

    cdef void run_phases(self, const Member* member, isize update) noexcept nogil:
        cdef Sweeper* sweeper = self.sweepers[member.rank]
        cdef isize part, n_free = self.free.n_parts
        cdef isize n_parts = n_free + (0 if self.constant and update else self.clamped.n_parts)
        sweeper.member, sweeper.stream = member, open_stream(self.seed, self.first_call + update)
        for part in range(n_parts):
            if part % member.size != member.rank:
                continue
            if part < n_free:
                self.free.run(part, update, sweeper)
            else:
                self.clamped.run(part - n_free, update, sweeper)
        team_wait(member)

    cdef void compare_phases(self, const Member* member, isize update, isize first,
                             isize stop) noexcept nogil:
        cdef isize k, end
        if self.constant:
            k = first if update == 0 else stop
            while k < stop and not team_poll(member):
                end = min(stop, k + 16 * PANEL)
                self.clamped.add_means(update, k, end, 1, self.constant)
                k = end
            for k in range(first, stop):
                self.difference[k] = self.constant[k]
        else:
            memset(self.difference + first, 0, (stop - first) * sizeof(double))
            self.clamped.add_means(update, first, stop, 1, self.difference)
        self.free.add_means(update, first, stop, -1, self.difference)
        team_poll(member)

    cdef void step(self, isize update, double rate, isize first, isize stop) noexcept nogil:
        cdef const double* d = self.difference
        cdef const double* m = self.offsets
        cdef isize i, j, k, n = self.graph.adjacency.n_units
        cdef double t = update + 1
        for k in range(first, stop):
            i, j = self.pairs.left[k], self.pairs.right[k]
            self.gradient[k] = <float>(d[k] if k < n else d[k] - m[i] * d[j] - m[j] * d[i])
        rate *= sqrt(1 - pow(SECOND_MOMENTUM, t)) / (1 - pow(MOMENTUM, t))
        cdef Rule rule = Rule(rate, MOMENTUM, SECOND_MOMENTUM, EPSILON, self.decay, 0)
        cdef Parameters p = self.parameters
        optimizer().step(&rule, Parameters(p.values + first, p.first + first, p.second + first),
                         self.gradient + first, ceil_div(stop - first, PANEL), PANEL, NULL)

    cdef void publish(self) noexcept nogil:
        """Writes the parameters into the graph that the phases read."""
        cdef Adjacency* g = &self.graph.adjacency
        cdef const float* values = self.parameters.values
        cdef double weight, threshold
        cdef isize i, k
        for i in range(g.n_units):
            threshold = -self.priors[i] - values[i]
            for k in range(g.starts[i], g.starts[i + 1]):
                weight = values[self.pair_of_entry[k]]
                g.couplings[k] = -weight
                threshold += weight * self.offsets[g.neighbours[k]]
            g.linear[i] = threshold
        self.graph.measure()
        self.fixed.kernels.quantise(&self.fixed.fixed)
