"""One module for each rule, named after the rule, and the code that they share."""
