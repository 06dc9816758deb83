"""What each rule does, in a module of its name, and what those modules share."""
