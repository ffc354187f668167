"""Fit the polynomial of src/base/exp.h, and print its coefficients and error.

The form is 2^f = 1 + f * q(f) on [-1/2, 1/2], so that f = 0 gives exactly 1. Lawson's
reweighted least squares approaches the least greatest relative error. Each coefficient is
rounded to float32 in turn, and the higher ones are fitted again to absorb that rounding.
"""

import numpy as np
from numpy.typing import NDArray

DEGREE = 5
Floats = NDArray[np.float64]


def minimax(basis: Floats, target: Floats) -> Floats:
    emphasis = np.ones_like(target)
    for _ in range(2000):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], target * root, rcond=None)[0]
        emphasis *= np.abs(basis @ solution - target) + 1e-30
        emphasis /= emphasis.sum()
    return np.asarray(solution, dtype=np.float64)


def main() -> None:
    f = np.linspace(-0.5, 0.5, 2001)
    exact = np.exp2(f)
    basis = np.stack([f**power / exact for power in range(1, DEGREE + 1)], axis=1)
    residual = (exact - 1) / exact
    for index in range(DEGREE):
        coefficient = float(np.float32(minimax(basis[:, index:], residual)[0]))
        residual = residual - coefficient * basis[:, index]
        digits, exponent = coefficient.hex().split("p")
        print(f"#define LK_EXP2_C{index + 1} {digits.rstrip('0')}p{exponent}f")
    print(f"greatest relative error, before float32 rounding: {np.abs(residual).max():.3g}")


if __name__ == "__main__":
    main()
