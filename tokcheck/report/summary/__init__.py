"""The summary follows the findings. It has labelled entries, and the verdict."""
