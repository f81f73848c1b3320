"""BedVibe-TTS records.

A blend record points to twelve real takes, one for each of two speakers and six emotions, and to
no blended recording. So each take becomes one clip, under the speaker and emotion that it has.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PureWindowsPath

from timbrel.data.clip import Reason, Skip
from timbrel.data.labels import parse_number
from timbrel.data.sources.rows import AUDIO_COLUMNS, CODES_COLUMNS, Row
from timbrel.errors import TimbrelError

EMOTIONS = ("angry", "happy", "neutral", "scared", "shouting", "whisper")
TRAITS = tuple(f"trait_{number:02}" for number in range(1, 14))  # BedVibe publishes no names
_WEIGHT_TOLERANCE = 0.011  # weights are written to two places


@dataclass(frozen=True)
class _Take:
    key: str
    row: Row  # without its emotions
    emotion: str | None  # None where the record's whole vector describes the take
    vector: dict[str, float]


def is_bedvibe(row: Row | Skip) -> bool:
    return isinstance(row, Row) and not {"tokens_a", "emotion_vector"}.isdisjoint(row.values)


def read_bedvibe(rows: Callable[[], Iterable[Row | Skip]]) -> Iterator[Row | Skip]:
    """One row for each take. The records are read twice, as strengths are relative to them all."""
    largest = 0.0
    strengths: dict[str, float] = {}
    for take in _all_takes(rows()):
        if isinstance(take, _Take):
            largest = max([largest, *take.vector.values()])
            if take.emotion and list(take.vector) == [take.emotion]:
                strengths[take.key] = max(strengths.get(take.key, 0), take.vector[take.emotion])
    largest = largest or 1.0
    seen = set()
    for take in _all_takes(rows()):
        if isinstance(take, Skip):
            yield take
        elif take.key not in seen:
            seen.add(take.key)
            own = {take.emotion: strengths.get(take.key, largest)} if take.emotion else take.vector
            emotions = {name: strength / largest for name, strength in own.items()}
            yield Row(take.row.origin, {**take.row.values, "emotions": emotions or None})


def _all_takes(rows: Iterable[Row | Skip]) -> Iterator[_Take | Skip]:
    for row in rows:
        if isinstance(row, Skip):
            yield row
            continue
        try:
            yield from list(_takes(row))
        except TimbrelError as error:
            yield Skip(str(row.values.get("id", "")), Reason.BAD_ROW, str(error), row.origin)


def _takes(row: Row) -> Iterator[_Take]:
    vector = {name: x for name, x in _vector(row, "emotion_vector", EMOTIONS).items() if x}
    if min(vector.values(), default=0) < 0:
        raise TimbrelError("emotion_vector has a negative strength.")
    values = {column: value for column, value in row.values.items() if column != "trait_vector"}
    values["traits"] = _vector(row, "trait_vector", TRAITS) or row.first(["traits"])
    if "tokens_a" not in values:
        values["codes"] = row.first([*CODES_COLUMNS, "tokens"])
        file = row.first([*AUDIO_COLUMNS, *CODES_COLUMNS, "tokens"])
        yield _Take(
            file if isinstance(file, str) else row.origin, Row(row.origin, values), None, vector
        )
        return
    _check_weights(row)
    for side in "ab":
        for emotion, file in _files(row, f"tokens_{side}"):
            path = PureWindowsPath(file)
            speaker = row.first([f"speaker_{side}"])
            if speaker is None:
                raise TimbrelError(f"The record has tokens_{side} but no speaker_{side}.")
            name = f"{speaker}/{row.first(['language']) or 'und'}/{emotion}/{path.stem}"
            take = values | {"id": name, "speaker": speaker, "codes": file}
            yield _Take(path.as_posix(), Row(row.origin, take), emotion, vector)


def _vector(row: Row, column: str, names: tuple[str, ...]) -> dict[str, float]:
    numbers = row.first([column])
    if numbers is None:
        return {}
    if not isinstance(numbers, list) or len(numbers) != len(names):
        raise TimbrelError(f"{column} must be a list of {len(names)} numbers.")
    return {name: parse_number(x, column) for name, x in zip(names, numbers, strict=True)}


def _files(row: Row, column: str) -> Iterator[tuple[str, str]]:
    """Each code file with its emotion, from its key, its folder or its place in a full list."""
    files = row.first([column]) or []
    if isinstance(files, dict):
        pairs = list(files.items())
    else:
        files = files if isinstance(files, list) else [files]
        pairs = []
        for place, file in enumerate(files):
            folder = PureWindowsPath(str(file)).parent.name
            by_place = folder.lower() not in EMOTIONS and len(files) == len(EMOTIONS)
            pairs.append((EMOTIONS[place] if by_place else folder, file))
    for emotion, file in pairs:
        if emotion.lower() not in EMOTIONS or not isinstance(file, str):
            raise TimbrelError(f"{column} must hold paths such as SPEAKER/LANGUAGE/Angry/0437.pt.")
        yield emotion.lower(), file


def _check_weights(row: Row) -> None:
    columns = ("speaker_a_weight", "speaker_b_weight")
    blend = list(_vector(row, "blend_vector", columns).values())
    if all(row.first([column]) is None for column in columns):
        weights = blend or [1.0, 0.0]
    else:
        weights = [parse_number(row.first([column]) or 0, column) for column in columns]
    errors = [sum(weights) - 1, *(a - b for a, b in zip(weights, blend, strict=False))]
    if max(map(abs, errors)) > _WEIGHT_TOLERANCE or min(weights) < 0:
        raise TimbrelError(
            f"The speakers' weights {weights} must sum to 1 and agree with blend_vector {blend}."
        )
