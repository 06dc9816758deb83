"""What each rule does. Every module but `harness` and `members` is named after its rule."""
