"""`tensorbake match`: recover the recipe that made tensors from their source images."""
