"""Every key and channel name. docs/architecture.md says what each holds and how long it lives.

A key starts with its hash tag, and Redis reads only the first pair of braces, so no name can move
it. Agent names are percent-encoded and session ids come last, so no two spellings collide.
"""

from urllib.parse import quote

GROUP = "workers"


def _quoted(name: str) -> bytes:
    return quote(name, safe="").encode()


class NamespaceKeys:
    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self.tag = ShardKeys(namespace, 0).tag
        self.meta = self.tag + b":meta"
        self.workers = self.tag + b":workers"
        self.timer_channel = self.channel("timers")

    def channel(self, listener: str) -> bytes:
        return f"{self._namespace}:{listener}".encode()


class ShardKeys:
    def __init__(self, namespace: str, shard: int) -> None:
        self.tag = f"{{{namespace}:{shard}}}".encode()
        self.inbox = self.tag + b":inbox"
        self.feed = self.tag + b":results"
        self.agents = self.tag + b":agents"
        self.synced = self.tag + b":synced"
        self.task_prefix = self.tag + b":task:"
        self._result = self.tag + b":result:"
        self._events = self.tag + b":events:"

    def of_task(self, task_id: bytes) -> tuple[bytes, bytes, bytes]:
        return self.task_prefix + task_id, self._result + task_id, self._events + task_id

    def receipt(self, token: str) -> bytes:
        return self.tag + b":receipt:" + token.encode()


class LaneKeys:
    """The keys of one agent in one shard."""

    def __init__(self, shard: ShardKeys, agent: str) -> None:
        def named(kind: bytes) -> bytes:
            return b"%s:%s:%s" % (shard.tag, kind, _quoted(agent))

        self.ready = named(b"ready")
        self.timers = named(b"timers")
        self.retries = named(b"retries")
        self.waiting = named(b"waiting")
        self.stats = named(b"stats")
        self.dead = named(b"dead")
        self.sessions = named(b"sessions")
        self.expiring = named(b"expiring")
        # In the order in which lua/include/lane.lua takes them.
        self.all = (
            self.ready,
            self.timers,
            self.retries,
            self.waiting,
            self.stats,
            self.dead,
            self.sessions,
            self.expiring,
            shard.feed,
            shard.inbox,
            shard.agents,
        )
        self._mailbox = named(b"mailbox") + b":"
        self._state = named(b"state") + b":"
        self._log = named(b"log") + b":"
        self._aside = named(b"aside") + b":"

    def of_session(self, session: bytes) -> tuple[bytes, bytes, bytes, bytes]:
        return (
            self._mailbox + session,
            self._state + session,
            self._log + session,
            self._aside + session,
        )


class BudgetKeys:
    """The keys of one model's budget. They are in the first shard, and all expire."""

    def __init__(self, namespace: NamespaceKeys, budget: str) -> None:
        prefix = b"%s:budget:%s:" % (namespace.tag, _quoted(budget))
        self.pause = prefix + b"pause"
        self.calls = prefix + b"calls"
        self.tokens = prefix + b"tokens"


class PoolKeys:
    """The keys of one experience pool, which are permanent until it is empty."""

    def __init__(self, shard: ShardKeys, pool: str) -> None:
        self.tag = shard.tag
        # In the order in which lua/include/pool.lua takes them.
        parts = (b"meta", b"entries", b"records", b"texts", b"ranks", b"perfect", b"log", b"gone")
        self.all = tuple(b"%s:pool:%s:%s" % (shard.tag, _quoted(pool), part) for part in parts)
        self.records = self.all[parts.index(b"records")]
        self.log = self.all[parts.index(b"log")]
