"""The default method: the centred embedding, fitted in rounds."""
