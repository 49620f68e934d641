"""Reads a worker's metrics port."""

import asyncio
import http.client

from prometheus_client.parser import text_string_to_metric_families


async def get(port, path):
    """The status and the text; the status is 0 if nothing listens."""

    def fetch():
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except ConnectionError:
            return 0, ""
        finally:
            connection.close()

    return await asyncio.to_thread(fetch)


async def answers(port, path, status=200):
    return (await get(port, path))[0] == status


async def samples(port):
    families = text_string_to_metric_families((await get(port, "/metrics"))[1])
    return [sample for family in families for sample in family.samples]


async def total(port, name, **labels):
    found = [
        s for s in await samples(port) if s.name == name and labels.items() <= s.labels.items()
    ]
    return sum(sample.value for sample in found) if found else None
