"""The tabular family, in numba. None of it imports torch."""
