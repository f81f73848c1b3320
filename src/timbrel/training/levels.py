"""How loud each voice and emotion was recorded, which is put back after synthesis.

Models learn from levelled clips, so they cannot know it themselves.
"""

from collections import defaultdict
from statistics import median

import numpy as np

from timbrel.training.corpus import Corpus

# In dB. Nothing is made louder than the model speaks, which could clip, nor a voice hard to hear.
QUIETEST_VOICE = -4.0
QUIETEST_EMOTION, LOUDEST_EMOTION = -8.0, 4.0


def fit_levels(corpus: Corpus, voices: list[str], as_recorded: bool) -> dict[str, dict[str, float]]:
    """A model's `voice_levels` and `emotion_levels`. Unless `as_recorded`, voices are all alike."""
    usual: dict[str, float] = {}
    changes = defaultdict(list)
    for speaker, levels in corpus.levels.items():
        usual[speaker] = levels.get("neutral", levels.get("", median(levels.values())))
        for emotion in levels.keys() - {"neutral", ""} if len(levels) > 1 else ():
            changes[emotion].append(levels[emotion] - usual[speaker])
    emotions = {
        name: round(float(np.clip(median(changes[name]), QUIETEST_EMOTION, LOUDEST_EMOTION)), 1)
        for name in sorted(changes)
    }
    headroom = max([0.0, *emotions.values()])
    wanted = {name: usual.get(name, 0.0) * as_recorded for name in voices}
    return {
        "voice_levels": {
            name: round(min(max(level, QUIETEST_VOICE), -headroom), 1)
            for name, level in wanted.items()
        },
        "emotion_levels": emotions,
    }
