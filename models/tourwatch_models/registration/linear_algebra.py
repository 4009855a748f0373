"""A linear solver for kernels, where Numba's own would require SciPy."""

from tourwatch_models.jit.decorators import jit_no_alloc
from tourwatch_models.types import Float64Array


@jit_no_alloc
def solve_in_place(matrix: Float64Array, vector: Float64Array) -> None:
    """Solve ``matrix @ x = vector`` by Gauss-Jordan elimination without pivoting.

    Args:
        matrix: n x n, positive definite. It is overwritten.
        vector: n elements. It is replaced by x.
    """
    for pivot in range(len(vector)):
        for row in range(len(vector)):
            if row != pivot:
                factor = matrix[row, pivot] / matrix[pivot, pivot]
                vector[row] -= factor * vector[pivot]
                for column in range(len(vector)):
                    matrix[row, column] -= factor * matrix[pivot, column]
    for row in range(len(vector)):
        vector[row] /= matrix[row, row]
