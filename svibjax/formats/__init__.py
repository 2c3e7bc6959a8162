"""Readers and writers of published file layouts."""
