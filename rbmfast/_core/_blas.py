"""Loads the package's private copy of OpenBLAS."""

import ctypes
import os


def _load() -> ctypes.CDLL:
    # OpenBLAS starts its threads as it loads, unless this variable tells it not to.
    host_setting = os.environ.get("OPENBLAS_NUM_THREADS")
    os.putenv("OPENBLAS_NUM_THREADS", "1")
    try:
        # LOCAL hides its symbols from the host; DEEPBIND hides the host's from it.
        return ctypes.CDLL(
            os.path.join(os.path.dirname(__file__), "blas", "librbmfast_blas.so"),
            mode=ctypes.RTLD_LOCAL | getattr(os, "RTLD_DEEPBIND", 0),
        )
    finally:
        if host_setting is None:
            os.unsetenv("OPENBLAS_NUM_THREADS")
        else:
            os.putenv("OPENBLAS_NUM_THREADS", host_setting)


_library = _load()


def sgemm_address() -> int | None:
    return ctypes.cast(_library.scipy_cblas_sgemm, ctypes.c_void_p).value


def description() -> str:
    """OpenBLAS's version, build options and the kernel that it chose for this CPU."""
    get_config = _library.scipy_openblas_get_config
    get_config.restype = ctypes.c_char_p
    return " ".join(get_config().decode().split())
