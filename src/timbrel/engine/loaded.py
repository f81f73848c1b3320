"""One model, ready to be asked for speech."""

import threading
from collections.abc import Callable

from timbrel.codecs.catalogue import find_codec
from timbrel.engine.backend import Backend
from timbrel.engine.engine import Engine
from timbrel.models.family import Config
from timbrel.models.prompting import Prompts


class LoadedModel:
    """The weights load on first use, as a tuned voice seldom needs its base."""

    def __init__(
        self, config: Config, prompts: Prompts, load_backend: Callable[[], Backend]
    ) -> None:
        self.config, self.prompts, self.offer = config, prompts, prompts.offer
        self.codec = find_codec(config.codec)
        self._load_backend = load_backend
        self._engine: Engine | None = None
        self._lock = threading.Lock()

    @property
    def engine(self) -> Engine:
        with self._lock:
            self._engine = self._engine or Engine(self.config, self._load_backend())
            return self._engine
