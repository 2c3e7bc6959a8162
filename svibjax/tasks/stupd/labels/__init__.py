"""The definitions that decide a label from a scene."""
