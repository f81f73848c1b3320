"""`tune`: new voices for an existing model, from recordings to a report."""

import re
import sys
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from timbrel.data.dataset import INFO_FILE, Dataset
from timbrel.data.prepare import PATIENCE, prepare
from timbrel.errors import TimbrelError
from timbrel.extras import require
from timbrel.memory import release_memory
from timbrel.models.adapter import set_alpha
from timbrel.models.families.catalogue import read_family
from timbrel.models.family import Family
from timbrel.models.voice import Voice
from timbrel.nn.ranks import Ranks, join_ranks
from timbrel.threads import use_threads
from timbrel.training.corpus import Corpus, HoldOut
from timbrel.training.enrolment import Course
from timbrel.training.kinds import kind_of
from timbrel.training.ownership import check_is_free
from timbrel.training.run import run
from timbrel.training.strength import choose_strength
from timbrel.training.tune_config import TuneIdentity, read_tuning_config
from timbrel.training.voice_folder import DATASET_FOLDER, REPORT_FOLDER, VoiceFolder, base_for_run

if TYPE_CHECKING:
    from timbrel.evaluation.report import Report

NAME = re.compile(r"\w[\w .'-]{0,59}(?<! )")  # nothing that a blend or a script's mark uses
PREPARE_OPTIONS = (
    "codec",
    "language",
    "speaker",
    "emotion",
    "traits",
    "keep",
    "max_seconds",
    "longest_pause",
    "transcribe",
    "include",
)
EVALUATE_OPTIONS = ("sentences", "speaker_encoder")


@dataclass(frozen=True)
class Tuned:
    """A tuned voice. It stands for its folder wherever a path is taken."""

    folder: Path
    report: "Report | None"

    def __fspath__(self) -> str:
        return str(self.folder)


def tune(
    source: str | Path,
    output: str | Path,
    *,
    name: str | None = None,
    model: str | Path | None = None,
    config: str | Path | None = None,
    strength: float | None = None,
    evaluate: bool = True,
    recogniser: str | None = None,
    device: str | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Tuned:
    """Teach `model` the voices in `source`, which is recordings or a prepared dataset.

    Calling it again resumes. `settings` are those of docs/tuning.md, with the options of `prepare`
    and `evaluate`.
    """
    use_threads(threads)
    preparing, judging = (
        {key: value for key in keys if (value := settings.pop(key, None))}
        for keys in (PREPARE_OPTIONS, EVALUATE_OPTIONS)
    )
    output = Path(output).expanduser()
    base, named_base = base_for_run(model, output)
    family = read_family(base)
    recipe, machine = read_tuning_config(Path(config) if config else None, settings, family)
    lora, kind = recipe.lora(family.lora_scope), kind_of(family)
    if family.voice:
        raise TimbrelError(f"{model} is a tuned voice. Tune its base, or `timbrel merge` it first.")
    if name is not None:
        _check_names([name], family)
    if strength is not None and not (lora and 0 < strength <= 1):
        raise TimbrelError("The strength scales an adapter, and must be above 0 and at most 1.")
    if evaluate := evaluate and family.says_words:
        require("transformers", "data", "The report at the end of tuning")
    check_is_free(output, VoiceFolder.made_before_the_run)
    # The folder stays locked through the leader's last steps, which no other rank waits for.
    with ExitStack() as locked:
        with join_ranks(device, PATIENCE) as ranks:
            dataset = Path(source).expanduser()
            if not (dataset / INFO_FILE).is_file():
                dataset = output / DATASET_FOLDER
                preparing = {"longest_pause": kind.longest_pause} | preparing
                prepare(
                    source, dataset, model=base, recogniser=recogniser, device=device, **preparing
                )
            elif preparing:
                raise TimbrelError(
                    f"{source} is already prepared, so it takes no {min(preparing)}."
                )
            speakers, aliases = _name_speakers(Dataset(dataset), name)
            _check_names(list(speakers), family)
            hold_out = HoldOut(recipe.validation_share, 4, 30, fewest_sentences=8)
            corpus = Corpus([dataset], hold_out, {own: given for given, own in speakers.items()})
            corpus.check_suits(family.config)
            voice = Voice(
                base=named_base,
                speakers=speakers,
                language=corpus.names("languages")[0],
                held_out=corpus.held_out,
                full=recipe.full,
            )
            folder = VoiceFolder(output, ranks, voice, lora, family.paths)
            identity = TuneIdentity(
                recipe=recipe,
                datasets=[corpus.datasets[0].info.digest],
                base=voice.base.digest,
                name=name,
            )
            course = Course(corpus, list(speakers), aliases, recipe, machine, ranks.device)
            _teach(family, course, folder, identity, ranks, locked)
        release_memory()
        if not ranks.leads:
            return Tuned(output, None)
        can_listen = evaluate and voice.language == "en" in family.offer.languages
        if lora and strength:
            set_alpha(output, lora.lora_alpha * strength)
        elif lora and can_listen and kind.learns_slurring:
            choose_strength(output, lora.lora_alpha, recogniser, device, threads)
        if not evaluate:
            return Tuned(output, None)
        from timbrel.evaluation.evaluate import evaluate as judge

        judging |= {"recogniser": recogniser, "device": device, "threads": threads}
        report = judge(output, source, output / REPORT_FOLDER, dataset=dataset, **judging)
        return Tuned(output, report)


def _teach(
    base: Family,
    course: Course,
    folder: VoiceFolder,
    identity: TuneIdentity,
    ranks: Ranks,
    locked: ExitStack,
) -> None:
    """The model lives only as long as this call, which leaves room for the judges."""
    pupil, description = kind_of(base).enrol(course)  # first, so that a mistake marks no folder
    locked.enter_context(folder.claimed(identity))
    folder.keep_base(base.folder)
    folder.describe_model(description, None)
    run(lambda: pupil, course.corpus, course.recipe, course.machine, folder, ranks)
    folder.drop_checkpoint_tensors()


def _name_speakers(dataset: Dataset, name: str | None) -> tuple[dict[str, str], dict[str, str]]:
    """Each new voice's speaker in the data, the default first; and a second name, if one is due."""
    speakers = dataset.info.speakers
    if len(speakers) == 1:
        return {name or speakers[0]: speakers[0]}, {}
    clips = Counter(speakers[number] for number in dataset.index["speaker"].tolist())
    ordered = sorted(speakers, key=lambda speaker: (speaker != name, -clips[speaker]))
    if name is None or name in speakers:
        return {speaker: speaker for speaker in ordered}, {}
    print(
        f"The recordings have {len(speakers)} speakers, and each keeps its own name. {name} will "
        f"also name {ordered[0]}, who has the most clips.",
        file=sys.stderr,
    )
    return {speaker: speaker for speaker in ordered}, {name: ordered[0]}


def _check_names(names: list[str], base: Family) -> None:
    for name in names:
        if not NAME.fullmatch(name):
            raise TimbrelError(f"{name!r} cannot name a voice. Use letters, digits, _ and -.")
        if name in base.offer.voices:
            raise TimbrelError(f"The model already has a voice {name!r}. Choose another name.")
