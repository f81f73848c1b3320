"""The Liquid and MOSS codecs on random weights. See data/recorded/SOURCE.md."""

import hashlib
import json

import onnxruntime
import pytest
import tiny_codecs
import torch
from seeded_weights import noise, recorded
from test_layers import in_chunks, zeros
from test_mimi import decibels
from tiny_codecs import LIQUID, liquid_shapes, moss_config, moss_shapes

from timbrel.codecs.catalogue import load_codec
from timbrel.codecs.moss_config import MossCodecConfig
from timbrel.nn.state import RING, State, allocate, commit, layout_of

FRAMES = 14  # every window of these codecs is 5 frames or less


@pytest.fixture(scope="module", params=["liquid", "moss", "moss_nano"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def folder(kind, tmp_path_factory):
    return getattr(tiny_codecs, f"write_{kind}")(tmp_path_factory.mktemp(kind))


@pytest.fixture
def codec(folder):
    return load_codec(folder)


@pytest.fixture
def clip(codec):
    samples = FRAMES * codec.spec.frame_samples - 100
    return 0.1 * noise("audio", 1, codec.spec.channels, samples).squeeze(1)


@pytest.fixture
def codes(kind):
    return recorded(kind)["codes"].long()


@pytest.mark.parametrize("chunk_frames", [1, 6, 96])
def test_codes_equal_the_references(codec, clip, codes, chunk_frames):
    codec.chunk_frames = chunk_frames
    ours = codec.encode(clip, codec.spec.codebooks)
    assert ours.shape[1] == FRAMES
    assert torch.equal(ours[:, : codes.shape[1]], codes)
    assert torch.equal(codec.encode(clip, 3), ours[..., :3])


def test_audio_matches_the_references_after_the_lag(kind, codec, codes):
    codec.chunk_frames, lag = 6, codec.spec.lag_samples
    assert lag == (480 if kind == "liquid" else 0)
    for name, wanted in recorded(kind).items():
        if name != "codes":
            audio = codec.render(codes if name == "audio" else codes[..., :3])
            assert audio.shape[1:] == (wanted.shape[1], codes.shape[1] * codec.spec.frame_samples)
            assert not audio[..., :lag].any()
            sampled = audio[..., lag::13]
            assert decibels(wanted[..., : sampled.shape[-1]], sampled) > 90


@pytest.mark.parametrize("sizes", [1, [1, 4, 12, 8], [24, 1]])
def test_any_chunking_decodes_like_one_pass(codec, sizes):
    codes = (noise("codes", 2, 25, codec.spec.codebooks).abs() * 999).long() % 1024
    chunked = in_chunks(codec.decode, codec.dequantise(codes), sizes, codec.spec.ring_rows(25))
    assert decibels(codec.render(codes).mean(dim=1), chunked) > 90


def test_a_clip_has_the_same_codes_in_a_batch(codec, clip):
    length = 3 * codec.spec.frame_samples - 1
    batch = torch.cat([clip, clip * (torch.arange(clip.shape[-1]) < length)])
    together = codec.encode(batch, 12, [clip.shape[-1], length])
    assert torch.equal(together[1:, :3], codec.encode(clip[..., :length], 12))


def test_mono_goes_into_every_channel(codec):
    mono = noise("mono", 1, 2 * codec.spec.frame_samples)
    spread = mono[:, None].expand(-1, codec.spec.channels, -1).squeeze(1)
    assert torch.equal(codec.encode(mono, 4), codec.encode(spread, 4))


def test_bfloat16_stays_close(codec, clip, codes):
    wanted = codec.render(codes)
    codec.compute_in(torch.bfloat16)
    # So narrow a Liquid codec is touchy: in bfloat16 the reference too keeps only 16 dB.
    assert 10 < decibels(wanted, codec.render(codes)) < 90
    assert (codec.encode(clip, 1)[0, : codes.shape[1], 0] == codes[0, :, 0]).float().mean() > 0.5


class Decode(torch.nn.Module):
    def __init__(self, codec):
        super().__init__()
        self.codec = codec

    def forward(self, inputs):
        return self.codec.decode(inputs["latent"], state := State(inputs)), *state.updates.values()


@pytest.mark.parametrize("kind", ["liquid", "moss_nano"], indirect=True)
def test_the_exported_decoder_equals_the_plain_one(kind, codec, codes):
    if kind == "liquid":  # test_layers.py exports such stacks, and this one would take long
        del codec.decoder.layers[3:], codec.decoder.kind_of_layer[3:]
    latent, program = codec.dequantise(codes), Decode(codec).eval()
    codec.decode(latent[:, :4], first := State())
    arrays = allocate(layout_of(first.updates), 1, codec.spec.window_rows, zeros)
    commit(arrays, first.updates, torch.tensor([[0]]))
    free = torch.export.Dim.DYNAMIC
    exported = torch.onnx.export(
        program,
        kwargs={"inputs": arrays | {"latent": latent[:, :3].clone()}},
        dynamic_shapes=[
            {n: {2: free} if RING in n else {} for n in arrays} | {"latent": {1: free}}
        ],
        opset_version=23,
    )
    session = onnxruntime.InferenceSession(exported.model_proto.SerializeToString())
    for frames in (1, 7):
        inputs = arrays | {"latent": latent[:, 4 : 4 + frames]}
        pairs = zip(session.get_inputs(), inputs.values(), strict=True)
        samples = session.run(None, {entry.name: value.numpy() for entry, value in pairs})[0]
        assert decibels(program(inputs)[0], torch.from_numpy(samples)) > 90


def test_version_1_builds_the_tensors_that_its_reference_code_does():
    stages = [(768, 12, 384, None)] * 2 + [(768, 12, 640, None), (1280, 32, 768, None)]
    config = moss_config(1, [240, 2, 2, 2], stages, 32, 512, 64)
    tensors = moss_shapes(config | {"model_type": "speech_tokenizer"})
    listed = json.dumps({name: list(t.shape) for name, t in tensors.items()}, sort_keys=True)
    # Of the 1600 tensors that MOSS-Audio-Tokenizer 56df9ee builds from its own config.json.
    assert hashlib.sha256(listed.encode()).hexdigest()[:16] == "f5c386e0d61a53ef"
    assert MossCodecConfig(**config).spec("", "").window_rows == 1000


def test_nano_builds_the_tensors_of_its_published_index():
    stages = [(256, 4, 384, 4), (256, 2, 384, 6), (256, 2, 384, 8), (256, 4, 192, 10)]
    tensors = moss_shapes(moss_config(2, [240, 2, 2, 2, 4], stages, 16, 512, 64))
    layer = ["self_attn.in_proj", "self_attn.out_proj", "ffn.0", "ffn.2", "norm1", "norm2"]
    layer = [f"{name}.weight" for name in layer] + ["norm1.bias", "norm2.bias"]
    layer += ["layer_scale_1.scale", "layer_scale_2.scale"]
    normed = ["bias", "parametrizations.weight.original0", "parametrizations.weight.original1"]
    wanted = {f"quantizer.{side}put_proj.{name}" for side in ("in", "out") for name in normed}
    for book in (f"quantizer.quantizers.{index}" for index in range(16)):
        wanted |= {f"{book}.{side}_proj.{name}" for side in ("in", "out") for name in normed}
        wanted.add(f"{book}.codebook.weight")
    for coder in ("encoder", "decoder"):
        for index, layers in {1: 4, 3: 2, 5: 2, 7: 4}.items():
            stage = f"{coder}.{index}"
            wanted |= {f"{stage}.input_proj.weight", f"{stage}.output_proj.weight"}
            wanted |= {f"{stage}.transformer.layers.{n}.{t}" for n in range(layers) for t in layer}
    assert tensors.keys() == wanted
    assert sum(tensor.numel() for tensor in tensors.values()) == 21_969_664  # as the index says


def test_liquid_builds_the_tensors_of_its_published_header():
    """As listed in Liquid4All/onnx-export 1712505, `safetensors_headers.json`."""
    wanted = {"decoder.istft.window": [1280]}
    for name, shape in {
        "decoder.lin": [1282, 512],
        "from_quantizer": [512, 256],
        "frontend.conv": [256, 256, 3],
        "frontend.in_proj": [256, 1923, 1],
        "frontend.out": [512, 256, 6],
        "quantizer.project_in": [48, 256],
        "quantizer.project_out": [256, 48],
        "to_quantizer": [256, 512],
    }.items():
        wanted |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    conv = {"conv": [512, 1, 7], "in_proj": [1536, 512], "out_proj": [512, 512]}
    attention = {"gate_proj": [8, 512], "q_norm": [64], "k_norm": [64], "o_proj": [512, 512]}
    attention |= {"q_proj": [512, 512], "k_proj": [128, 512], "v_proj": [128, 512]}
    rest = {f"feed_forward.w{n}": [512, 2304] if n == 2 else [2304, 512] for n in (1, 2, 3)}
    rest |= {f"{post}{of}_norm": [512] for post in ("", "post_") for of in ("ffn", "operator")}
    for stack in ("encoder.lfm", "decoder.lfm"):
        wanted[f"{stack}.embedding_norm.weight"] = [512]
        for index in range(8):
            mixer, parts = ("self_attn", attention) if index in (2, 4, 6) else ("conv", conv)
            layer = {f"{mixer}.{name}": shape for name, shape in parts.items()} | rest
            wanted |= {f"{stack}.layers.{index}.{name}.weight": s for name, s in layer.items()}
    real = LIQUID | {"encoder_dim": 512, "encoder_conv_dim": 256, "quantizer_dim": 256}
    assert {name: list(t.shape) for name, t in liquid_shapes(real).items()} == wanted
