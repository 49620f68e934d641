"""Reads the gateway's answers."""

import json

TOKEN = "test-token-0123456789"
TASKS = "/v1/agents/bot/tasks"
SESSION = "/v1/agents/bot/sessions/s"


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def reason(response):
    return response.json()["error"]["message"]


async def submit(http, text="hi", *, wait=None, **fields):
    params = {"wait": wait} if wait else {}
    response = await http.post(TASKS, json={"session": "s", "text": text, **fields}, params=params)
    assert response.is_success, response.text
    return response.json()


async def read_events(response):
    """The data of each server-sent event, whose `id` and `event` lines must agree with it."""
    fields = {}
    async for line in response.aiter_lines():
        name, _, value = line.partition(": ")
        fields[name] = value
        if not line and "data" in fields:
            event = json.loads(fields.pop("data"))
            assert (fields["id"], fields["event"]) == (event["id"], event["kind"])
            yield event


async def all_events(http, task_id, **options):
    async with http.stream("GET", f"/v1/tasks/{task_id}/events", **options) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        return [event async for event in read_events(response)]
