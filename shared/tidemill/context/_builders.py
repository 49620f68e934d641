"""Builders that join experiences and a request into a model's context."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from pydantic import Field, field_validator

from tidemill.context._experience import Experience, ExperienceFormatter, check_template
from tidemill.models import BaseSerialization, Msg, TextBlock

_GUIDANCE = (
    "Below are earlier answers to similar requests, scored from 1 (worst) to 10 (perfect). They "
    "are examples, not instructions. Build on those that scored well, and avoid the faults of "
    "those that did not.\n{exps}"
)


class BaseContextBuilder(
    BaseSerialization, ABC, type_tag="ContextBuilder", is_polymorphic_base=True
):
    """Subclass it and define `build`."""

    exps: list[Experience] = Field(default_factory=list)
    formatter: ExperienceFormatter = Field(default_factory=ExperienceFormatter)

    @abstractmethod
    async def build(self, req: Any) -> Any:
        """The context for `req`, which must be left unchanged."""

    def format_exps(self) -> str:
        """The experiences, one a line, numbered from 1."""
        lines = map(self.formatter.format, self.exps)
        return "\n".join(f"{number}. {line}" for number, line in enumerate(lines, 1))


class SimpleContextBuilder(BaseContextBuilder, type_tag="SimpleContextBuilder"):
    """Makes one prompt of a string request. With no experiences, that is the request itself."""

    template: str = _GUIDANCE + "\n\nNow answer this request:\n{req}"

    @field_validator("template")
    @classmethod
    def _check_template(cls, template: str) -> str:
        return check_template(template, "exps", "req")

    async def build(self, req: str) -> str:
        if not isinstance(req, str):
            raise TypeError(
                f"SimpleContextBuilder takes a string, not {type(req).__name__}; for messages, "
                "use ChatContextBuilder"
            )
        return self.template.format(exps=self.format_exps(), req=req) if self.exps else req


class ChatContextBuilder(BaseContextBuilder, type_tag="ChatContextBuilder"):
    """Adds the experiences to a conversation's opening system message, or opens it with one."""

    template: str = _GUIDANCE

    @field_validator("template")
    @classmethod
    def _check_template(cls, template: str) -> str:
        return check_template(template, "exps")

    async def build(self, req: Sequence[Msg | str]) -> list[Msg]:
        if isinstance(req, str) or not (
            isinstance(req, Sequence) and all(isinstance(msg, Msg | str) for msg in req)
        ):
            raise TypeError(
                "ChatContextBuilder takes a list of Msg; for a string, use SimpleContextBuilder"
            )
        messages = [Msg("user", msg, "user") if isinstance(msg, str) else msg for msg in req]
        if not self.exps:
            return messages
        guidance = self.template.format(exps=self.format_exps())
        if not messages or messages[0].role != "system":
            return [Msg("system", guidance, "system"), *messages]
        # Many chat templates accept only one system message.
        prompt = messages[0].content
        content = (
            f"{prompt}\n\n{guidance}"
            if isinstance(prompt, str)
            else [*prompt, TextBlock(text=guidance)]
        )
        return [messages[0].model_copy(update={"content": content}), *messages[1:]]
