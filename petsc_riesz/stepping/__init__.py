"""The methods that carry a solution on in time."""
