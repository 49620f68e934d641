"""A request, the response that it got, and how good that was."""

import re
from typing import Annotated, Any

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator, field_validator

from tidemill.models import BaseSerialization

EXP_TEMPLATE = "Given the request: {req}, We can get the response: {resp}, which scored: {score}."

_LINE_BREAK = re.compile(r"\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def _from_1_to_10(value: Any, validate: ValidatorFunctionWrapHandler) -> float:
    try:
        number: float = validate(value)
    except ValueError:
        number = 0
    if isinstance(value, bool) or not 1 <= number <= 10:
        raise ValueError(f"a score is a number from 1 (worst) to 10 (perfect), not {value!r:.40}")
    return number


class Score(BaseSerialization, type_tag="Score"):
    val: Annotated[float, WrapValidator(_from_1_to_10)]
    reason: str = ""


class Metric(BaseSerialization, type_tag="Metric"):
    score: Score | None = None


class Experience(BaseSerialization, type_tag="Experience"):
    """Only queries with the same `tag` find it. A pool makes an empty `id` from the content."""

    req: str
    resp: str
    metric: Metric | None = None
    tag: str = ""
    id: str = ""
    metadata: dict[str, Any] = Field(default_factory=dict)

    @property
    def score(self) -> Score | None:
        return self.metric.score if self.metric else None


def with_score(exp: Experience, score: Score) -> Experience:
    metric = (exp.metric or Metric()).model_copy(update={"score": score})
    return exp.model_copy(update={"metric": metric})


class ExperienceFormatter(BaseSerialization, type_tag="ExperienceFormatter"):
    """Writes one experience. Give it another `template`, or override `format`.

    A template may use `{req}`, `{resp}`, `{score}` and `{reason}`.
    """

    template: str = EXP_TEMPLATE

    @field_validator("template")
    @classmethod
    def _check_template(cls, template: str) -> str:
        return check_template(template, "req", "resp", "score", "reason")

    def format(self, exp: Experience) -> str:
        """Line breaks become `\\n`, so that no text can pass for the next experience."""
        score = exp.score
        return self.template.format(
            req=_one_line(exp.req),
            resp=_one_line(exp.resp),
            score=f"{score.val:g}" if score else "N/A",
            reason=_one_line(score.reason) if score else "",
        )


def _one_line(text: str) -> str:
    return _LINE_BREAK.sub(r"\\n", text)


def check_template(template: str, *fields: str) -> str:
    try:
        template.format_map(dict.fromkeys(fields, ""))
    except (LookupError, AttributeError, ValueError) as error:
        allowed = ", ".join(f"{{{field}}}" for field in fields)
        raise ValueError(
            f"the template cannot be filled in ({error}); it may use {allowed}, and any other "
            "brace must be doubled"
        ) from None
    return template
