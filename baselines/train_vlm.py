"""Train a Hugging Face vision-language model with TRL, by fine-tuning or GRPO, on a chat export or a stream."""

import argparse
import json
from pathlib import Path

import datasets
import torch
import transformers
import trl

import svibjax
from svibjax.metrics import format_reward, pair_reward, reward

QUESTIONS_PER_STEP = 4  # of a stream under GRPO, so that each step holds whole pairs


def load_chats(export: Path) -> datasets.Dataset:
    """Load a chat export as rows of `prompt` and `completion`. TRL computes its loss on the completion alone."""
    [chats] = datasets.load_dataset(str(export)).values()
    if "messages" not in chats.column_names:
        return chats
    # An export by svibjax 0.1 has the question and the answer together in `messages`. TRL would compute its loss on
    # both, so they are separated.
    return chats.add_column("completion", [chat[1:] for chat in chats["messages"]]).remove_columns("messages")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="+", help="the folder of a chat export or a mix, or task ids to stream")
    parser.add_argument("--out", type=Path, required=True, help="a new or empty folder for the trained model")
    parser.add_argument("--method", choices=("sft", "grpo"), default="sft", help="default: %(default)s")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct", help="default: %(default)s")
    parser.add_argument("--steps", type=int, default=1, help="default: %(default)s")
    parser.add_argument("--batch-size", type=int, default=4, help="for GRPO, the completions of one question")
    parser.add_argument("--max-tokens", type=int, default=1024, help="for GRPO, the most in a reason and its answer")
    flags = parser.parse_args()
    if flags.out.exists() and (flags.out.is_file() or any(flags.out.iterdir())):
        parser.error(f"{flags.out} holds other files, and was left alone; choose a new or empty --out.")

    is_stream = not Path(flags.source[0]).is_dir()
    if not is_stream and len(flags.source) > 1:
        parser.error("Give one folder, or only task ids; `svibjax mix` writes several tasks to one folder.")
    chats = svibjax.chat_stream(flags.source) if is_stream else load_chats(Path(flags.source[0]))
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
        # Sequences are not truncated, since that could cut through their image tokens.
        config = trl.SFTConfig(**settings, max_length=None, completion_only_loss=True)
        trainer = trl.SFTTrainer(model, config, train_dataset=chats, processing_class=processor)
    else:
        # A completion that runs out of tokens has given no answer, so nothing is learned from it.
        limits = {"max_completion_length": flags.max_tokens, "mask_truncated_completions": True}
        rewards = [reward, format_reward]
        if is_stream:
            settings |= {"shuffle_dataset": False, "gradient_accumulation_steps": QUESTIONS_PER_STEP}
            rewards.append(pair_reward)
        config = trl.GRPOConfig(**settings, **limits, num_generations=flags.batch_size)
        trainer = trl.GRPOTrainer(model, rewards, config, train_dataset=chats, processing_class=processor)
    trainer.train()
    trainer.save_model()
    print(json.dumps(trainer.state.log_history[-2]))


if __name__ == "__main__":
    main()
