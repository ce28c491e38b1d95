"""Other engines' APIs, over lanewise."""
