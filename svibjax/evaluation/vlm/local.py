"""Run a Hugging Face vision-language model in this process."""

import io

import numpy as np
from PIL import Image

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document
from svibjax.evaluation.predictions import CUT_OFF
from svibjax.evaluation.vlm.model import Prompting, Query, Reply

DTYPES = ("float32", "bfloat16", "float16")


class LocalModel:
    """A `Model` that Transformers runs, on a GPU if there is one. At temperature 0 it decodes greedily."""

    def __init__(self, name: str, dtype: str, image_splitting: bool, max_tokens: int, prompting: Prompting) -> None:
        try:
            import torch
            import transformers
        except ImportError as error:
            raise SvibjaxError(f"--local needs {error.name}; in the clone, run pip install '.[vlm]'.") from None
        try:
            self._processor = transformers.AutoProcessor.from_pretrained(name)
            self._model = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=dtype)
        except (OSError, ValueError, ImportError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise SvibjaxError(f"Cannot load {name!r}: {cause} Name a vision-language model in --model.") from None
        if not image_splitting:
            if not hasattr(getattr(self._processor, "image_processor", None), "do_image_splitting"):
                raise SvibjaxError(f"{name} has no image splitting to switch off; leave out --no-image-splitting.")
            self._processor.image_processor.do_image_splitting = False
        self._model.to("cuda" if torch.cuda.is_available() else "cpu")
        self._max_tokens, self._prompting = max_tokens, prompting

    def __call__(self, query: Query) -> Reply:
        system, temperature = self._prompting.system, float(self._prompting.temperature)
        shown = [{"type": "image", "image": Image.open(io.BytesIO(image)).convert("RGB")} for image in query.images]
        chat = [{"role": "system", "content": [{"type": "text", "text": system}]}] if system else []
        chat.append({"role": "user", "content": [*shown, {"type": "text", "text": query.prompt}]})
        inputs = self._processor.apply_chat_template(
            chat, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        ).to(self._model.device, self._model.dtype)
        decoding: Document = {"do_sample": temperature > 0, "num_beams": 1, "max_new_tokens": self._max_tokens}
        decoding |= {"temperature": temperature, "top_k": 0, "top_p": 1.0} if temperature else {}
        tokens = self._model.generate(**inputs, **decoding)
        new = tokens[0, inputs["input_ids"].shape[1] :]
        text = self._processor.decode(new, skip_special_tokens=True).strip()
        has_ended = len(new) < self._max_tokens or np.isin(int(new[-1]), self._model.generation_config.eos_token_id)
        return Reply(text, "stop" if has_ended else CUT_OFF, decoding=decoding)
