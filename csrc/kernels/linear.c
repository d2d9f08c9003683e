#include "linear.h"

#include "../vector.h"

/* Eight sums at a time hide the adder's latency and still fit sixteen registers. */
enum { N_SUMS = 8 };

INLINE isize vector_at(int v, isize panel_stride)
{
    return v / PANEL_VECTORS * panel_stride + v % PANEL_VECTORS * LANES;
}

/* Adds to sums the rows of `right` whose bit is set, each times its entry if given. */
INLINE void add_rows(vfloat *sums, int n_sums, uint64_t bits, Strip right, bool weighted,
                     const float *entries, isize entry_step)
{
    for (; bits; bits &= bits - 1) {
        isize k = __builtin_ctzll(bits);
        const float *row = right.data + k * PANEL;
        UNROLL for (int v = 0; v < n_sums; v++) {
            vfloat term = load(row + vector_at(v, right.stride));
            sums[v] += weighted ? entries[k * entry_step] * term : term;
        }
    }
}

static isize count_bits(const uint64_t *bits, isize n)
{
    isize count = 0;
    for (isize i = 0; i < n; i++) count += __builtin_popcountll(bits[i]);
    return count;
}

/* A row that is mostly on is the total of all rows less those that are off. That pays
 * once the additions saved outnumber those that make the total. */
static bool complement_pays(const Block *left)
{
    isize saved = 0;
    for (isize r = 0; r < left->n_rows; r++)
        saved += imax(0, 2 * __builtin_popcountll(left->bits[r]) - left->n_columns - 2);
    return saved > 2 * left->n_columns;
}

INLINE void sum_vectors(const Block *left, Strip right, const float *start, Strip out, int n_sums,
                        bool weighted, bool complement)
{
    const uint64_t *rows = left->bits, all = low_bits(left->n_columns);
    const float *values = left->values;
    const isize n_rows = left->n_rows, half = left->n_columns / 2;
    const isize row_step = left->transposed ? 1 : PANEL, entry_step = PANEL / row_step;
    vfloat total[N_SUMS] = {0};
    if (complement) add_rows(total, n_sums, all, right, false, NULL, 0);

    for (isize r = 0; r < n_rows; r++) {
        uint64_t bits = rows[r];
        if (!bits && !start) continue;
        bool flip = complement && __builtin_popcountll(bits) > half;
        vfloat sums[N_SUMS];
        UNROLL for (int v = 0; v < n_sums; v++) sums[v] = splat(0);
        add_rows(sums, n_sums, flip ? all ^ bits : bits, right, weighted,
                 weighted ? values + r * row_step : NULL, entry_step);

        float *row = out.data + r * PANEL;
        const float *base = start ? start : row;
        isize base_stride = start ? PANEL : out.stride;
        UNROLL for (int v = 0; v < n_sums; v++) {
            vfloat sum = complement ? (1.f - 2 * flip) * sums[v] + (float)flip * total[v] : sums[v];
            store(row + vector_at(v, out.stride), load(base + vector_at(v, base_stride)) + sum);
        }
    }
}

/* With only a vector or two to add per bit, the mispredicted end of a row costs more than the
 * row. So sum all 16 subsets of every four rows of `right` first, and then look them up. */
INLINE void sum_narrow(const Block *left, const float *right, const float *start, float *out,
                       int n_vectors)
{
    const isize n_rows = left->n_rows, n_tables = ceil_div(left->n_columns, 4);
    const uint64_t *rows = left->bits;
    vfloat tables[PANEL / 4 * 16 * 2];
    for (isize t = 0; t < n_tables; t++)
        UNROLL for (int v = 0; v < n_vectors; v++) {
            vfloat sums[16];
            sums[0] = splat(0);
            UNROLL for (int bit = 0; bit < 4; bit++) {
                isize row = imin(4 * t + bit, left->n_columns - 1);
                vfloat term = load(right + row * PANEL + v * LANES);
                UNROLL for (int i = 0; i < 1 << bit; i++)
                    sums[i + (1 << bit)] = i ? sums[i] + term : term;
            }
            UNROLL for (int i = 0; i < 16; i++) tables[(16 * t + i) * n_vectors + v] = sums[i];
        }
    /* Two rows at a time, as each is a chain of dependent additions. */
    for (isize r = 0; r < n_rows; r += 2) {
        uint64_t bits[2] = {rows[r], rows[imin(r + 1, n_rows - 1)]};
        vfloat sums[2][2] = {0};
        UNROLL for (int t = 0; t < PANEL / 4; t++) {
            if (t == n_tables) break;
            UNROLL for (int i = 0; i < 2; i++) {
                const vfloat *subset = tables + (16 * t + (bits[i] >> 4 * t & 15)) * n_vectors;
                UNROLL for (int v = 0; v < n_vectors; v++) sums[i][v] += subset[v];
            }
        }
        UNROLL for (int i = 0; i < 2; i++) {
            float *row = out + (r + i) * PANEL;
            UNROLL for (int v = 0; v < n_vectors; v++)
                if (r + i < n_rows)
                    store(row + v * LANES, load((start ? start : row) + v * LANES) + sums[i][v]);
        }
    }
}

/* Cycles, roughly: four stores per column and a look-up per four bits, against two for each bit
 * that is on and a misprediction for each row. */
static bool tables_pay(const Block *left, isize n_vectors)
{
    isize n_on = count_bits(left->bits, left->n_rows);
    isize by_bits = 20 * imin(left->n_rows, n_on) + 2 * n_on;
    return (4 * n_vectors + left->n_rows / 4) * left->n_columns < by_bits;
}

INLINE void sum_strip(const Block *left, Strip right, const float *start, Strip out, isize width,
                      bool weighted, bool complement)
{
    for (isize column = 0; column < width; column += N_SUMS * LANES) {
        isize panel = column / PANEL, within = column % PANEL;
        Strip r = {right.data + panel * right.stride + within, right.stride};
        Strip o = {out.data + panel * out.stride + within, out.stride};
        const float *s = start ? start + column : NULL;
        switch (ceil_div(width - column, LANES)) { /* a constant count keeps the sums in registers */
        case 1: sum_vectors(left, r, s, o, 1, weighted, complement); break;
        case 2: sum_vectors(left, r, s, o, 2, weighted, complement); break;
        case 3:
        case 4: sum_vectors(left, r, s, o, 4, weighted, complement); break;
        case 5: sum_vectors(left, r, s, o, 5, weighted, complement); break;
        case 6: sum_vectors(left, r, s, o, 6, weighted, complement); break;
        default: sum_vectors(left, r, s, o, N_SUMS, weighted, complement);
        }
    }
}

static void row_sums(const Block *left, Strip right, const float *start, Strip out, isize width)
{
    if (left->values) {
        sum_strip(left, right, start, out, width, true, false);
        return;
    }
    /* A panel's method, and so its rounding, must not depend on the panel beside it. */
    isize last = width > PANEL, n_vectors = ceil_div(width - last * PANEL, LANES);
    if (n_vectors <= 2 && tables_pay(left, n_vectors)) {
        const float *terms = right.data + last * right.stride;
        const float *own_start = start ? start + last * PANEL : NULL;
        if (n_vectors == 1)
            sum_narrow(left, terms, own_start, out.data + last * out.stride, 1);
        else
            sum_narrow(left, terms, own_start, out.data + last * out.stride, 2);
        width = last * PANEL;
    }
    if (width && complement_pays(left))
        sum_strip(left, right, start, out, width, false, true);
    else
        sum_strip(left, right, start, out, width, false, false);
}

/* One byte of every row goes into a vector, where testing a bit gives that column's word. */
static void transpose_bits(const uint64_t *rows, isize n_rows, uint64_t columns[PANEL])
{
    uint64_t padded[PANEL] = {0}, any = 0;
    for (isize r = 0; r < n_rows; r++) any |= padded[r] = rows[r];
    for (int first = 0; first < PANEL; first += 8) {
        uint8_t bytes[PANEL];
        if (!(any >> first & 0xff)) {
            memset(columns + first, 0, 8 * sizeof *columns);
            continue;
        }
        for (int r = 0; r < PANEL; r++) bytes[r] = (uint8_t)(padded[r] >> first);
        UNROLL for (int bit = 0; bit < 8; bit++) {
            uint64_t word = 0;
            UNROLL for (int r = 0; r < PANEL; r += 4 * LANES)
                word |= nonzero_bytes((vuint)load(bytes + r) & 0x01010101u << bit) << r;
            columns[first + bit] = word;
        }
    }
}

static void transpose(const float *panel, isize n_rows, isize width, float *out)
{
    for (isize row = 0; row < n_rows; row += LANES)
        for (isize column = 0; column < width; column += LANES) {
            vfloat x[LANES];
            UNROLL for (int i = 0; i < LANES; i++) x[i] = load(panel + (row + i) * PANEL + column);
            transpose_square(x);
            UNROLL for (int i = 0; i < LANES; i++) store(out + (column + i) * PANEL + row, x[i]);
        }
}

/* x times the entries of one row, from `column` on. */
INLINE vfloat times_entries(const Block *block, isize row, isize column, vfloat x)
{
    if (block->values) return x * load(block->values + row * PANEL + column);
    return keep_bits(block->bits[row] >> column, x);
}

INLINE void sum_columns(const Block *block, isize column, int n_vectors, const float *weights,
                        float *sums, float *squares)
{
    vfloat sum[4] = {0}, square[4] = {0};
    for (isize r = 0; r < block->n_rows; r++)
        UNROLL for (int v = 0; v < n_vectors; v++) {
            vfloat term = times_entries(block, r, column + v * LANES, splat(weights[r]));
            sum[v] += term;
            if (squares) square[v] += times_entries(block, r, column + v * LANES, term);
        }
    UNROLL for (int v = 0; v < 4; v++) {
        store(sums + column + v * LANES, sum[v]);
        if (squares) store(squares + column + v * LANES, square[v]);
    }
}

static void column_sums(const Block *shared, const float *weights, float *sums, float *squares)
{
    const Block block = *shared;
    for (isize column = 0; column < block.n_columns; column += 4 * LANES)
        if (squares)
            sum_columns(&block, column, 4, weights, sums, squares);
        else if (block.n_columns - column > 2 * LANES)
            sum_columns(&block, column, 4, weights, sums, NULL);
        else
            sum_columns(&block, column, 2, weights, sums, NULL);
}

static void row_dots(const Block *shared, const float *other, isize other_step, double *out)
{
    const Block block = *shared;
    for (isize r = 0; r < block.n_rows; r++) {
        vfloat sum = {0};
        for (isize column = 0; column < block.n_columns; column += LANES)
            sum += times_entries(&block, r, column, load(other + r * other_step + column));
        out[r] += lane_sum(sum);
    }
}

static void scale_rows(float *panel, isize n_rows, isize width, const float *scales,
                       const float *before, const float *after)
{
    for (isize r = 0; r < n_rows; r++)
        for (isize column = 0; column < width; column += LANES) {
            float *x = panel + r * PANEL + column;
            store(x, load(after + column) + scales[r] * (load(x) - load(before + column)));
        }
}

static void expand_bits(const uint64_t *bits, const uint64_t *where, isize n_rows, float *panel)
{
    for (isize r = 0; r < n_rows; r++)
        UNROLL for (int column = 0; column < PANEL; column += LANES) {
            float *out = panel + r * PANEL + column;
            vfloat x = keep_bits(bits[r] >> column, splat(1));
            store(out, where ? blend_bits(where[r] >> column, x, load(out)) : x);
        }
}

const LinearKernels TABLE(linear) = {
    row_sums, count_bits, transpose_bits, transpose, column_sums, row_dots, scale_rows, expand_bits,
};
