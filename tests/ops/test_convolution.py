import jax
import numpy as np
import pytest
from jax import lax

from egoaco_jax.ops import conv, winograd

CASES = {
    "winograd": ((16, 7, 7, 64), (3, 3, 64, 96), None, None),
    "winograd 7×4": ((32, 7, 7, 256), (3, 3, 256, 272), None, None),
    "winograd 7×5": ((12, 13, 14, 256), (3, 3, 256, 256), None, None),
    "winograd in groups, odd sides": ((6, 57, 62, 64), (3, 3, 64, 64), None, None),
    "winograd in a loop": ((5, 96, 96, 64), (3, 3, 64, 64), None, None),
    "few pixels": ((2, 5, 4, 16), (3, 3, 16, 32), None, None),
    "strided": ((2, 12, 13, 3), (7, 7, 3, 4), (2, 2), None),
    "pointwise and strided": ((2, 9, 9, 5), (1, 1, 5, 6), (2, 2), None),
    "unpadded": ((2, 9, 8, 4), (1, 3, 4, 4), None, (0, 0)),
    "over time too": ((2, 3, 6, 6, 4), (3, 1, 3, 4, 5), (2, 1, 1), None),
}


@pytest.mark.parametrize("case", CASES)
def test_every_form_gives_xlas_values_and_gradients(case, monkeypatch):
    monkeypatch.setattr(winograd, "usable_cores", lambda: 1)
    x_shape, kernel_shape, strides, padding = CASES[case]
    rng = np.random.default_rng(0)
    x, kernel = (rng.standard_normal(shape, np.float32) for shape in (x_shape, kernel_shape))
    assert winograd.pays(x, kernel) == case.startswith("winograd")
    assert "×" not in case or case.endswith("{}×{}".format(*winograd._best_tile(x, kernel)))

    def plain(x, kernel):
        space = "DHW"[5 - x.ndim :]
        pads = [(pad, pad) for pad in padding or np.array(kernel.shape[:-2]) // 2]
        layout = f"N{space}C", f"{space}IO", f"N{space}C"
        return lax.conv_general_dilated(
            x, kernel, strides or (1,) * len(space), pads, dimension_numbers=layout
        )

    def value_and_gradients(function):
        value, pull_back = jax.vjp(function, x, kernel)
        return value, *pull_back(np.random.default_rng(1).standard_normal(value.shape, np.float32))

    ours = value_and_gradients(lambda x, kernel: conv(x, kernel, strides, padding))
    for actual, expected in zip(ours, value_and_gradients(plain), strict=True):
        assert actual.shape == expected.shape
        assert np.abs(actual - expected).max() < 3e-5 * np.abs(expected).max()
