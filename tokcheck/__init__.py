"""A linter and preprocessing stage for LLM fine-tuning data.

The command line is the interface. Every submodule is private.
"""

__version__ = "0.1.0"
