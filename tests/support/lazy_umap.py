"""Import UMAP so that numba compiles each of its functions when that is first called.

UMAP gives numba the types of many functions, which makes numba compile them all during the import. That takes most of a
minute, and probestore calls few of them.
"""

from importlib import import_module
from unittest import mock


def import_umap():
    import numba

    njit = numba.njit

    def njit_without_types(function_or_types=None, **options):
        is_function = hasattr(function_or_types, "__code__")
        return njit(function_or_types, **options) if is_function else njit(**options)

    with mock.patch.object(numba, "njit", njit_without_types):
        import_module("umap")
