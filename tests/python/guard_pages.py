"""Arrays whose neighbours in memory cannot be touched."""

import ctypes
import mmap

import numpy as np


def beside_guard(array, at_end):
    """A copy that begins or ends against a page which cannot be touched."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    protect = ctypes.CDLL(None).mprotect
    for start in (0, page + room):
        assert protect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page), 0) == 0
    start = page + room - array.nbytes if at_end else page
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
