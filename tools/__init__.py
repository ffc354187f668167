"""Scripts for developing logitkit. None of them is installed."""
