"""Telling linear time from quadratic without a clock limit: the CPU time for one size is compared with another's."""

import gc
import time

from hypothesis import HealthCheck, Phase, settings

FACTOR, MARGIN = 16, 4
NOISE_SECONDS = 0.02


def seeded(examples):
    """Shrinking a slow input would take minutes."""
    phases = (Phase.explicit, Phase.generate)
    return settings(
        max_examples=examples, derandomize=True, deadline=None, phases=phases, suppress_health_check=list(HealthCheck)
    )


def assert_linear(function, input_of, size):
    """Quadratic work would take `FACTOR` times longer than linear work, which is well over the margin."""
    small, large = input_of(size), input_of(size * FACTOR)
    allowed = _seconds(function, small) * FACTOR * MARGIN + NOISE_SECONDS
    assert any(_seconds(function, large) < allowed for _ in range(2))


def _seconds(function, given):
    gc.disable()
    try:
        began = time.thread_time()
        function(given)
        return time.thread_time() - began
    finally:
        gc.enable()
