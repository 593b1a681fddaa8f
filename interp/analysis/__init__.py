"""Mathematics on cached arrays. No model and no torch."""
