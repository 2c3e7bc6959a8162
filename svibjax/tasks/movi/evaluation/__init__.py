"""Score models on MOVi: their masks, their point tracks, and their predictions. See docs/video-scores.md."""
