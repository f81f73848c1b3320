"""Binding the libraries of a job on torch to `--threads`."""

import torch
from threadpoolctl import threadpool_limits

from timbrel.errors import check_threads


def use_threads(threads: int | None) -> None:
    """For the rest of the process. None leaves each library its own default.

    soxr, pyarrow and the tokenizers are called in ways that work on one thread at a time.
    """
    check_threads(threads)
    if threads:
        torch.set_num_threads(threads)
        threadpool_limits(threads, user_api="blas")  # NumPy's
