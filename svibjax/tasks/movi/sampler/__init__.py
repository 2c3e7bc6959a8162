"""From an index to a clip without pixels: `starts` draws the scene at the toss, and `simulation` moves it."""
