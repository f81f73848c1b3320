"""Files from the Hugging Face hub. What is in the cache is used without asking the hub again."""

import sys
from pathlib import Path

from timbrel.errors import TimbrelError
from timbrel.nn.shards import INDEX_FILE, SINGLE_FILE, shard_names


def fetch_optional(repository: str, filename: str, revision: str | None = None) -> Path | None:
    """None if the repository has no such file."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    if (cached := try_to_load_from_cache(repository, filename, revision=revision)) is not None:
        return Path(cached) if isinstance(cached, str) else None
    print(f"Downloading {filename} of {repository} (first use only).", file=sys.stderr)
    try:
        return Path(hf_hub_download(repository, filename, revision=revision))
    except RemoteEntryNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise TimbrelError(
            f"{repository} could not be downloaded from huggingface.co "
            f"({str(error).strip().splitlines()[0]}). It is needed once; connect to the internet, "
            "run `hf auth login` if it is gated, and try again."
        ) from None


def fetch(repository: str, filename: str, revision: str | None = None) -> Path:
    """Its place in the cache is `snapshots/<commit>/<filename>`."""
    if (path := fetch_optional(repository, filename, revision)) is None:
        raise TimbrelError(f"{repository} on huggingface.co has no {filename}. Check the name.")
    return path


def fetch_weights(repository: str, subfolder: str, revision: str) -> Path:
    """The folder that holds the weights, in one file or in shards. `subfolder` ends in a slash."""
    if single := fetch_optional(repository, subfolder + SINGLE_FILE, revision):
        return single.parent
    index = fetch(repository, subfolder + INDEX_FILE, revision)
    for shard in shard_names(index):
        fetch(repository, subfolder + shard, revision)
    return index.parent
