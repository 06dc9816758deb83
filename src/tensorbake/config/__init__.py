"""The configuration: `model` says what is valid, and `loading` merges and checks it."""
