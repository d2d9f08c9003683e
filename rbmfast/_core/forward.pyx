"""Jobs on a fixed network, a tile of rows at a time. Each returns the FOUND_* flags of its rows."""
from libc.stdint cimport uint32_t

from .halfstep cimport field, mean, sample
from .layer cimport Layer, Layout, States, means_of, some_rows
from .machine cimport Chains, Machine, TileTask
from .native cimport Stream, isize, team_poll
from .network cimport Loss, Network, compare, weights_between
from .rows cimport Matrix, Rows, load, store
from .streams cimport open_stream

cdef enum:
    TILE_PANELS = 1 << 14  # wide networks take fewer rows, down to 16


cdef class Forward(TileTask):
    cdef Network network
    cdef bint sampled
    cdef const uint32_t* places  # of the rows in the random stream, if not their own

    cdef int prepare(self, Network network, Rows rows, int n_threads) except -1:
        cdef Machine first = (network.up + network.down)[0]
        cdef isize tile_rows = 128 if max(rows.total, len(rows)) > 768 else 64
        cdef int rank
        while tile_rows > 16 and tile_rows * network.n_panels > TILE_PANELS:
            tile_rows //= 2
        self.network = network
        self.read(rows, network.layer(0))
        self.plan(first, len(rows),
                  network.n_weights / weights_between(&first.visible.layout, &first.hidden.layout),
                  n_threads, max(1, min(tile_rows, len(rows))))
        for rank in range(self.n_threads):
            self.chains[rank].extra = network.new_layers(self, self.tile_rows)
        return 0

    cdef States activate(self, Chains* c, const States* layer) noexcept nogil:
        cdef Stream stream = c.stream
        cdef States one
        cdef isize row
        if not self.sampled:
            mean(layer)
            return means_of(layer)
        if not self.places:
            sample(layer, &c.stream)
            return layer[0]
        for row in range(layer.n_rows):
            one, c.stream = some_rows(layer, row, 1), stream
            c.stream.row = self.places[c.first + row]
            sample(&one, &c.stream)
        return layer[0]

    cdef States output_fields(self, Chains* c) noexcept nogil:
        """The last layer, with its fields set, unless the user has interrupted."""
        cdef const States* layers = <States*>c.extra
        cdef States source, layer = some_rows(layers, 0, c.v.n_rows)
        cdef isize index
        c.found |= load(&layer, self.source, c.first)
        for index in range(self.network.depth):
            source = self.activate(c, &layer) if index else layer
            layer = some_rows(layers + index + 1, 0, c.v.n_rows)
            if not team_poll(c.member):
                field(&layer, &source, self.network.links + index)
        return layer


cdef class Outputs(Forward):
    cdef const Matrix* target
    cdef const Layout* written_as

    cdef void run_tile(self, Chains* c) noexcept nogil:
        cdef States layer = self.output_fields(c)
        layer = self.activate(c, &layer)
        layer.layout = self.written_as
        store(&layer, self.target, c.first)


def outputs(Network network not None, Rows rows not None, Rows out not None, Layer written_as,
            key, places, int n_threads):
    """Passes means from layer to layer, or samples if there is a `key`.

    The last layer's states are written as those of `written_as`, unless that is None.
    `places`, if given, has a uint32 for each row: rows with the same one get the same noise.
    """
    cdef Outputs task = Outputs.__new__(Outputs)
    if written_as is None:
        written_as = network.layer(network.depth)
    if written_as.layout.n_panels != network.layer(network.depth).layout.n_panels:
        raise ValueError("written_as must be as wide as the last layer")
    task.written_as = &written_as.layout
    task.target = out.checked(task.written_as)
    if key is not None:
        task.sampled, task.stream = True, open_stream(key[0], key[1])
        task.places = <uint32_t*>task.borrow(places, len(rows), sizeof(uint32_t))
    task.prepare(network, rows, n_threads)
    return task.run()


cdef class Losses(Forward):
    cdef const Matrix* targets
    cdef Loss loss
    cdef double* out

    cdef void run_tile(self, Chains* c) noexcept nogil:
        cdef States layer = self.output_fields(c)
        cdef States targets = some_rows(<States*>c.extra + self.network.depth + 1, 0, layer.n_rows)
        c.found |= load(&targets, self.targets, c.first)
        compare(&layer, &targets, &self.loss, 1, self.out + c.first, 0)


def losses(Network network not None, Rows rows not None, Rows targets not None, bint squared, out,
           int n_threads):
    """Adds each row's loss to `out`."""
    cdef Losses task = Losses.__new__(Losses)
    if len(targets) != len(rows):
        raise ValueError("there must be one target for each row")
    task.targets = targets.checked(&network.layer(network.depth).layout)
    task.out = <double*>task.borrow(out, len(rows), sizeof(double))
    task.prepare(network, rows, n_threads)
    task.loss = network.new_loss(task, squared, task.tile_rows)
    return task.run()
