"""Kyutai's Mimi: 24 kHz audio to 12.5 frames a second of one semantic and 31 acoustic codes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from timbrel.codecs.base import Codec
from timbrel.codecs.configs import MimiConfig
from timbrel.codecs.spec import CodecSpec
from timbrel.nn.convolution import CausalConv, with_history
from timbrel.nn.state import State
from timbrel.nn.transformer import Transformer


class Elu(nn.Module):
    def forward(self, x: Tensor, state: State) -> Tensor:
        return functional.elu(x)


class Chain(nn.Module):
    """Layers in order, each with its own scope of the state."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, x: Tensor, state: State) -> Tensor:
        for index, layer in enumerate(self.layers):
            x = layer(x, state.scope(str(index)))
        return x


class Residual(Chain):
    def __init__(self, channels: int) -> None:
        inner = channels // 2
        super().__init__(
            Elu(), CausalConv(channels, inner, 3), Elu(), CausalConv(inner, channels, 1)
        )

    def forward(self, x: Tensor, state: State) -> Tensor:
        return x + super().forward(x, state)


class Mimi(Codec):
    eight_bit_part = "decoder"  # its transformer and its convolutions
    chunk_frames = 96

    def __init__(self, spec: CodecSpec, config: MimiConfig) -> None:
        super().__init__(spec)
        width, vector_width, channels = config.hidden_size, config.codebook_dim, config.num_filters
        inwards: list[nn.Module] = [CausalConv(1, channels, 7)]
        outwards: list[nn.Module] = [Elu(), CausalConv(channels, 1, 3)]
        for stride in reversed(config.upsampling_ratios):
            inwards += [
                Residual(channels),
                Elu(),
                CausalConv(channels, 2 * channels, 2, down=stride),
            ]
            outwards[:0] = [
                Elu(),
                CausalConv(2 * channels, channels, 2, up=stride),
                Residual(channels),
            ]
            channels *= 2
        self.encoder = Chain(*inwards, Elu(), CausalConv(channels, width, 3))
        self.encoder_transformer = Transformer(config.transformer())
        self.downsample = CausalConv(width, width, 2, down=2, bias=False)
        self.to_latent = nn.Linear(width, 2 * vector_width, bias=False)
        self.register_buffer(
            "codebooks", torch.empty(spec.codebooks, spec.codebook_size, vector_width)
        )
        self.from_latent = nn.Linear(2 * vector_width, width, bias=False)
        self.upsample = nn.Parameter(torch.empty(4, width))  # a depthwise kernel with stride 2
        self.decoder_transformer = Transformer(config.transformer())
        self.decoder = Chain(CausalConv(width, channels, 7), *outwards)
        self.tiled_from = f"decoder.layers.{max(1, len(outwards) - 7)}"  # the last two upsamplings

    def encode_chunk(self, samples: Tensor, codebooks: int, state: State) -> Tensor:
        x = self.encoder(samples[:, :, None].to(self.upsample.dtype), state.scope("encoder"))
        x = self.encoder_transformer(x, state.scope("transformer"))
        if state.arrays:
            x = self.downsample(x, state.scope("downsample"))
        else:  # Unlike the other layers, this one begins a stream by repeating its first row.
            x = self.downsample(
                torch.cat([x[:, :1], x[:, :1], x], dim=1), state.scope("downsample")
            )[:, 1:]
        semantic, residual = self.to_latent(x).float().chunk(2, dim=-1)
        codes = [self._nearest(semantic, 0)]
        for index in range(1, codebooks):
            codes.append(self._nearest(residual, index))
            residual = residual - self.codebooks[index][codes[-1]]
        return torch.stack(codes, dim=-1)

    def _nearest(self, vectors: Tensor, index: int) -> Tensor:
        codebook = self.codebooks[index]
        half_norms = torch.linalg.vector_norm(codebook, dim=-1).square() / 2
        return functional.linear(vectors, codebook, -half_norms).max(dim=-1).indices

    def decode(self, latent: Tensor, state: State) -> Tensor:
        x = with_history(
            self.from_latent(latent.to(self.upsample.dtype)), 1, state.scope("upsample")
        )
        x = x[:, 1:, None] * self.upsample[:2] + x[:, :-1, None] * self.upsample[2:]
        x = self.decoder_transformer(x.flatten(1, 2), state.scope("transformer"))
        samples: Tensor = self.decoder(x, state.scope("decoder"))
        return samples.flatten(1).float()
