"""Our depth decoder: it draws a frame's codes one after another, coarse to fine.

Step k sees the hidden state and the sum of the vectors drawn so far. That sum says all there is to
know about them, so the steps need no attention, and each can train on its own sample of frames.
Fine codes are mostly unpredictable, and a wrong one is noise; the last step therefore estimates
the sum of the codebooks that are not drawn. Shapes: S steps, N rows, K codebooks, D vector width.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from timbrel.models.code_space import CodeSpace
from timbrel.models.config import HeadConfig
from timbrel.models.heads.base import Draw, Frame, FrameHead
from timbrel.models.rows import ALLOWED, BARRED, NO_CODE
from timbrel.nn.gradients import RmsNorm
from timbrel.nn.state import State
from timbrel.nn.transformer import FeedForward

ACOUSTIC_WEIGHT = 1.5
REMAINDER_WEIGHT = 12.0  # gives the squared error a gradient about as long as a cross-entropy's
STOP_WEIGHT, STOP_PROBABILITY = 2.0, 0.4
BIAS_GAIN = 4.0  # code frequencies span many nats, more than an optimiser's steps add up to


class DepthHead(FrameHead):
    keys: Tensor
    remainder_scales: Tensor

    def __init__(self, config: HeadConfig, hidden_width: int, space: CodeSpace) -> None:
        super().__init__()
        self.space = space
        self.drawn_codebooks, self.codebook_size = config.drawn_codebooks, space.size
        self.scored_share = config.scored_share
        self.steps = min(config.drawn_codebooks + 1, space.count)
        self.stop = nn.Linear(hidden_width, 1)
        self.hidden_proj = nn.Linear(hidden_width, config.width, bias=False)
        self.known_proj = nn.Linear(2 * space.width, config.width, bias=False)
        self.step_vectors = nn.Parameter(torch.randn(self.steps, config.width) * 0.3)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                RmsNorm(config.width, eps=1e-5), FeedForward(config.width, config.mlp_width)
            )
            for _ in range(config.layers)
        )
        self.norm = RmsNorm(config.width, eps=1e-5)
        self.queries = nn.ModuleList(
            nn.Linear(config.width, space.width, bias=False) for _ in range(config.drawn_codebooks)
        )
        self.code_bias = nn.Parameter(torch.zeros(config.drawn_codebooks, space.size))
        self.remainder = nn.Linear(config.width, space.width)
        for output in (*self.queries, self.remainder):
            nn.init.normal_(output.weight, std=0.1 * config.width**-0.5)

        variances = space.variances()
        keys = (space.vectors.view(space.count, space.size, -1) / variances.sqrt()[:, None, None])[
            : config.drawn_codebooks
        ]
        # With a code's squared length among its features, logits can express distance to a point.
        lengths = keys.square().sum(dim=-1, keepdim=True)
        lengths = (
            4 * (lengths - lengths.mean(dim=1, keepdim=True)) / lengths.std(dim=1, keepdim=True)
        )
        keys = torch.cat([keys[..., :-1], lengths], dim=-1) / space.width**0.5
        self.register_buffer("keys", keys, persistent=False)
        self.register_buffer(
            "remainder_scales", variances.flip(0).cumsum(0).flip(0).sqrt(), persistent=False
        )

    def _think(self, x: Tensor) -> Tensor:
        for block in self.blocks:
            x = x + block(x)
        features: Tensor = self.norm(x)
        return features

    def _logits(self, step: int, features: Tensor) -> Tensor:
        return functional.linear(
            self.queries[step](features), self.keys[step], self.code_bias[step] * BIAS_GAIN
        )

    def teach(
        self, hidden: Tensor, codes: Tensor, share: float = 1.0
    ) -> tuple[list[Tensor], Tensor, Tensor]:
        """All steps in one pass, given the true `codes` [N, K].

        Step 0 runs on all rows and each later step on its own n rows, a `share` of them. Returns
        each drawn codebook's logits, the later steps' codes [S - 1, n, K], and their estimates of
        the remaining sum [S - 1, n, D] in units of its deviation.
        """
        count, later = hidden.shape[0], self.steps - 1
        each = (count * round(share * 64) + 63) // 64
        chosen = (torch.arange(later * each, device=hidden.device) % count).view(later, each)
        context = self.hidden_proj(hidden)
        frames = self._frames_at_later_steps(codes, chosen)
        known = frames.masked_fill(~self._known_at_later_steps(codes.device), NO_CODE)
        x = (
            context[chosen]
            + self.known_proj(self.space.embed(known[..., :later]))
            + self.step_vectors[1:, None]
        )
        features = self._think(torch.cat([context + self.step_vectors[0], x.flatten(0, 1)]))
        first, rest = features[:count], features[count:].view(later, each, -1)
        by_step = [first, *rest.unbind()][: self.drawn_codebooks]
        return (
            [self._logits(*pair) for pair in enumerate(by_step)],
            frames,
            self.remainder(rest),
        )

    def _frames_at_later_steps(self, codes: Tensor, chosen: Tensor) -> Tensor:
        """The frame [S - 1, n, K] that each later step works on, at its `chosen` rows."""
        return codes[chosen]

    def _known_at_later_steps(self, device: torch.device) -> Tensor:
        """[S - 1, 1, K]"""
        return (
            torch.arange(self.space.count, device=device)
            < torch.arange(1, self.steps, device=device)[:, None, None]
        )

    def losses(self, hidden: Tensor, codes: Tensor, at_ends: Tensor) -> dict[str, Tensor]:
        logits, later_codes, estimates = self.teach(
            hidden, codes, self.scored_share if self.training else 1.0
        )
        # Each later step stands for all rows, though it saw only some.
        share = hidden.shape[0] / later_codes.shape[1]
        semantic = _surprise(logits[0], codes[:, 0])
        acoustic = semantic.new_zeros(())
        for step in range(1, self.drawn_codebooks):
            surprise = _surprise(logits[step], later_codes[step - 1, :, step])
            acoustic = acoustic + surprise * share / (self.drawn_codebooks - 1)
        unknown = later_codes.masked_fill(self._known_at_later_steps(codes.device), NO_CODE)
        wanted = (
            self.space.look_up(unknown).sum(dim=-2)
            / self.remainder_scales[1 : self.steps, None, None]
        )
        errors = (estimates.float() - wanted).square().mean(dim=-1)
        remainder = (errors * (later_codes[..., 0] != NO_CODE)).sum() * share / (self.steps - 1)
        going_on, ending = self.stop(hidden)[:, 0].float(), self.stop(at_ends).float()
        stop = (functional.softplus(going_on) * (codes[:, 0] != NO_CODE)).sum()
        stop = STOP_WEIGHT * (stop + functional.softplus(-ending).sum())
        audio = semantic + ACOUSTIC_WEIGHT * acoustic + REMAINDER_WEIGHT * remainder
        return {
            "loss": audio + stop,
            "audio_loss": audio,
            "text_loss": stop,  # the only text that this family writes is its stop
            "semantic": semantic,
            "acoustic": acoustic,
            "remainder": remainder,
            "stop_at_ends": ending.sigmoid().sum(),
        }

    def forced_logits(self, hidden: Tensor, codes: Tensor) -> Tensor:
        seen = []

        def record(codebook: int, scores: Tensor) -> Tensor:
            seen.append(scores)
            return codes[:, codebook].clamp(min=0)

        self.sample(hidden, record, torch.full_like(codes[:, 0], BARRED), State())
        return torch.cat(seen)

    def sample(self, hidden: Tensor, draw: Draw, ending: Tensor, state: State) -> Frame:
        context = self.hidden_proj(hidden)
        codes = [draw(0, self._logits(0, self._think(context + self.step_vectors[0])))]
        semantic = functional.embedding(codes[0], self.space.vectors)
        acoustic = torch.zeros_like(semantic)
        for step in range(1, self.steps):
            known = self.known_proj(torch.cat([semantic, acoustic], dim=-1))
            features = self._think(context + known + self.step_vectors[step])
            if step < self.drawn_codebooks:
                codes.append(draw(step, self._logits(step, features)))
                acoustic = acoustic + functional.embedding(
                    codes[-1] + step * self.codebook_size, self.space.vectors
                )
            else:
                acoustic = acoustic + self._estimate(step, features)
        drawn, latent = torch.stack(codes, dim=1), self.space.to_latent(semantic, acoustic)
        return Frame(drawn, drawn, latent, self._stops(hidden, ending))

    def _estimate(self, step: int, features: Tensor) -> Tensor:
        """The sum of the vectors of codebook `step` and all later ones."""
        estimate: Tensor = self.remainder(features) * self.remainder_scales[step]
        return estimate

    def _stops(self, hidden: Tensor, ending: Tensor) -> Tensor:
        probability: Tensor = self.stop(hidden)[:, 0].float().sigmoid()
        return (probability > STOP_PROBABILITY) & (ending == ALLOWED)


def _surprise(logits: Tensor, codes: Tensor) -> Tensor:
    return functional.cross_entropy(logits.float(), codes, ignore_index=NO_CODE, reduction="sum")
