"""Writing a tuned voice: its adapter, its description, and a copy of a small base."""

import shutil
from pathlib import Path

from torch import Tensor

from timbrel.models.adapter import Lora, save_tuned
from timbrel.models.folder import MODEL_FILES, STARTER, VOICE_FILE, find_model, published_type
from timbrel.models.voice import BASE_COPY, Base, Voice, digest_model, read_voice
from timbrel.nn.names import Names
from timbrel.nn.ranks import Ranks
from timbrel.storage import atomic, write_settings
from timbrel.training.checkpoints import RunFolder

DATASET_FOLDER, REPORT_FOLDER = "dataset", "report"
LARGEST_COPY = 100e6  # bytes
NOTICES = ("README.md", "*LICENSE*")


def base_for_run(model: str | Path | None, output: Path) -> tuple[Path, Base]:
    """A run on the starter goes on with its own copy, even after an upgrade has replaced that."""
    found, kept, voice = find_model(model), output / BASE_COPY, read_voice(output)
    if found == STARTER and kept.is_dir() and (voice is None or voice.base.source == "starter"):
        return kept, Base(source="starter", revision=None, digest=digest_model(kept))
    return found, name_base(model, found)


def name_base(model: str | Path | None, folder: Path) -> Base:
    """`folder` is where `model` was found."""
    digest = digest_model(folder)
    if folder == STARTER:
        return Base(source="starter", revision=None, digest=digest)
    if model is None or Path(model).expanduser() == folder:
        return Base(source=str(folder.resolve()), revision=None, digest=digest)
    return Base(source=str(model), revision=folder.name, digest=digest)  # a hub snapshot's commit


class VoiceFolder(RunFolder):
    made_before_the_run = (DATASET_FOLDER,)

    def __init__(
        self, folder: Path, ranks: Ranks, voice: Voice, lora: Lora | None, paths: Names
    ) -> None:
        super().__init__(folder, ranks)
        self._voice, self._lora, self._paths = voice, lora, paths

    def keep_base(self, base: Path) -> None:
        """An upgrade replaces the starter and a run its own weights, so small bases are copied."""
        files = [path for pattern in (*MODEL_FILES, *NOTICES) for path in base.glob(pattern)]
        small = sum(p.stat().st_size for p in files) <= LARGEST_COPY and not published_type(base)
        wanted = small and not self._voice.base.revision and not (self.folder / BASE_COPY).exists()
        with self._writing():
            if wanted and self._ranks.leads:
                with atomic(self.folder / BASE_COPY) as partial:
                    partial.mkdir()
                    for path in files:
                        shutil.copyfile(path, partial / path.name)

    def drop_checkpoint_tensors(self) -> None:
        """They are thrice the adapter's size, and a finished run needs only its progress."""
        with self._writing():
            for path in self._checkpoints.glob("*/*.safetensors") if self._ranks.leads else ():
                path.unlink()

    def _write_weights(self, trained: dict[str, Tensor], step: int) -> None:
        save_tuned(trained, self._lora, self._voice.base, self.folder, self._paths)
        write_settings(self._voice.model_copy(update={"best_step": step}), self.folder / VOICE_FILE)
