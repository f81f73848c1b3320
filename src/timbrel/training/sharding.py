"""Moving between whole tensors and the shards that FSDP keeps."""

from torch import Tensor
from torch.distributed.tensor import DTensor, distribute_tensor


def whole(tensor: Tensor) -> Tensor:
    """All of a tensor that FSDP may have sharded. Every rank must call this."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def shard_like(tensor: Tensor, parameter: Tensor) -> Tensor:
    """This rank's part of `tensor`, placed as `parameter` is."""
    tensor = tensor.to(parameter.device, parameter.dtype)
    if isinstance(parameter, DTensor):
        return distribute_tensor(
            tensor.contiguous(), parameter.device_mesh, parameter.placements, src_data_rank=None
        )
    return tensor
