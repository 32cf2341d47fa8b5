"""Who owns what, and the messages between ranks."""
