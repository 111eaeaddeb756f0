import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from downslope.models.linear.design.matrix import add_sparse_times, sparse_sums
from downslope.tables.sparse import SparseRows


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    ("outputs", "order"), [(1, "C"), (3, "C"), *((each, "F") for each in (16, 17, 24, 25, 39))]
)
def test_sparse_products_agree_with_dense_ones(outputs, order, compiled, r):
    dense = r.normal(size=(50, 9)) * (r.random((50, 9)) < 0.2)
    rows, coef, start = (
        SparseRows.from_scipy(sparse.csr_array(dense)),
        r.normal(size=(outputs, 9)),
        r.normal(size=(outputs, 50)),
    )
    add_sparse_times(rows, coef, raw := start.copy(order), compiled)
    assert_allclose(raw, start + coef @ dense.T)
    assert_allclose(sparse_sums(rows, start, compiled), start @ dense)
