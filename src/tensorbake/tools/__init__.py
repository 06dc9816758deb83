"""What the commands do besides building: compare, import, preview and stand in for scripts."""
