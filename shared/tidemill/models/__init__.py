"""Messages, tasks, results and events, and the base class of polymorphic models."""

from tidemill.models._base import BaseSerialization
from tidemill.models._blocks import (
    AudioBlock,
    ContentBlock,
    ImageBlock,
    TextBlock,
    ThinkingBlock,
    ToolResultBlock,
    ToolUseBlock,
    VideoBlock,
)
from tidemill.models._msg import Msg
from tidemill.models._tasks import Event, Task, TaskError, TaskResult

__all__ = [
    "AudioBlock",
    "BaseSerialization",
    "ContentBlock",
    "Event",
    "ImageBlock",
    "Msg",
    "Task",
    "TaskError",
    "TaskResult",
    "TextBlock",
    "ThinkingBlock",
    "ToolResultBlock",
    "ToolUseBlock",
    "VideoBlock",
]
