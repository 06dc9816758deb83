"""Work out how a tensor was made (`match`), and why two tensors differ (`diff`)."""
