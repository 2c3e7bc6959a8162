"""Examples in words: as labels, on a sheet, and as multiple-choice questions."""

from svibjax.tasks.stupd.prompts.captions import temporal_labels, texts, tiles
from svibjax.tasks.stupd.prompts.choices import pictures, question

__all__ = ["pictures", "question", "temporal_labels", "texts", "tiles"]
