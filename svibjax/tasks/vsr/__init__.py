"""Spatial captions, true or false of a picture, after Visual Spatial Reasoning (VSR)."""
