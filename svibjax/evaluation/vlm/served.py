"""Put questions to a model behind an OpenAI-compatible server."""

import contextlib
import json

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document
from svibjax.evaluation.predictions import FILTERED
from svibjax.evaluation.replies.markup import without_reasoning
from svibjax.evaluation.vlm.chat_api import ChatApi, RequestFailed
from svibjax.evaluation.vlm.model import Prompting, Query, Reply
from svibjax.evaluation.vlm.requests import request_for

_FILTER_CODES = (FILTERED, "content_policy_violation", "invalid_prompt")  # a filter's verdicts on the question itself
_LIMITS = ("max_tokens", "max_completion_tokens")
# A prompt that was cut to fit the context often has one of these lengths, in tokens.
_FULL_CONTEXTS = {2**power - spare for power in range(11, 21) for spare in (0, 1)}


def _reply(choice: Document, decoding: Document) -> Reply:
    """Extract the reply from a chat completion's choice.

    A model that has finished may have given no text, as when its tokens ran out during its reasoning or a filter
    stopped it. That is an empty reply and not a failure, since asking again would not change it.
    """
    text, finish = choice["message"].get("content") or choice["message"].get("refusal"), choice.get("finish_reason")
    if isinstance(text, list):  # parts of other types hold reasoning
        parts = [part for part in text if isinstance(part, dict) and part.get("type") in ("text", "refusal")]
        text = "".join(str(part.get(part["type"]) or "") for part in parts)
    if not isinstance(text or "", str) or finish in ("abort", "error") or not (text or finish):
        return Reply(None, error=f"The server gave no text (finish_reason {finish!a:.40}).")
    return Reply(text or "", finish, decoding=decoding)


def _prompt_tokens(completion: Document) -> int:
    """The length of the prompt that the model saw, or 0 if the server does not say."""
    count = usage.get("prompt_tokens") if isinstance(usage := completion.get("usage"), dict) else None
    return count if isinstance(count, int) else 0


def _is_constrained(text: str, query: Query) -> bool:
    """Whether a reply is a JSON object whose "answer" is one of the question's choices."""
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        return json.loads(without_reasoning(text)[0], strict=False)["answer"] in query.choices
    return False


class ServedModel:
    """A `Model` that sends each question to a server.

    It first sends `max_tokens`, the only limit that Ollama reads. OpenAI's reasoning models reject that field and the
    temperature by name, and are from then on sent `max_completion_tokens` and no temperature. They then sample at
    temperature 1, so a temperature other than that or the default of 0 is refused.
    """

    def __init__(self, api: ChatApi, max_tokens: int, prompting: Prompting) -> None:
        self._api, self._prompting, self._has_constrained = api, prompting, False
        self._decoding: Document = {"max_tokens": max_tokens, "temperature": prompting.temperature}
        self._image_tokens: int | None = None

    def _complete(self, messages: Document) -> tuple[Document, Document]:
        """Return the chat completion, and the settings for decoding that the server accepted."""
        decoding = self._decoding
        try:
            return self._api.complete(messages | decoding), decoding
        except RequestFailed as failure:
            if failure.code in ("unsupported_parameter", "unsupported_value") and failure.param in list(decoding):
                if failure.param == "temperature" and decoding["temperature"] not in (0, 1):
                    raise SvibjaxError(f"The model takes no temperature ({failure}); leave that option out.") from None
                renamed = {"max_completion_tokens": decoding["max_tokens"]} if failure.param == "max_tokens" else {}
                self._decoding = {name: value for name, value in decoding.items() if name != failure.param} | renamed
                return self._complete(messages)
            if failure.param in _LIMITS and failure.code in ("invalid_value", "integer_above_max_value"):
                raise SvibjaxError(f"The model has a lower limit ({failure}); lower --max-tokens.") from None
            if failure.param == "response_format":
                raise SvibjaxError(f"The server cannot constrain replies ({failure}); leave that option out.") from None
            raise

    def _check_whole_prompt(self, completion: Document, query: Query) -> None:
        """Refuse a completion if the server dropped some images to fit the model's context, as Ollama may do.

        No field says so. But the images of an export have one size, so the prompt's true length follows from its length
        with no image and with one. Those are asked for only of Ollama, or if the prompt seems to fill a context.
        """
        seen, is_ollama = _prompt_tokens(completion), completion.get("system_fingerprint") == "fp_ollama"
        images = query.images
        if len(images) < 2 or self._prompting.video or not (seen in _FULL_CONTEXTS or (seen and is_ollama)):
            return
        short = {name: 1 if name in _LIMITS else value for name, value in self._decoding.items()}

        def tokens_with(count: int) -> int:
            request = request_for(query._replace(images=images[:count]), self._prompting)
            return _prompt_tokens(self._api.complete(request | short))

        with contextlib.suppress(RequestFailed):
            text_tokens = tokens_with(0)
            if self._image_tokens is None:
                self._image_tokens = tokens_with(1) - text_tokens
            # Two tokens for each image allow for the separators of a chat template.
            if self._image_tokens <= 0 or seen < text_tokens + (self._image_tokens - 2) * len(images):
                raise SvibjaxError(
                    f"{self._api.endpoint} cut a prompt with {len(images)} images to {seen:,} tokens, so the model did "
                    "not see them all. Give it a longer context (for Ollama, start the server with "
                    "OLLAMA_CONTEXT_LENGTH=32768), then run the same command again."
                )

    def _check_constrained(self, reply: Reply, query: Query) -> None:
        """Refuse a server that ignores `response_format`. One reply that has the format shows that it does not."""
        if self._prompting.constrained and reply.text and reply.finish_reason == "stop" and not self._has_constrained:
            if not _is_constrained(reply.text, query):
                raise SvibjaxError(
                    f"{self._api.endpoint} does not constrain its replies to the options; leave --constrained out."
                )
            self._has_constrained = True

    def __call__(self, query: Query) -> Reply:
        try:
            completion, decoding = self._complete(request_for(query, self._prompting))
        except RequestFailed as failure:
            if failure.code in _FILTER_CODES:
                return Reply("", FILTERED, decoding=self._decoding)
            return Reply(None, error=str(failure))
        self._check_whole_prompt(completion, query)
        self._check_constrained(reply := _reply(completion["choices"][0], decoding), query)
        return reply
