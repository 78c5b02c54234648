"""Settings of the whole process, which only its owner may change. This imports no PyTorch."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these settings
tuned = False


def tune_process() -> None:
    """Trade memory and global settings for speed on a CPU. The command line calls this.

    eqops changes nothing outside itself unless you call it. It has two effects, which last:

    - glibc keeps up to 1 GB of freed memory, whoever freed it, because faulting the pages in again
      can take as long as a model's arithmetic. Setting ``MALLOC_TRIM_THRESHOLD_`` prevents that.
    - On processors with AVX-512 and without AMX, large products go to oneDNN. For the length of
      each, ``torch.backends.mkldnn.matmul.fp32_precision`` is ``"bf16"``, which other threads
      see. Those processors keep all the digits of float32 under it.
    """
    global tuned
    tuned = True
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 2**25)  # the most that glibc allowed before 2.35
        mallopt(_TRIM_THRESHOLD, 2**30)
