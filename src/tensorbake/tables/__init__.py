"""Tables with a row for each image: their formats, their dialects, and their columns."""
