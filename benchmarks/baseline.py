"""What people run today: load a chat file and tokenize it, checking nothing.

usage: baseline.py DATA MODEL PROCESSES CACHE_DIR [TEMPLATE]
"""

import sys
from pathlib import Path

from datasets import load_dataset
from transformers import AutoTokenizer

if __name__ == "__main__":
    data, model, processes, cache, *template = sys.argv[1:]
    tokenizer = AutoTokenizer.from_pretrained(model)
    if template:
        tokenizer.chat_template = Path(template[0]).read_text(encoding="utf-8")
    dataset = load_dataset("json", data_files=data, split="train", cache_dir=cache)
    dataset.map(
        lambda batch: tokenizer.apply_chat_template(batch["messages"]),
        batched=True,
        num_proc=int(processes) if int(processes) > 1 else None,
    )
