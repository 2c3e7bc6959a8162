"""The chat format: questions as rows of messages with images, for `datasets` and TRL's vision trainers."""

import json
from collections.abc import Mapping, Sequence
from typing import TypedDict

import pyarrow as pa

from svibjax.core.records import Record
from svibjax.core.types import Document
from svibjax.files.pictures import png
from svibjax.io.parquet import IMAGE
from svibjax.registry import questioning_of
from svibjax.tasks.questions import ANSWER_LABEL, Question
from svibjax.tasks.task import Task

_MESSAGES = pa.list_(
    pa.struct([("role", pa.string()), ("content", pa.list_(pa.struct([("type", pa.string()), ("text", pa.string())])))])
)
_OBJECTS = pa.list_(pa.struct([("name", pa.string()), ("boxes", pa.list_(pa.list_(pa.float64())))]))
_RELATIONS = pa.list_(
    pa.struct([("subject", pa.string()), ("relation", pa.string()), ("object", pa.string()), ("holds", pa.bool_())])
)
_MARGINS = ("margin", "margin_pixels")
_FEATURES = {"images": {"_type": "List", "feature": {"_type": "Image"}}}
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "images": pa.list_(IMAGE),
        "prompt": _MESSAGES,
        "completion": _MESSAGES,
        "question": pa.string(),
        "options": pa.list_(pa.string()),
        "answer": pa.string(),
        "reference": pa.string(),
        "task": pa.string(),
        "difficulty": pa.string(),
        "pair": pa.string(),
        **dict.fromkeys(_MARGINS, pa.float32()),
        "objects": _OBJECTS,
        "relations": _RELATIONS,
    },
    {"huggingface": json.dumps({"info": {"features": _FEATURES}})},
)


class Conversation(TypedDict):
    """The columns that TRL trains on.

    Attributes:
        images: The `bytes` of each image file.
        prompt: One user message, with a placeholder for each image and then the question.
        completion: One assistant message, with the right answer.
    """

    images: list[dict[str, bytes]]
    prompt: list[Document]
    completion: list[Document]


class ChatRow(Conversation):
    """One row of a chat export, with the columns of `SCHEMA`.

    Attributes:
        id: The question's id.
        question: The question's text, without its options or the instruction on how to reply.
        options: The texts of the lettered options. A caption has none.
        answer: The right letter, "true" or "false".
        reference: What scoring needs to know about the example, as a JSON string.
        task: The task's id.
        difficulty: The task's level, or "" if it has no levels.
        pair: A name that only the questions of one pair share, even among the rows of several tasks; or "".
        margin: How far the example is from having another answer, in metres, or None if the task does not say.
        margin_pixels: The same in pixels.
        objects: The `NamedBox`es of the question's evidence.
        relations: The `Fact`s of the question's evidence.
    """

    id: str
    question: str
    options: tuple[str, ...]
    answer: str
    reference: str
    task: str
    difficulty: str
    pair: str
    margin: float | None
    margin_pixels: float | None
    objects: list[Document]
    relations: list[Document]


def conversation(images: Sequence[bytes], prompt: str, reply: str) -> Conversation:
    """Build the columns `images`, `prompt` and `completion` of one row.

    Given these columns, TRL computes its loss on the completion alone. It refuses a dataset that also has a column
    `messages`.
    """
    asked = {"role": "user", "content": [*({"type": "image"} for _ in images), {"type": "text", "text": prompt}]}
    answered = {"role": "assistant", "content": [{"type": "text", "text": reply}]}
    return {"images": [{"bytes": image} for image in images], "prompt": [asked], "completion": [answered]}


def chat_row(
    task: Task, question: Question, images: Sequence[bytes], reference: Document, *, has_rationale: bool = False
) -> ChatRow:
    """Build the row of one question, without its margins.

    Args:
        task: The task that the question is from.
        question: The question, with its answer.
        images: The PNG or JPEG files that the model is shown.
        reference: What scoring needs to know about the example. It is stored as a JSON string.
        has_rationale: Whether the prompt asks for a reason, and the completion gives one before the answer.
    """
    reply = f"{question.rationale}\n{ANSWER_LABEL} {question.answer_text}" if has_rationale else question.answer_text
    return {
        "id": question.id,
        "question": question.text,
        "options": question.options,
        "answer": question.answer_text,
        **conversation(images, question.prompt(asks_reason=has_rationale), reply),
        "reference": json.dumps(reference),
        "task": task.id,
        "difficulty": task.options.get("difficulty") or "",
        "pair": question.pair and f"{task.fingerprint}-{question.pair}",
        "margin": None,
        "margin_pixels": None,
        "objects": [each._asdict() for each in question.evidence.objects],
        "relations": [each._asdict() for each in question.evidence.relations],
    }


def example_row(task: Task, index: int, example: Record, *, has_rationale: bool) -> ChatRow:
    """Build the row of one rendered example. For `has_rationale`, see `chat_row`."""
    asking = questioning_of(task)
    images, reference = list(map(png, asking.pictures(task, example))), asking.reference_row(task, index, example)
    row = chat_row(task, asking.question(task, index, example), images, reference, has_rationale=has_rationale)
    row["margin"], row["margin_pixels"] = (float(example[name]) if name in example else None for name in _MARGINS)
    return row


def as_chat_table(rows: Sequence[Mapping[str, object]]) -> pa.Table:
    return pa.Table.from_pylist(list(rows), SCHEMA)
