"""The model providers' protocols, written once for agent and judge."""

from evalrun.transport.models.address import api_key
from evalrun.transport.models.chat_model import ChatModel
from evalrun.transport.models.completion import Completion

__all__ = ["ChatModel", "Completion", "api_key"]
