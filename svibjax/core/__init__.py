"""What every task family shares: factors, splits, keys, the task contract and streams."""
