"""The typed forms of a plan and a review. The agent hands the model a schema, but leaves the checking to us."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator

from storage.states import Purpose

MAX_ENTRIES = 30
MAX_BYTES = 12_000  # All of it must fit on one card, since nothing is run unseen.


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text.strip()


def _positive(line: int | None) -> int | None:
    if line is not None and line < 1:
        raise ValueError("is no line number")
    return line


# As validators, these stay out of the schema, of which providers take only a subset.
Text = Annotated[str, AfterValidator(_filled)]
Line = Annotated[int | None, AfterValidator(_positive)]


class Typed(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    @model_validator(mode="after")
    def _fits_on_a_card(self) -> Self:
        lists = (value for _, value in self if isinstance(value, list))
        if any(len(entries) > MAX_ENTRIES for entries in lists) or len(self.model_dump_json().encode()) > MAX_BYTES:
            raise ValueError("is too long for a card")
        return self


class Plan(Typed):
    steps: list[Text]
    assumptions: list[Text]
    risks: list[Text]


class ReviewFinding(Typed):
    severity: Literal["high", "medium", "low"]
    file: Text
    line: Line
    problem: Text


class Review(Typed):
    verdict: Literal["approve", "request_changes"]
    findings: list[ReviewFinding]


_FORM = (
    "Restate your last answer as JSON in the given schema, in the language that you answered in. Use no tool, and add "
    f"nothing that the answer does not say. Keep each list to {MAX_ENTRIES} entries, and the whole under 3,000 "
    "characters, to be read on a phone. "
)
TYPES: dict[Purpose, type[Typed]] = {Purpose.PLAN: Plan, Purpose.REVIEW: Review}
PROMPTS = {
    Purpose.PLAN: _FORM + "If it is not a plan yet, give no steps.",
    Purpose.REVIEW: _FORM + "Put the most severe findings first. `line` is null for one about a whole file.",
}
