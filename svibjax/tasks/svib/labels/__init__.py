"""The checks that a rule's targets can be inferred from the pictures."""
