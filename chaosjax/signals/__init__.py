"""What one measured channel shows of its dynamics, without a model."""
