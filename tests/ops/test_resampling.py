import numpy as np

from egoaco_jax.ops.resampling import average_cells


def test_cells_are_averaged():
    grid = np.random.default_rng(0).random((2, 4, 6, 3), np.float32)
    np.testing.assert_allclose(average_cells(grid, 2), grid.reshape(2, 2, 2, 3, 2, 3).mean((2, 4)), rtol=1e-6)


def test_a_cell_on_a_border_is_shared():
    row = np.float32([3, 6, 12]).reshape(1, 3, 1)
    np.testing.assert_allclose(average_cells(row, 2).ravel(), [4, 10], rtol=1e-6)
