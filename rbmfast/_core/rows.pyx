"""Moves rows between users' matrices and States."""
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memset

from .layer cimport Segment, own_part, panels_in, values_at
from .native cimport (
    BERNOULLI, CATEGORICAL, FLOAT32, FLOAT64, FOUND_INVALID, FOUND_MISSING, FOUND_OUTSIDE,
    FOUND_REAL, HUGE_VALUE, PANEL, RANGE_TOLERANCE, UINT8, prefetch,
)
from .runtime cimport convert, linear

cdef enum:
    PACKED = 3  # 64 binary columns to a word
    SPARSE = 4  # CSR of float32, for plain Bernoulli layers
    ROWS_AHEAD = 4  # of the one being read, when rows are shuffled

REAL, OUTSIDE, MISSING, INVALID = FOUND_REAL, FOUND_OUTSIDE, FOUND_MISSING, FOUND_INVALID
TOLERANCE, LARGEST = RANGE_TOLERANCE, HUGE_VALUE


cdef class Rows(Arena):
    """An aligned uint8, float32 or float64 matrix with adjacent columns, read in `order`.

    With `packed_columns`, it holds that many binary columns in uint64 words.
    """

    def __init__(self, array, order=None, isize packed_columns=0):
        cdef Matrix* matrix = &self.matrix
        cdef Py_buffer view
        PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
        self.borrowed = [array]
        matrix.type = UINT8 if view.itemsize == 1 else FLOAT32 if view.itemsize == 4 else FLOAT64
        matrix.data, matrix.stride = <char*>view.buf, view.strides[0]
        matrix.n_rows, matrix.n_columns = view.shape[0], view.shape[1]
        PyBuffer_Release(&view)
        if packed_columns:
            matrix.type, matrix.n_columns = PACKED, packed_columns
        if order is not None:
            matrix.n_rows = len(order)
            matrix.order = <int64_t*>self.borrow(order, matrix.n_rows, sizeof(int64_t))

    @staticmethod
    def sparse(values, columns, starts, isize n_columns):
        """CSR with float32 values and int64 indices, and no column twice in a row."""
        cdef Rows rows = Rows.__new__(Rows)
        cdef Matrix* matrix = &rows.matrix
        matrix.type, matrix.n_rows, matrix.n_columns = SPARSE, len(starts) - 1, n_columns
        matrix.starts = <int64_t*>rows.borrow(starts, len(starts), sizeof(int64_t))
        cdef isize n_values = matrix.starts[matrix.n_rows]
        matrix.columns = <int64_t*>rows.borrow(columns, n_values, sizeof(int64_t))
        matrix.data = <char*>rows.borrow(values, n_values, sizeof(float))
        return rows

    def placed(self, isize first, isize total):
        """Marks these as the rows from `first` on of a longer table, and returns them."""
        self.first, self.total = first, total
        return self

    def __len__(self):
        return self.matrix.n_rows

    cdef Matrix* checked(self, const Layout* layout) except NULL:
        if self.matrix.n_columns != layout.n_columns:
            raise ValueError(f"expected {layout.n_columns} columns, not {self.matrix.n_columns}")
        return &self.matrix


cdef inline isize item_size(const Matrix* matrix) noexcept nogil:
    return 1 if matrix.type == UINT8 else 4 if matrix.type == FLOAT32 else 8


cdef inline char* entry(const Matrix* matrix, isize row, isize column) noexcept nogil:
    if matrix.order:
        row = matrix.order[row]
    return matrix.data + row * matrix.stride + column * item_size(matrix)


cdef inline const char* fetch(const Matrix* matrix, isize row, isize column,
                              isize n_columns) noexcept nogil:
    """`entry`, which also asks for a later row that the hardware could not foresee."""
    cdef isize offset
    cdef const char* later
    if matrix.order and row + ROWS_AHEAD < matrix.n_rows:
        later = entry(matrix, row + ROWS_AHEAD, column)
        for offset in range(0, min(n_columns * item_size(matrix), 2048) + 63, 64):
            prefetch(later + offset)
    return entry(matrix, row, column)


cdef void clear(const States* states, const Segment* part, uint64_t* words) noexcept nogil:
    cdef isize panel
    for panel in range(part.panel, part.panel + panels_in(part)):
        memset(words + panel * states.capacity, 0, states.n_rows * sizeof(uint64_t))


cdef bint load_bits(const States* states, const Segment* part, const Matrix* source,
                    isize first) noexcept nogil:
    """Loads a Bernoulli segment, unless it holds something besides zeros and ones."""
    cdef uint64_t* bits = states.bits + part.panel * states.capacity
    cdef isize row, panel, at, unit, n_panels = panels_in(part)
    cdef const uint64_t* words
    cdef float value
    if source.type == PACKED:
        for row in range(states.n_rows):
            words = <const uint64_t*>fetch(source, first + row, part.panel, n_panels)
            for panel in range(n_panels):
                bits[panel * states.capacity + row] = words[panel]
    elif source.type == SPARSE:
        clear(states, part, states.bits)
        for row in range(states.n_rows):
            for at in range(source.starts[first + row], source.starts[first + row + 1]):
                unit, value = source.columns[at] - part.column, (<float*>source.data)[at]
                if 0 <= unit < part.n_units and value != 0:
                    if value != 1:
                        return False
                    bits[unit // PANEL * states.capacity + row] |= <uint64_t>1 << unit % PANEL
    else:
        for row in range(states.n_rows):
            if not convert().pack(fetch(source, first + row, part.column, part.n_units),
                                  source.type, part.n_units, bits + row, states.capacity):
                return False
    return True


cdef int load_values(const States* states, const Segment* part, const Matrix* source,
                     isize first) noexcept nogil:
    cdef float* values = values_at(states, part.panel)
    cdef isize row, panel, at, unit, stride = states.capacity * PANEL
    cdef int found = 0, in_panel
    if source.type == SPARSE:
        for panel in range(panels_in(part)):
            memset(values + panel * stride, 0, states.n_rows * PANEL * sizeof(float))
        for row in range(states.n_rows):
            for at in range(source.starts[first + row], source.starts[first + row + 1]):
                unit = source.columns[at] - part.column
                if 0 <= unit < part.n_units:
                    values[unit // PANEL * stride + row * PANEL + unit % PANEL] = (
                        (<float*>source.data)[at])
    else:
        for row in range(states.n_rows):
            convert().encode(fetch(source, first + row, part.column, part.n_units), source.type,
                             part.n_units, states.layout.shift + part.panel * PANEL,
                             states.layout.scale + part.panel * PANEL, values + row * PANEL, stride)
    for panel in range(part.panel, part.panel + panels_in(part)):
        in_panel = convert().classify(values_at(states, panel), states.n_rows,
                                      states.bits + panel * states.capacity,
                                      states.missing + panel * states.capacity)
        states.real[panel] = part.kind != BERNOULLI or in_panel & FOUND_REAL
        found |= in_panel
    if part.kind != BERNOULLI:
        return found & ~(FOUND_OUTSIDE | FOUND_REAL)
    # A spin of 0 is far more likely a column of 0 and 1 than a mean.
    return found | FOUND_OUTSIDE if part.coded and found & FOUND_REAL else found


cdef inline void set_bit(uint64_t* words, isize capacity, size_t unit) noexcept nogil:
    words[unit // PANEL * capacity] |= <uint64_t>1 << unit % PANEL


cdef int load_codes(const States* states, const Segment* part, const Matrix* source,
                    isize first) noexcept nogil:
    cdef isize row, column, unit, i, word = part.panel * states.capacity
    cdef const char* codes
    cdef double code
    cdef int found = 0
    clear(states, part, states.bits)
    for row in range(states.n_rows):
        codes = fetch(source, first + row, part.column, part.n_columns)
        unit = 0
        for column in range(part.n_columns):
            code = ((<uint8_t*>codes)[column] if source.type == UINT8 else
                    (<float*>codes)[column] if source.type == FLOAT32 else (<double*>codes)[column])
            if 0 <= code < part.sizes[column] and code == <isize>code:
                set_bit(states.bits + word + row, states.capacity, unit + <isize>code)
            elif code != code:
                found |= FOUND_MISSING
                for i in range(part.sizes[column]):
                    set_bit(states.missing + word + row, states.capacity, unit + i)
            else:
                found |= FOUND_INVALID
            unit += part.sizes[column]
    return found


cdef int load(const States* states, const Matrix* source, isize first) noexcept nogil:
    """Loads rows from `first` on. Missing units are marked, and zero. Returns FOUND_* flags."""
    cdef isize index
    cdef Segment part
    cdef int found = 0
    for index in range(states.layout.n_segments):
        if not own_part(states, index, &part):
            continue
        clear(states, &part, states.missing)
        if part.kind == CATEGORICAL:
            found |= load_codes(states, &part, source, first)
        elif part.kind == BERNOULLI and not part.coded and load_bits(states, &part, source, first):
            memset(states.real + part.panel, False, panels_in(&part))
        else:
            found |= load_values(states, &part, source, first)
    return found


cdef void store_codes(const States* states, const Segment* part, isize row, char* out,
                      int type) noexcept nogil:
    """Writes each column's category with the largest state."""
    cdef isize column, i, best, start = part.panel * PANEL
    cdef size_t unit
    cdef float state, largest, code
    for column in range(part.n_columns):
        best, largest = 0, -1
        for i in range(part.sizes[column]):
            unit = start + i
            if states.real[part.panel]:
                state = values_at(states, unit // PANEL)[row * PANEL + unit % PANEL]
            else:
                state = states.bits[unit // PANEL * states.capacity + row] >> unit % PANEL & 1
            if state > largest:
                best, largest = i, state
        code = best
        convert().decode(&code, 1, NULL, NULL, out + column * (4 if type == FLOAT32 else 8), type)
        start += part.sizes[column]


cdef void store(const States* states, const Matrix* target, isize first) noexcept nogil:
    """Writes the states, in the data's units, to a float matrix from row `first` on."""
    cdef isize row, index, panel, unit
    cdef Segment part
    cdef float expanded[PANEL]
    cdef const float* values
    for row in range(states.n_rows):
        for index in range(states.layout.n_segments):
            if not own_part(states, index, &part):
                continue
            if part.kind == CATEGORICAL:
                store_codes(states, &part, row, entry(target, first + row, part.column),
                            target.type)
                continue
            for panel in range(part.panel, part.panel + panels_in(&part)):
                unit, values = panel * PANEL, values_at(states, panel) + row * PANEL
                if not states.real[panel]:
                    linear().expand_bits(states.bits + panel * states.capacity + row, NULL, 1,
                                         expanded)
                    values = expanded
                convert().decode(
                    values, states.layout.widths[panel],
                    states.layout.shift + unit if part.coded else NULL, states.layout.scale + unit,
                    entry(target, first + row, part.column + unit - part.panel * PANEL),
                    target.type,
                )
