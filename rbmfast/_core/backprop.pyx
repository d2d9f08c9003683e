"""Backpropagation.

With y_i the outputs of layer i, and e_i minus the gradient of the loss in its fields:

    e_last = target - y_last        e_i = (e_{i+1} W_i') * slope(y_i)        dW_i = y_i' e_{i+1}

Threads divide each layer's panels between them. On the way back, a thread takes the weights
out of its panels: it alone reads those for e_i, so it can change them without waiting.
"""
from libc.stdint cimport uint64_t

from .halfstep cimport SQUARE, Couplings, field, mean, multiply, strip_width, zeros
from .layer cimport (
    Range, States, block_at, fields_at, means_of, new_scratch, share_of, some_rows, values_at,
)
from .native cimport (
    ABANDON, BERNOULLI, PANEL, Block, Member, Parameters, Rule, Stream, Strip, ceil_div, isize,
    team_poll, team_wait,
)
from .network cimport Loss, Network, compare, neuron, weights_between
from .rows cimport Matrix, Rows, load
from .runtime cimport Task, linear, optimizer
from .streams cimport open_stream
from .update cimport corrected, offset_by

cdef enum:
    # Weights read per layer and batch that repay one more thread its waits.
    WORK_PER_THREAD = 400_000


# What training keeps about one layer, and about the link into it.
cdef struct Stage:
    Parameters weights, bias
    float* errors
    float keep  # the share of the outputs that dropout leaves


cdef struct Worker:
    const Member* member
    States* layers  # as `Network.new_layers` lists them
    States* outputs  # views of those: what each layer passes on
    Stream stream
    Rule rule
    float* blocks  # two, for transposed weights or for their gradient
    uint64_t* rows_by_unit  # for one panel


cdef inline bint abandoned(const Worker* w) noexcept nogil:
    """Once true it stays so for every thread, so none works from what another has skipped."""
    return team_poll(w.member) == ABANDON


cdef inline States strip_of(States states, isize panel) noexcept nogil:
    """Up to two of the thread's panels: work that stays in the cache, and lets Ctrl-C in."""
    states.own = Range(panel, min(panel + 2, states.own.stop))
    return states


cdef class Backpropagation(Task):
    """Trains `network` in place. Call its `settle` before reading the machines' weights."""

    cdef Network network
    cdef uint64_t seed, first_call, n_updates
    cdef isize depth, batch_size, n_warm_up
    cdef bint adam
    cdef double momentum, weight_decay
    cdef int n_threads
    cdef Stage* stages
    cdef Worker* workers
    cdef Loss loss
    cdef const float* no_bias
    cdef double* losses  # [output panel][row of the batch]
    # The batches in hand.
    cdef const Matrix* source
    cdef const Matrix* targets
    cdef double rate, rate_change
    cdef uint64_t first_update
    cdef isize first_batch

    def __init__(self, Network network not None, plan, key, int n_threads):
        self.network, self.depth = network, network.depth
        self.seed, self.first_call = key
        self.batch_size, self.n_warm_up = plan.batch_size, plan.n_warm_up
        self.adam, self.momentum = plan.optimizer == "adam", plan.momentum
        self.weight_decay = plan.weight_decay
        self.loss = network.new_loss(self, plan.squared, self.batch_size)
        self.loss.smoothing = plan.smoothing
        self.no_bias = <float*>self.take(network.n_panels, PANEL * sizeof(float))
        cdef States* layers = network.new_layers(self, self.batch_size)
        self.losses = <double*>self.take(layers[self.depth].layout.n_panels * self.batch_size, 8)

        cdef int n_moments = 2 if self.adam else plan.momentum > 0
        cdef isize index, n_units, widest = 1
        cdef Stage* stage
        self.stages = <Stage*>self.take(self.depth + 1, sizeof(Stage))
        for index in range(self.depth + 1):
            stage, n_units = &self.stages[index], layers[index].layout.n_panels * PANEL
            widest = max(widest, layers[index].layout.n_panels)
            stage.keep = 1 - plan.dropout.get(index, 0)
            if not index:
                continue
            # Means stay in the fields, which leaves the values free.
            stage.errors = layers[index].values if index < self.depth else layers[index].fields
            stage.bias = self.with_moments(network.links[index - 1].bias, n_units, n_moments)
            stage.weights = self.with_moments(
                network.links[index - 1].weights,
                weights_between(layers[index - 1].layout, layers[index].layout), n_moments)

        cdef double work = network.n_weights * self.batch_size / self.depth
        self.n_threads = <int>max(1.0, min(n_threads, work / WORK_PER_THREAD, widest))
        self.workers = <Worker*>self.take(self.n_threads, sizeof(Worker))
        for index in range(self.n_threads):
            self.equip(&self.workers[index], layers)

    cdef Parameters with_moments(self, const float* values, isize count, int n_moments) except *:
        cdef Parameters p = Parameters(<float*>values, NULL, NULL)
        if n_moments > 0:
            p.first = <float*>self.take(count, sizeof(float))
        if n_moments > 1:
            p.second = <float*>self.take(count, sizeof(float))
        return p

    cdef int equip(self, Worker* w, const States* layers) except -1:
        cdef isize index
        w.layers = <States*>self.take(self.depth + 2, sizeof(States))
        w.outputs = <States*>self.take(self.depth + 1, sizeof(States))
        w.blocks = <float*>self.take(2 * SQUARE, sizeof(float))
        w.rows_by_unit = <uint64_t*>self.take(ceil_div(self.batch_size, PANEL) * PANEL, 8)
        for index in range(self.depth + 2):
            w.layers[index] = layers[index]
            w.layers[index].scratch = new_scratch(self, layers[index].layout)
        return 0

    cdef int learn_batch(self, Worker* w, isize first) noexcept nogil:
        """One update. Returns how urgently the user wants to stop."""
        cdef isize i, last = self.depth
        load(w.layers, self.source, first)
        w.outputs[0] = w.layers[0]
        self.drop_out(w, w.outputs, 0)
        for i in range(1, last + 1):
            team_wait(w.member)
            self.pass_forward(w, i)

        load(&w.layers[last + 1], self.targets, first)
        if not abandoned(w):  # rows count alike, so a short last batch has a small gradient
            compare(&w.layers[last], &w.layers[last + 1], &self.loss, 1.0 / self.batch_size,
                    self.losses, self.batch_size)

        for i in range(last, 1, -1):
            self.step_bias(w, i)
            team_wait(w.member)
            self.pass_back(w, i)
            self.step_weights(w, i, w.layers[i - 1].own, Range(0, w.layers[i].layout.n_panels))
        # Nothing passes back from here, so each thread takes the weights into its own panels.
        self.step_bias(w, 1)
        self.step_weights(w, 1, Range(0, w.layers.layout.n_panels), w.layers[1].own)
        team_poll(w.member)
        return team_wait(w.member)

    cdef void pass_forward(self, const Worker* w, isize i) noexcept nogil:
        """The outputs of layer i, or just its fields if it is the last."""
        cdef States strip
        cdef isize panel
        w.outputs[i] = means_of(&w.layers[i])
        for panel in range(w.layers[i].own.start, w.layers[i].own.stop, 2):
            if abandoned(w):
                return
            strip = strip_of(w.outputs[i], panel)
            field(&strip, &w.outputs[i - 1], self.network.links + i - 1)
            if i < self.depth:
                mean(&strip)
                self.drop_out(w, &strip, i)

    cdef void drop_out(self, const Worker* w, States* y, isize i) noexcept nogil:
        cdef Stream stream = w.stream
        cdef uint64_t* bits
        cdef isize panel
        if self.stages[i].keep == 1:
            return
        stream.step = i
        for panel in range(y.own.start, y.own.stop):
            bits = y.bits + panel * y.capacity
            if not y.real[panel]:
                linear().expand_bits(bits, NULL, y.n_rows, values_at(y, panel))
            neuron().drop(values_at(y, panel), bits, y.n_rows, self.stages[i].keep, &stream, panel)
        y.real = y.layout.all_real

    cdef States errors_of(self, const Worker* w, isize i) noexcept nogil:
        """They share the outputs' bits, since a unit that was dropped has no error."""
        cdef States errors = w.outputs[i]
        errors.fields = errors.values = self.stages[i].errors
        return errors

    cdef void pass_back(self, const Worker* w, isize i) noexcept nogil:
        """The errors of layer i - 1, from those of layer i."""
        cdef States above = self.errors_of(w, i), below = self.errors_of(w, i - 1)
        cdef Couplings back = Couplings(NULL, self.no_bias, self.stages[i].weights.values, w.blocks)
        cdef States strip
        cdef isize first, panel
        for first in range(below.own.start, below.own.stop, 2):
            if abandoned(w):
                return
            strip = strip_of(below, first)
            field(&strip, &above, &back)
            for panel in range(first, strip.own.stop):
                if below.layout.kinds[panel] == BERNOULLI:
                    neuron().slope(fields_at(&below, panel), values_at(&w.outputs[i - 1], panel),
                                   below.n_rows, self.stages[i - 1].keep)

    cdef void step_bias(self, const Worker* w, isize i) noexcept nogil:
        cdef States errors = self.errors_of(w, i)
        cdef Rule rule = w.rule
        cdef float gradient[PANEL]
        cdef Block block
        cdef isize panel
        if abandoned(w):
            return
        rule.decay = 0  # only weights decay
        for panel in range(errors.own.start, errors.own.stop):
            block = block_at(&errors, panel)
            linear().column_sums(&block, self.loss.ones, gradient, NULL)
            optimizer().step(&rule, offset_by(self.stages[i].bias, panel * PANEL), gradient, 1,
                             block.n_columns, NULL)

    cdef void step_weights(self, const Worker* w, isize i, Range sources,
                           Range targets) noexcept nogil:
        """Of the link into layer i. Each block's gradient is used while it is in the cache."""
        cdef const States* y = &w.outputs[i - 1]
        cdef States errors = self.errors_of(w, i), rows
        cdef isize source, target, j, word, width, n_words = ceil_div(y.n_rows, PANEL)
        cdef Block block
        for source in range(sources.start, sources.stop):
            for word in range(n_words):
                linear().transpose_bits(y.bits + source * y.capacity + word * PANEL,
                                        min(PANEL, y.n_rows - word * PANEL),
                                        w.rows_by_unit + word * PANEL)
            for target in range(targets.start, targets.stop, 2):
                if abandoned(w):
                    return
                width = strip_width(errors.layout, target, targets.stop)
                for word in range(n_words):
                    rows = some_rows(y, word * PANEL, min(PANEL, y.n_rows - word * PANEL))
                    block = block_at(&rows, source)
                    block = Block(w.rows_by_unit + word * PANEL, block.values, block.n_columns,
                                  block.n_rows, True)
                    multiply(&block,
                             Strip(fields_at(&errors, target) + word * SQUARE, y.capacity * PANEL),
                             zeros() if word == 0 else NULL, Strip(w.blocks, SQUARE), width)
                for j in range(ceil_div(width, PANEL)):
                    optimizer().step(
                        &w.rule,
                        offset_by(self.stages[i].weights,
                                  ((target + j) * y.layout.n_panels + source) * SQUARE),
                        w.blocks + j * SQUARE, block.n_rows, errors.layout.widths[target + j], NULL)

    cdef Rule rule_at(self, isize batch, uint64_t n_done) noexcept nogil:
        cdef double rate = self.rate + self.rate_change * (self.first_batch + batch)
        rate *= min(1.0, (n_done + 1.0) / (self.n_warm_up + 1))
        return corrected(Rule(0, 0, 0.999, 1e-8, self.weight_decay, 0), self.adam, rate,
                         self.momentum, n_done)

    cdef void work(self, const Member* member) noexcept nogil:
        cdef Worker* w = &self.workers[member.rank]
        cdef uint64_t n_done = self.first_update
        cdef isize batch, first, i
        w.member = member
        for i in range(self.depth + 2):
            w.layers[i].own = share_of(w.layers[i].layout, member)
        for batch in range(ceil_div(self.source.n_rows, self.batch_size)):
            first = batch * self.batch_size
            for i in range(self.depth + 2):
                w.layers[i].n_rows = min(self.batch_size, self.source.n_rows - first)
            w.rule = self.rule_at(batch, n_done)
            w.stream = open_stream(self.seed, self.first_call + n_done)
            n_done += 1
            if self.learn_batch(w, first):
                break
        if member.rank == 0:
            self.n_updates = n_done

    def run(self, Rows rows not None, Rows targets not None, isize first_batch, double rate,
            double rate_change):
        """Learns from successive batches, and returns the sum of the rows' losses.

        Batch i of the epoch has rate + i * rate_change.
        """
        cdef const States* layers = self.workers.layers
        cdef isize i
        cdef double total = 0
        if len(targets) != len(rows):
            raise ValueError("there must be one target for each row")
        self.source = rows.checked(layers.layout)
        self.targets = targets.checked(layers[self.depth].layout)
        self.rate, self.rate_change = rate, rate_change
        self.first_batch, self.first_update = first_batch, self.n_updates
        self.launch(self.n_threads)
        for i in range(layers[self.depth].layout.n_panels * self.batch_size):
            total += self.losses[i]
            self.losses[i] = 0
        return total
