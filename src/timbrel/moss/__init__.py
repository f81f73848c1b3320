"""A replacement for the published MOSS-TTS processor."""

from timbrel.moss.messages import AssistantMessage, UserMessage
from timbrel.moss.processor import DialogueProcessor, Processor

__all__ = ["AssistantMessage", "DialogueProcessor", "Processor", "UserMessage"]
