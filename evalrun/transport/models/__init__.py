"""The model providers' protocols, written once for agent and judge."""

from evalrun.transport.models.chat_model import ChatModel
from evalrun.transport.models.completion import Completion

__all__ = ["ChatModel", "Completion"]
