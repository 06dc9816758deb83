"""The user's own functions: what decides their results, and how they are loaded and called."""
