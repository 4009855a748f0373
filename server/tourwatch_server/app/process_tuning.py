"""Process-wide tuning for programs that handle many frames."""

import contextlib
import ctypes
import os
import platform
import sys

import cv2

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    cv2.setNumThreads(1)  # cameras run concurrently, so OpenCV's own threads would only add context switches
    if platform.libc_ver()[0] == "glibc":
        # By default each raw frame gets a new mmap, whose page faults cost more than processing the frame.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)


def enable_batch_scheduling() -> None:
    """Use SCHED_BATCH for this thread and those that it starts, so that waking up does not preempt a running thread.

    The preempted thread may hold the GIL, which would block all the others. Some sandboxes forbid the call.
    """
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
