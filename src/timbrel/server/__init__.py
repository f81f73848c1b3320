"""The HTTP server: OpenAI's speech endpoint, and a page to try voices."""
