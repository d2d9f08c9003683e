import _thread
import signal
import threading

import pytest


@pytest.fixture
def ctrl_c():
    """ctrl_c(seconds) presses it that much later."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    yield lambda seconds: threading.Timer(seconds, _thread.interrupt_main).start()
    signal.signal(signal.SIGINT, before)
