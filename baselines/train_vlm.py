"""Train a Hugging Face vision-language model on a chat export with TRL: by imitation, or by GRPO on our reward."""

import argparse
import json
from pathlib import Path

import datasets
import torch
import transformers
import trl

from svibjax.metrics import reward


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path, help="a folder that `svibjax generate --format chat` wrote")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the trained model")
    parser.add_argument("--method", choices=("sft", "grpo"), default="sft", help="default: %(default)s")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct", help="default: %(default)s")
    parser.add_argument("--steps", type=int, default=1, help="default: %(default)s")
    parser.add_argument("--batch-size", type=int, default=4, help="for GRPO, the completions of one question")
    flags = parser.parse_args()

    [chats] = datasets.load_dataset(str(flags.export)).values()
    processor = transformers.AutoProcessor.from_pretrained(flags.model, do_image_splitting=False)
    model = transformers.AutoModelForImageTextToText.from_pretrained(flags.model, dtype="float32")
    has_gpu = torch.cuda.is_available()
    settings = {"output_dir": str(flags.out), "max_steps": flags.steps, "per_device_train_batch_size": flags.batch_size}
    settings |= {
        "bf16": has_gpu,
        "use_cpu": not has_gpu,
        "logging_steps": 1,
        "report_to": "none",
        "save_strategy": "no",
    }
    if flags.method == "sft":
        # Cutting a sequence short could cut its image tokens.
        config = trl.SFTConfig(**settings, max_length=None)
        trainer = trl.SFTTrainer(model, config, train_dataset=chats, processing_class=processor)
    else:
        config = trl.GRPOConfig(**settings, num_generations=flags.batch_size, max_completion_length=32)
        trainer = trl.GRPOTrainer(model, reward, config, train_dataset=chats, processing_class=processor)
    trainer.train()
    trainer.save_model()
    print(json.dumps(trainer.state.log_history[-2]))


if __name__ == "__main__":
    main()
