"""Finding a codec by its name or its folder. Only `load_codec` imports torch."""

from pathlib import Path
from typing import TYPE_CHECKING

from timbrel.codecs.configs import LiquidConfig, MimiConfig
from timbrel.codecs.folder import BUNDLED, CONFIG_FILE, CodecFolder, read_folder
from timbrel.codecs.hub import fetch, fetch_weights
from timbrel.codecs.spec import CodecSpec as CodecSpec
from timbrel.errors import TimbrelError

if TYPE_CHECKING:
    from timbrel.codecs.base import Codec

# Built without validation, which would slow every start.
_MIMI_CONFIG = MimiConfig.model_construct()
MIMI = _MIMI_CONFIG.spec("kyutai/mimi", "89091b3e466eb6a9d11e537bf26b144f194978f7")
# That revision's digest, by which a copy of it is known wherever it lies.
MIMI_DIGEST = "files-806f2585d3cdcfa57aa8dd746e07c992"
# Hub repositories, and the subfolder of each that holds the codec.
CODECS = {
    MIMI.name: "",
    "LiquidAI/LFM3-Audio-2B": BUNDLED,
    "OpenMOSS-Team/MOSS-Audio-Tokenizer": "",
    "OpenMOSS-Team/MOSS-Audio-Tokenizer-Nano": "",
    "OpenMOSS-Team/MOSS-Audio-Tokenizer-v2": "",
}


def find_codec(name: str | Path) -> CodecSpec:
    """`name` is a hub name, with or without its owner, or a folder in the published layout.

    The spec's own name finds these very weights again: it is the folder's full path, or the hub
    name followed by `@` and the commit that was downloaded.
    """
    return _locate(name)[0]


def same_codec(first: CodecSpec, second: CodecSpec) -> bool:
    """Whether their codes mean the same, as do those of a hub codec and of a copy of its files."""
    if first.revision == second.revision or MIMI.revision in (first.revision, second.revision):
        return first.revision == second.revision
    if (first.codebooks, first.frame_samples) != (second.codebooks, second.frame_samples):
        return False
    return _with_weights(first.name)[1].digest() == _with_weights(second.name)[1].digest()


def load_codec(name: str | Path) -> "Codec":
    """The codec with its published weights, in float32 on the CPU."""
    from timbrel.codecs.liquid import load_liquid
    from timbrel.codecs.mimi_weights import load_mimi
    from timbrel.codecs.moss import load_moss
    from timbrel.nn.loading import read_checkpoint

    spec, folder = _with_weights(name)
    tensors = {
        key.removeprefix(folder.prefix): tensor.float()
        for key, tensor in read_checkpoint(folder.path).items()
        if key.startswith(folder.prefix)
    }
    codec: Codec
    if isinstance(folder.config, MimiConfig):
        codec = load_mimi(spec, folder.config, tensors, folder.path)
    elif isinstance(folder.config, LiquidConfig):
        codec = load_liquid(spec, folder.config, tensors, folder.path)
    else:
        codec = load_moss(spec, folder.config, tensors, folder.path)
    return codec.eval().requires_grad_(False)


def _repository(name: str | Path) -> str | None:
    wanted = name.partition("@")[0].lower() if isinstance(name, str) else None
    known = (key for key in CODECS if wanted in (key.lower(), key.lower().partition("/")[2]))
    return next(known, None)


def _locate(name: str | Path) -> tuple[CodecSpec, CodecFolder | None]:
    """Of a hub codec this downloads only the config, and of Mimi nothing."""
    repository, revision = _repository(name), str(name).partition("@")[2] or None
    if repository == MIMI.name:
        if revision not in (None, MIMI.revision):
            raise TimbrelError(f"Timbrel has only revision {MIMI.revision} of {MIMI.name}.")
        return MIMI, None
    if repository:
        subfolder = CODECS[repository]
        path = fetch(repository, subfolder + CONFIG_FILE, revision).parent
        folder, commit = read_folder(path), (path.parent if subfolder else path).name
        return folder.config.spec(f"{repository}@{commit}", commit), folder
    if not (path := Path(name).expanduser()).is_dir():
        raise TimbrelError(
            f"Timbrel has no codec {str(name)!r}, and there is no such folder. "
            f"It has: {', '.join(CODECS)}."
        )
    folder = read_folder(path.resolve())
    digest = folder.digest()
    revision = MIMI.revision if digest == MIMI_DIGEST else digest
    return folder.config.spec(str(folder.path), revision), folder


def _with_weights(name: str | Path) -> tuple[CodecSpec, CodecFolder]:
    spec, folder = _locate(name)
    if folder is None:
        return spec, CodecFolder(fetch_weights(MIMI.name, "", MIMI.revision), _MIMI_CONFIG, {})
    if repository := _repository(name):
        fetch_weights(repository, CODECS[repository], spec.revision)
    return spec, folder
