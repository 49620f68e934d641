"""Enqueues tasks, and follows them."""

from tidemill.client._client import Client
from tidemill.client._handle import TaskHandle
from tidemill.client._info import TaskInfo
from tidemill.client._sync import SyncClient, SyncTaskHandle

__all__ = ["Client", "SyncClient", "SyncTaskHandle", "TaskHandle", "TaskInfo"]
