"""The commands about vocabulary: a file each, over the text that the pass gathers."""
