"""Tables in, and saved models."""
