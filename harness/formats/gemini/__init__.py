"""Google's Gemini API, on its own hosts and on Vertex."""
