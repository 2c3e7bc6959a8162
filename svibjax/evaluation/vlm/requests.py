"""Write a question as the body of a request to an OpenAI-compatible server."""

import base64
import io
from collections.abc import Sequence

from svibjax.core.types import Document
from svibjax.evaluation.vlm.model import Prompting, Query
from svibjax.files.pictures import read_picture
from svibjax.files.videos import mp4

# Servers pick a video's frames by their times, most of them one or two a second. At this rate they leave none out.
_FRAMES_PER_SECOND = 1


def _file_part(kind: str, subtype: str, content: bytes) -> Document:
    """A part of a message that holds an image or a video, as a data URL."""
    url = f"data:{kind}/{subtype};base64,{base64.b64encode(content).decode()}"
    return {"type": f"{kind}_url", f"{kind}_url": {"url": url}}


def _shown(images: Sequence[bytes], as_video: bool) -> list[Document]:
    if as_video and len(images) > 1:
        frames = [read_picture(io.BytesIO(image)) for image in images]
        return [_file_part("video", "mp4", mp4(frames, _FRAMES_PER_SECOND))]
    return [_file_part("image", "png" if image[1:4] == b"PNG" else "jpeg", image) for image in images]


def _answer_format(choices: Sequence[str], has_reasoning: bool) -> Document:
    """The `response_format` of a JSON object whose "answer" is one of `choices`, after any "reasoning"."""
    fields: Document = {"reasoning": {"type": "string"}} if has_reasoning else {}
    fields["answer"] = {"type": "string", "enum": list(choices)}
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    return {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}


def request_for(query: Query, prompting: Prompting) -> Document:
    """The fields of a request that do not concern decoding: its messages, and any format that binds the reply."""
    system = [{"role": "system", "content": prompting.system}] if prompting.system else []
    content = [*_shown(query.images, prompting.video), {"type": "text", "text": query.prompt}]
    request: Document = {"messages": [*system, {"role": "user", "content": content}]}
    if prompting.constrained:
        request["response_format"] = _answer_format(query.choices, prompting.reasoning)
    return request
