"""What the Snakefile calls: planning on demand, progress, and the closing summary."""
