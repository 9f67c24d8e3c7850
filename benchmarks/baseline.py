"""What people run today: load a chat file and tokenize it, checking nothing.

usage: baseline.py DATA MODEL PROCESSES CACHE_DIR
"""

import sys

from datasets import load_dataset
from transformers import AutoTokenizer

if __name__ == "__main__":
    data, model, processes, cache = sys.argv[1:]
    tokenizer = AutoTokenizer.from_pretrained(model)
    dataset = load_dataset("json", data_files=data, split="train", cache_dir=cache)
    dataset.map(
        lambda batch: tokenizer.apply_chat_template(batch["messages"]),
        batched=True,
        num_proc=int(processes) if int(processes) > 1 else None,
    )
