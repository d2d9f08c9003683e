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
    if (left->values)
        sum_strip(left, right, start, out, width, true, false);
    else if (complement_pays(left))
        sum_strip(left, right, start, out, width, false, true);
    else
        sum_strip(left, right, start, out, width, false, false);
}

/* Swaps the off-diagonal halves of ever smaller squares. */
static void transpose_bits(const uint64_t *rows, isize n_rows, uint64_t columns[PANEL])
{
    memset(columns, 0, PANEL * sizeof *columns);
    memcpy(columns, rows, n_rows * sizeof *rows);
    uint64_t mask = 0xffffffffull;
    UNROLL for (int size = 32; size; size /= 2, mask ^= mask << size)
        for (int square = 0; square < PANEL; square += 2 * size)
            for (int i = square; i < square + size; i++) {
                uint64_t change = (columns[i] >> size ^ columns[i + size]) & mask;
                columns[i] ^= change << size;
                columns[i + size] ^= change;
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

static void column_sums(const Block *shared, const float *weights, float *sums, float *squares)
{
    const Block block = *shared;
    for (isize column = 0; column < block.n_columns; column += 4 * LANES) {
        vfloat sum[4] = {0}, square[4] = {0};
        for (isize r = 0; r < block.n_rows; r++)
            UNROLL for (int v = 0; v < 4; v++) {
                vfloat term = times_entries(&block, r, column + v * LANES, splat(weights[r]));
                sum[v] += term;
                if (squares) square[v] += times_entries(&block, r, column + v * LANES, term);
            }
        memcpy(sums + column, sum, sizeof sum);
        if (squares) memcpy(squares + column, square, sizeof square);
    }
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

const LinearKernels TABLE(linear) = {row_sums,    count_bits, transpose_bits, transpose,
                                     column_sums, row_dots,   scale_rows,     expand_bits};
