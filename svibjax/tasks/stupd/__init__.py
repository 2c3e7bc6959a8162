"""STUPD: spatial and temporal prepositions."""
