"""Write what a server needs of a model that is trained on prepared rows: its template and stop tokens."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from tokcheck.core.example import ChatPrompt, Conversation
from tokcheck.core.layout import CHAT_TEMPLATE, GENERATION_CONFIG, MODELFILE
from tokcheck.model.model import Model
from tokcheck.model.templates.renderer import RenderError
from tokcheck.targets.servers.modelfile import Modelfile
from tokcheck.targets.servers.ollama import OllamaPrompter

_SLOT = "\ue000"
# The conversations on which a Modelfile must give training's prompt: s, u and a stand for the roles.
_PROOFS: tuple[str, ...] = ("u", "su", "uau", "suau", "uauau", "suauau")
# Seeing .Thinking between its tags, Ollama sets the reasoning of an answer apart. It is never sent back.
_NO_THOUGHTS = "{{ if false }}<think>{{ .Thinking }}</think>{{ end }}"
_ROLES = {"s": "system", "u": "user", "a": "assistant"}


class ServingFiles(NamedTuple):
    texts: dict[str, str]
    stops: list[str]
    # Why there is no Modelfile, as a clause.
    no_modelfile: str | None


def serving_files(model: Model, endings: list[str], has_tools: bool) -> ServingFiles | None:
    """Give the files for conversations whose answers end with these markers."""
    source = model.templates.get("tool_use" if has_tools and "tool_use" in model.templates else "default")
    if source is None or model.tokenizer.mistral:
        return None
    configured = (each.text for each in model.tokenizer.added_tokens if each.id in model.config.stop_ids)
    stops = list(
        dict.fromkeys([*(endings or sorted(model.stop_tokens)), *configured, *filter(None, [model.eos])])
    )
    ids = [id for id in map(model.token_id, stops) if id is not None]
    config: dict[str, object] = {"eos_token_id": list(dict.fromkeys([*ids, *model.config.stop_ids]))}
    if spelt := [each for each in stops if model.token_id(each) is None]:
        config["stop_strings"] = spelt
    texts = {CHAT_TEMPLATE: source, GENERATION_CONFIG: json.dumps(config, indent=2) + "\n"}
    if has_tools:
        return ServingFiles(texts, stops, "Ollama formats tools and tool calls in its own way")
    if (template := _go_template(model)) is None or '"""' in template:
        return ServingFiles(texts, stops, "this template has no equivalent in Ollama's template language")
    lines = ["# Put the path of your own GGUF file here.", "FROM ./model.gguf", f'TEMPLATE """{template}"""']
    lines += (f'PARAMETER stop "{each}"' for each in stops)
    return ServingFiles(texts | {MODELFILE: "\n".join(lines) + "\n"}, stops, None)


def _go_template(model: Model) -> str | None:
    """Build a Go template of the text that the model's puts between turns, if the two then agree."""
    bos = model.reference.decode(model.wrapping[0])  # Ollama adds it.

    def prompt(letters: str, thought: str = "", **variables: bool) -> str:
        chat = _conversation(letters, _SLOT)
        chat.messages[len(letters) // 2]["content"] = thought + _SLOT
        chat.template_kwargs = variables
        return model.renderer(chat).render(chat).removeprefix(bos)

    try:
        opening, asked, answered, last = prompt("uau").split(_SLOT)
        strips = prompt("uau", "<think>Hmm.</think>") == prompt("uau")
        unthinking = prompt("uau", enable_thinking=False).rpartition(_SLOT)[2] if strips else last
    except (RenderError, ValueError):
        return None
    try:
        before_system, after_system, _ = prompt("su").split(_SLOT)
        start = f"{{{{ if .System }}}}{_text(before_system)}{{{{ .System }}}}{_text(after_system)}"
        start, proofs = f"{start}{{{{ else }}}}{_text(opening)}{{{{ end }}}}", _PROOFS
    except (RenderError, ValueError):  # It takes no system turn.
        start, proofs = _text(opening), tuple(each for each in _PROOFS if "s" not in each)
    after_request = _text(last)
    if unthinking != last:
        after_request = f"{{{{ if $.Think }}}}{after_request}{{{{ else }}}}{_text(unthinking)}{{{{ end }}}}"
    if _text(asked) != after_request:
        is_last = "eq (len (slice $.Messages $i)) 1"
        after_request = f"{{{{ if {is_last} }}}}{after_request}{{{{ else }}}}{_text(asked)}{{{{ end }}}}"
    template = (
        f"{start}{{{{ range $i, $_ := .Messages }}}}"
        f'{{{{ if eq .Role "user" }}}}{{{{ .Content }}}}{after_request}'
        f'{{{{ else if eq .Role "assistant" }}}}{_NO_THOUGHTS * strips}'
        f"{{{{ .Content }}}}{_text(answered)}{{{{ end }}}}{{{{ end }}}}"
    )
    return template if all(_agreements(model, template, proofs, bos)) else None


def _agreements(model: Model, template: str, proofs: tuple[str, ...], bos: str) -> Iterator[bool]:
    ollama = OllamaPrompter(Modelfile(template=template), model.now)
    for letters in proofs:
        chat = _conversation(letters, "Words of turn {}.")
        try:
            yield ollama.render(chat) == model.renderer(chat).render(chat).removeprefix(bos)
        except RenderError:
            yield False


def _conversation(letters: str, content: str) -> Conversation:
    roles = tuple(map(_ROLES.__getitem__, letters))
    return ChatPrompt(
        [], [{"role": role, "content": content.format(at)} for at, role in enumerate(roles)], roles, True
    )


def _text(literal: str) -> str:
    """Write text so that neither Go nor the Modelfile's reader takes any of it for its own."""
    is_plain = not {*"{}"} & {*literal} and '"""' not in literal and literal.replace("\n", "").isprintable()
    return literal if is_plain else f"{{{{ {json.dumps(literal)} }}}}"
