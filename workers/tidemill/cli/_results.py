"""Results and events as the JSON objects and lines that verbs write."""

from typing import Any

from tidemill.cli._terminal import show, show_json
from tidemill.client._info import reply_of
from tidemill.models import Event, TaskResult


def result_json(result: TaskResult) -> dict[str, Any]:
    """`data`, `metadata` and `error` are there only when set."""
    fields: dict[str, Any] = {
        "status": result.status,
        "text": result.text,
        "key": result.key,
        "task_id": result.task_id or None,
        "attempts": result.attempts,
    }
    if result.msg is not None:
        if result.msg.data is not None:
            fields["data"] = result.msg.data
        if result.msg.metadata:
            fields["metadata"] = result.msg.metadata
        if not isinstance(result.msg.content, str):
            fields["content"] = result.msg.to_dict()["content"]
    if result.error is not None:
        names = "type", "message", "traceback"
        fields["error"] = {name: getattr(result.error, name) for name in names}
    return fields


def event_json(event: Event) -> dict[str, Any]:
    fields = {
        "id": event.id,
        "kind": event.kind,
        "msg_id": event.msg_id,
        "text": event.text,
        "msg": event.msg and event.msg.to_dict(),
        "name": event.name,
        "payload": event.payload,
        "result": event.result and result_json(event.result),
    }
    return {name: value for name, value in fields.items() if value is not None}


def show_result(result: TaskResult, *, as_json: bool) -> None:
    """Raises `TaskFailed` unless the task is done."""
    if as_json:
        show_json(result_json(result))
    elif result.status == "done" and result.msg is not None:
        if result.text or result.msg.data is None:
            show(result.text)
        else:
            show_json(result.msg.data)
    require_done(result)


def require_done(result: TaskResult) -> None:
    if result.status != "done":
        reply_of(result)
