import shlex

from helpers import write


def sample_flags(sample):
    """Give a sample's flags, and write the files that they name."""
    template = ["--chat-template", write("template.jinja", sample.template)] if sample.template else []
    held_out = ["--eval", write("held-out.jsonl", sample.held_out)] if sample.held_out else []
    served = ["--serve", write("Modelfile", sample.modelfile)] if sample.modelfile else []
    return [*shlex.split(sample.flags), *template, *held_out, *served]
