"""Properties over shapes, strides, alignments and densities, which pick the kernels' methods."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from rbmfast import RBM, reference

quick = settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
sizes = st.sampled_from([1, 2, 7, 16, 17, 33, 63, 64, 65, 100, 129, 257, 523])


def model_and_twin(rng, n_columns, n_hidden):
    shapes = (n_columns, n_hidden), n_columns, n_hidden
    arrays = [rng.normal(0, n_columns**-0.5, shape) for shape in shapes]
    return RBM.from_parameters(*arrays), reference.RBM(*arrays)


def laid_out(X, dtype, by_columns, steps, offset):
    """A view that ends where its allocation does, among values that would be refused."""
    source = (X.T if by_columns else X)[:: np.sign(steps[0]), :: np.sign(steps[1])]
    shape = [(n - 1) * abs(step) + 1 for n, step in zip(source.shape, steps, strict=True)]
    memory = np.full(offset + np.prod(shape), 99, dtype)[offset:].reshape(shape)
    memory[:: abs(steps[0]), :: abs(steps[1])] = source
    view = memory[:: steps[0], :: steps[1]]
    return view.T if by_columns else view


@quick
@given(
    shape=st.tuples(sizes, sizes, sizes),
    density=st.sampled_from([0.003, 0.1, 0.5, 0.95]),
    dtype=st.sampled_from(["u1", "i4", "i8", "f4", "f8"]),
    layout=st.tuples(
        st.booleans(), st.tuples(*[st.sampled_from([1, 1, 2, -1])] * 2), st.integers(0, 3)
    ),
    grey=st.booleans(),
)
def test_any_layout_matches_the_reference(isa, shape, density, dtype, layout, grey):
    rng = np.random.default_rng(0)
    rbm, twin = model_and_twin(rng, *shape[1:])
    X = (rng.random(shape[:2]) < density).astype(np.float32)
    if grey and dtype[0] == "f":
        X *= rng.random(X.shape, np.float32)
    H = rbm.transform(X)
    assert_allclose(H, twin.transform(X), atol=2e-6)
    assert_allclose(rbm.inverse_transform(H), twin.inverse_transform(H), atol=1e-5)
    assert_allclose(rbm.free_energy(X), twin.free_energy(X), rtol=1e-5, atol=1e-5)
    for form in (laid_out(X, dtype, *layout), sparse.csr_array(X.astype(dtype))):
        assert_array_equal(rbm.transform(form), H)
        assert_array_equal(rbm.free_energy(form), rbm.free_energy(X))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_wide_sparse_rows_are_still_checked(form):
    rbm, _ = model_and_twin(np.random.default_rng(0), 600, 3)
    X = np.eye(3, 600)
    X[1, 599] = 0.5
    with pytest.raises(ValueError, match=r"0\.5 in row 1, column 599"):
        rbm.log_likelihood(form(X))
    X[1, 599] = np.inf
    with pytest.raises(ValueError, match="inf in row 1, column 599"):
        rbm.transform(form(X))
    X[1, 599] = np.nan
    both = rbm.free_energy(np.stack([np.where(np.isnan(X[1]), x, X[1]) for x in (0, 1)]))
    assert rbm.free_energy(form(X))[1] == pytest.approx(-np.logaddexp(*-both), abs=1e-4)
