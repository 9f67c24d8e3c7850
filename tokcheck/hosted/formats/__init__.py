"""The forms of row that services take. Each file here is the `format` of its name in rules/targets.

It has `chat_row(turns, tools)` and `refusals(record, shape, upload)`. It may have `pair_row(prompt, chosen,
rejected, tools)`, and `SHAPE` if a conversation becomes something else than messages.
"""
