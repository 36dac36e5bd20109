"""Calls that both train and analyse: backtests, and transfer between stations."""
