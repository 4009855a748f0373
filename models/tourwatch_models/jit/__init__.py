"""Numba decorators and SIMD vectors: the only code of this package that uses Numba's internals."""
