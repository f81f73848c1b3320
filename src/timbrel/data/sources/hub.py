"""Datasets on the Hugging Face hub, fetched as plain files. Their loading scripts are never run."""

import glob
import re
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from timbrel.errors import TimbrelError

HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]*/[A-Za-z0-9][\w.-]*")
_TRAINING_SPLIT = re.compile(r"(^|[/._-])train([/._-]|$)")


def fetch_dataset(name: str, include: str | None) -> tuple[Path, list[Path]]:
    """The dataset's folder in the hub cache, and the Parquet files to read, if it has any."""
    import huggingface_hub
    from huggingface_hub.errors import HTTPError  # type: ignore[attr-defined]

    try:
        info = huggingface_hub.dataset_info(name)
        files = sorted(file.rfilename for file in info.siblings or [])
        chosen = [file for file in files if fnmatch(file, include or "*")]
        if not chosen:
            raise TimbrelError(f"No file of {name} matches {include!r}. It has {_some(files)}.")
        shards = [file for file in chosen if file.endswith(".parquet")]
        if any(PurePosixPath(file).stem == "metadata" for file in shards):
            shards = []  # an audio folder, whose recordings are files of their own
        if not include:
            shards = _training_shards(name, shards)
        folder = huggingface_hub.snapshot_download(
            name,
            repo_type="dataset",
            revision=info.sha,
            allow_patterns=[glob.escape(shard) for shard in shards] or include,
        )
    except (OSError, HTTPError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise TimbrelError(
            f"{name} is not a file or folder here, and no such dataset could be fetched from the "
            f"Hugging Face hub ({reason}). A gated dataset needs `hf auth login`."
        ) from None
    return Path(folder), [Path(folder, shard) for shard in shards]


def _training_shards(name: str, shards: list[str]) -> list[str]:
    shards = list(filter(_TRAINING_SPLIT.search, shards)) or shards
    # Several folders are usually languages or overlapping subsets, and can be terabytes.
    folders = sorted({str(PurePosixPath(shard).parent) for shard in shards})
    if len(folders) > 1:
        raise TimbrelError(
            f"{name} has several parts: {_some(folders)}. "
            f"Choose with --include, such as --include '{folders[0]}/*'."
        )
    return shards


def _some(names: list[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")
