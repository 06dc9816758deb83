"""A target's folder: where its files lie, how they are written, and which of them are ours."""
