import torch
from threadpoolctl import threadpool_info, threadpool_limits

from timbrel.threads import use_threads


def test_threads_bind_torch_and_numpys_matrix_library():
    before = torch.get_num_threads()
    with threadpool_limits(2):
        use_threads(1)
        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        bound = torch.get_num_threads()
    torch.set_num_threads(before)
    assert blas | {bound} == {1}
