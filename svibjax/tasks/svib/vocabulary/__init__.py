"""The names behind the integer fields."""
