"""Options that mean the same on every command. None stands for "not given", so that a config can apply."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Paths = Annotated[
    list[str],
    Argument(
        metavar="PATH...",
        help="Files (JSON, CSV, Excel, Parquet, Arrow, text, FASTA), folders, globs, - or hf://datasets/ORG/NAME.",
    ),
]
Model = Annotated[
    str | None, Option("--model", "-m", metavar="NAME", help="Base model: a Hub id or a folder.")
]
Revision = Annotated[str | None, Option(metavar="REV", help="Branch, tag or commit of the model.")]
Tokenizer = Annotated[
    str | None, Option(metavar="NAME", help="The tokenizer that training will use, if not the model's own.")
]
ChatTemplate = Annotated[str | None, Option(metavar="FILE", help="A Jinja template in place of the model's.")]
TrustRemoteCode = Annotated[
    bool | None, Option("--trust-remote-code", help="Let the model's repository run its own tokenizer code.")
]
MaxLength = Annotated[
    int | None, Option(metavar="N", help="The trainer's limit in tokens. Default: the context window.")
]
Target = Annotated[
    str | None, Option(metavar="trl|transformers", help="The trainer that the data is for. Default: trl.")
]
TrainOn = Annotated[
    str | None, Option(metavar="assistant|last|all", help="Which turns carry loss. Default: assistant.")
]
System = Annotated[
    str | None, Option(metavar="COLUMN", help="The system prompt: a column, a pattern, or the text itself.")
]
Prompt = Annotated[
    str | None, Option(metavar="COLUMN", help="The prompt: a column, or a pattern such as 'Q: {question}'.")
]
Answer = Annotated[str | None, Option(metavar="COLUMN", help="The answer: a column or a pattern.")]
Text = Annotated[str | None, Option(metavar="COLUMN", help="Plain text to train on: a column or a pattern.")]
TextUnit = Annotated[
    str | None,
    Option(
        metavar="line|paragraph|file", help="A row of a text file. Default: line, or paragraph for Markdown."
    ),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of a text file, such as cp1250. Default: detected.")
]
Split = Annotated[
    str | None, Option(metavar="NAME", help="One split of a dataset, or one sheet. Default: all.")
]
Subset = Annotated[str | None, Option(metavar="NAME", help="The subset (config) of a Hub dataset.")]
Select = Annotated[
    list[str] | None, Option(metavar="RULES", help="Run only these rule ids or families, comma-separated.")
]
ExtendSelect = Annotated[
    list[str] | None, Option(metavar="RULES", help="Run these as well, such as content/personal-data.")
]
Eval = Annotated[
    list[str] | None, Option(metavar="PATH", help="Held-out data to check for leakage; repeatable.")
]
Ignore = Annotated[list[str] | None, Option(metavar="RULES", help="Leave out these rule ids or families.")]
FailOn = Annotated[
    str | None, Option(metavar="error|warning|never", help="What fails the run. Default: error.")
]
FailOnSkip = Annotated[bool | None, Option("--fail-on-skip", help="Fail when a check could not run.")]
Format = Annotated[str | None, Option(metavar="text|json", help="Report format. Default: text.")]
MaxFindings = Annotated[int | None, Option(metavar="N", help="Findings listed for each rule; 0 for all.")]
Epochs = Annotated[float | None, Option(metavar="N", help="Epochs, for the cost. Default: 1.")]
Price = Annotated[float | None, Option(metavar="USD", help="Price of a million training tokens.")]
Jobs = Annotated[
    int | None, Option("--jobs", "-j", metavar="N", help="Worker processes. Default: all usable cores.")
]
Engine = Annotated[
    str | None,
    Option(metavar="auto|fast|reference", help="Tokenizer engine. All give the same ids. Default: auto."),
]
Config = Annotated[Path | None, Option(metavar="FILE", help="A config file in place of the nearest one.")]
